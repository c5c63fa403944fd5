//! A restore leaves no injected fault for the next test.

use serde_json::{Value, json};

use crate::client::{JSON, names};
use crate::programs::{Site, Store, eventually};

const FAULTS: &str = "/apis/faults.skiff/v1";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";

#[tokio::test]
async fn a_restore_clears_the_rules_and_drops_the_requests_that_they_delay() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&["--enable-faults"]).await;
    let admin = &apiserver.admin;
    admin
        .ok(
            &format!("POST {MAPS}"),
            json!({"metadata": {"name": "kept"}}),
        )
        .await;
    let path = skiff_apiserver::Snapshot::PATH;
    let snapshot = admin
        .raw(&format!("GET {path}"), JSON, "*/*", Vec::new())
        .await
        .into_body();

    admin
        .ok(
            &format!("POST {FAULTS}"),
            json!({"effect": {"delayMillis": 50_000}, "resource": "configmaps"}),
        )
        .await;
    let delete = format!("DELETE {MAPS}/kept");
    let restore = async {
        eventually(async || {
            let rules = admin.get(FAULTS).await;
            (rules["items"][0]["fired"] == 1)
                .then_some(())
                .ok_or(rules.to_string())
        })
        .await;
        admin
            .raw(&format!("PUT {path}"), JSON, "*/*", snapshot)
            .await
            .status()
            .as_u16()
    };
    let ((delayed, _), restored) = tokio::join!(admin.call(&delete, Value::Null), restore);

    assert_eq!([delayed, restored], [503, 200]);
    assert_eq!(admin.get(FAULTS).await["items"], json!([]));
    assert_eq!(names(&admin.get(MAPS).await), ["kept"]);
}
