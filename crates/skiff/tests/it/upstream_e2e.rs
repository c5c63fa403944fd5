//! What Kubernetes' end-to-end tests ask of pages, tables and OpenAPI.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::client::{JSON, names};
use crate::programs::{Site, Store};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

#[tokio::test]
async fn an_old_continue_token_is_refused_with_one_that_goes_on_from_the_same_key() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let admin = &apiserver.admin;
    let create = async |name| {
        let map = json!({"metadata": {"name": name}});
        admin.ok(&format!("POST {MAPS}"), map).await
    };
    let token_of = |answer: &Value| answer["metadata"]["continue"].as_str().unwrap().to_owned();

    create("a").await;
    create("c").await;
    let first = admin.get(&format!("{MAPS}?limit=1")).await;
    create("b").await;

    let token = BASE64_URL_SAFE_NO_PAD.decode(token_of(&first)).unwrap();
    let mut token: Value = serde_json::from_slice(&token).unwrap();
    token["since"] = json!(token["since"].as_i64().unwrap() - 600);
    let aged = BASE64_URL_SAFE_NO_PAD.encode(token.to_string());

    let request = format!("GET {MAPS}?continue={aged}");
    let (code, refusal) = admin.call(&request, Value::Null).await;
    assert_eq!((code, &refusal["reason"]), (410, &json!("Expired")));
    assert_eq!(refusal["details"], Value::Null);

    let rest = format!("{MAPS}?continue={}", token_of(&refusal));
    assert_eq!(names(&admin.get(&rest).await), ["b", "c"]);
}

#[tokio::test]
async fn a_review_has_no_table() {
    const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let request = "POST /apis/authentication.k8s.io/v1/selfsubjectreviews";

    for (accept, code) in [(TABLE, 406), (&format!("{TABLE},{JSON}"), 201)] {
        let response = apiserver
            .admin
            .raw(request, JSON, accept, "{}".into())
            .await;
        assert_eq!(response.status(), code, "{accept}");
    }
}

#[tokio::test]
async fn an_operation_without_parameters_has_no_list_of_them() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;

    let document = apiserver.admin.get("/openapi/v3/apis/apps/v1").await;
    let item = &document["paths"]["/apis/apps/v1/namespaces/{namespace}/deployments/{name}"];
    assert!(item["get"].is_object() && item["put"]["parameters"].is_array());
    assert_eq!(item["get"]["parameters"], Value::Null);
}
