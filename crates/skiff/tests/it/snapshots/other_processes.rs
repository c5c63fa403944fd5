//! A restore while the components run in processes of their own.

use serde_json::{Value, json};

use super::{MAPS, ROUTE};
use crate::client::{Client, JSON, names};
use crate::failover::{PODS, cluster, signal, start};
use crate::programs::eventually;

async fn run_pod(admin: &Client, name: &str) {
    let spec = json!({"containers": [{"name": "main", "image": "app"}]});
    let pod = json!({"metadata": {"name": name}, "spec": spec});
    eventually(async || {
        admin.call(&format!("POST {PODS}"), pod.clone()).await;
        let (_, pod) = admin.call(&format!("GET {PODS}/{name}"), Value::Null).await;
        (pod["status"]["phase"] == "Running")
            .then_some(())
            .ok_or(pod.to_string())
    })
    .await;
}

#[tokio::test]
async fn what_was_being_deleted_before_a_restore_stays_as_it_was_restored() {
    let (site, apiserver) = cluster(&[]).await;
    let admin = &apiserver.admin;
    let components = [
        start(&site, "controller", "--secure-port=0 --leader-elect=false"),
        start(&site, "scheduler", "--secure-port=0 --leader-elect=false"),
        start(&site, "kubelet", "--secure-port=0"),
    ];

    run_pod(admin, "kept").await;
    let owner = json!({"metadata": {"name": "owner"}});
    admin.ok(&format!("POST {MAPS}"), owner).await;
    let save = format!("GET {ROUTE}");
    let snapshot = admin.raw(&save, JSON, "*/*", Vec::new()).await.into_body();

    // They learn of these deletions only after the restore has undone them.
    components.iter().for_each(|it| signal(it, "-STOP"));
    admin.ok(&format!("DELETE {PODS}/kept"), Value::Null).await;
    let foreground = json!({"propagationPolicy": "Foreground"});
    admin.ok(&format!("DELETE {MAPS}/owner"), foreground).await;
    let restore = format!("PUT {ROUTE}");
    let restored = admin.raw(&restore, JSON, "*/*", snapshot).await;
    assert_eq!(restored.status(), 200);
    components.iter().for_each(|it| signal(it, "-CONT"));

    run_pod(admin, "later").await;
    let kept = admin.get(&format!("{PODS}/kept")).await;
    assert_eq!(kept["status"]["phase"], "Running");
    assert!(names(&admin.get(MAPS).await).contains(&"owner"));
}

#[tokio::test]
async fn a_write_is_refused_if_its_sender_does_not_know_of_the_last_restore() {
    const HEADER: &str = "skiff-last-restore";
    let (_site, apiserver) = cluster(&[]).await;
    let admin = &apiserver.admin;

    let save = format!("GET {ROUTE}");
    let snapshot = admin.raw(&save, JSON, "*/*", Vec::new()).await.into_body();
    let restore = format!("PUT {ROUTE}");
    let restored = admin.raw(&restore, JSON, "*/*", snapshot).await;
    let last = restored.headers()[HEADER].to_str().unwrap();

    for (known, code) in [("0", 503), (last, 201)] {
        let map = json!({"metadata": {"name": "settings"}});
        let request = http::Request::post(MAPS)
            .header("content-type", JSON)
            .header(HEADER, known)
            .body(map.to_string().into_bytes().into());
        let answer = admin.0.send(request.unwrap()).await.unwrap();
        assert_eq!(answer.status(), code);
    }
}
