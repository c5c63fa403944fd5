//! ResourceQuotas, with their controller.

use futures::future::join_all;
use serde_json::{Value, json};

use crate::client::names;
use crate::peers::Converter;
use crate::programs::{Site, Store, eventually, skiff};
use crate::workloads::Up;

const HOME: &str = "/api/v1/namespaces/default";

#[tokio::test]
async fn concurrent_creates_through_two_apiservers_never_overspend_a_quota() {
    let site = Site::new(Store::Etcd).await;
    let servers = [site.apiserver(&[]).await, site.apiserver(&[]).await];
    let kubeconfig = site.kubeconfig(&servers[0]);
    let _controller = skiff(site.folder.path(), &["controller"])
        .arg("--kubeconfig")
        .arg(kubeconfig)
        .spawn()
        .unwrap();
    let admin = &servers[1].admin;
    let until_used = async |count: &str| {
        for server in &servers {
            eventually(async || {
                let quota = server.admin.get(&format!("{HOME}/resourcequotas/q")).await;
                if quota["status"]["used"]["secrets"] == count {
                    Ok(())
                } else {
                    Err(quota.to_string())
                }
            })
            .await;
        }
    };
    let create = async |n: usize, query: &str| {
        let secret = json!({"metadata": {"name": format!("s-{n}")}});
        servers[n % 2]
            .admin
            .call(&format!("POST {HOME}/secrets{query}"), secret)
            .await
            .0
    };
    let quota = json!({"metadata": {"name": "q"}, "spec": {"hard": {"secrets": "10"}}});
    admin
        .ok(&format!("POST {HOME}/resourcequotas"), quota)
        .await;
    for _ in 0..2 {
        until_used("0").await;
        assert_eq!(
            join_all((0..20).map(|n| create(n, "?dryRun=All"))).await,
            [201; 20]
        );
        let mut codes = join_all((0..40).map(|n| create(n, ""))).await;
        codes.sort_unstable();
        assert_eq!(codes, [[201; 10].as_slice(), &[403; 30]].concat());
        assert_eq!(
            names(&admin.get(&format!("{HOME}/secrets")).await).len(),
            10
        );
        admin
            .ok(&format!("DELETE {HOME}/secrets"), Value::Null)
            .await;
    }
    // The second is charged before it fails.
    until_used("0").await;
    assert_eq!([create(0, "").await, create(0, "").await], [201, 409]);
    until_used("1").await;
}

#[tokio::test]
async fn a_burst_is_charged_exactly_to_each_quota_and_a_refused_write_to_none() {
    let site = Site::new(Store::Embedded).await;
    let server = site.apiserver(&[]).await;
    let admin = &server.admin;

    // No controller runs, so nothing would give a wrong charge back.
    let quotas = [("a-tight", "30"), ("b-wide", "100")];
    for (name, hard) in quotas {
        let hard = json!({"secrets": hard});
        let quota = json!({"metadata": {"name": name}, "spec": {"hard": hard}});
        admin
            .ok(&format!("POST {HOME}/resourcequotas"), quota)
            .await;
        let status = json!({"status": {"hard": hard, "used": {"secrets": "0"}}});
        admin
            .ok(
                &format!("PATCH {HOME}/resourcequotas/{name}/status"),
                status,
            )
            .await;
    }

    let create = async |n| {
        let secret = json!({"metadata": {"name": format!("s-{n}")}});
        admin.call(&format!("POST {HOME}/secrets"), secret).await.0
    };
    let codes = join_all((0..60).map(create)).await;
    assert_eq!(codes.iter().filter(|code| **code == 201).count(), 30);

    for (name, _) in quotas {
        let quota = admin.get(&format!("{HOME}/resourcequotas/{name}")).await;
        assert_eq!(quota["status"]["used"]["secrets"], "30", "{name}");
    }
}

#[tokio::test]
async fn a_write_that_is_held_up_after_its_charge_keeps_it() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let admin = &apiserver.admin;
    let kubeconfig = site.kubeconfig(&apiserver);
    let _controller = skiff(site.folder.path(), &["controller"])
        .arg("--kubeconfig")
        .arg(kubeconfig)
        .spawn()
        .unwrap();

    let converter = Converter::start().await;
    admin
        .define(converter.peer.converting_things("/", "Namespaced"))
        .await;

    // The second quota is the test's clock: it is charged later, for a write that fails, and is given that back.
    for (name, counted, limit) in [
        ("things", "count/things.example.com", "1"),
        ("secrets", "secrets", "9"),
    ] {
        let quota = json!({"metadata": {"name": name}, "spec": {"hard": {counted: limit}}});
        admin
            .ok(&format!("POST {HOME}/resourcequotas"), quota)
            .await;
    }
    let until_used = async |name: &str, count: &str| {
        eventually(async || {
            let quota = admin.get(&format!("{HOME}/resourcequotas/{name}")).await;
            let used = quota["status"]["used"]
                .as_object()
                .and_then(|used| used.values().next());
            used.is_some_and(|used| used == count)
                .then_some(())
                .ok_or(quota.to_string())
        })
        .await
    };
    until_used("things", "0").await;
    until_used("secrets", "0").await;

    let create = async |name: &str| {
        let thing =
            json!({"apiVersion": "example.com/v2", "kind": "Thing", "metadata": {"name": name}});
        admin
            .call("POST /apis/example.com/v2/namespaces/default/things", thing)
            .await
            .0
    };
    let meanwhile = async {
        until_used("things", "1").await;
        for code in [201, 409] {
            assert_eq!(
                admin
                    .call(
                        &format!("POST {HOME}/secrets"),
                        json!({"metadata": {"name": "a"}})
                    )
                    .await
                    .0,
                code
            );
        }
        until_used("secrets", "1").await;

        let code = create("quick").await;
        converter.release();
        code
    };
    assert_eq!(tokio::join!(create("slow"), meanwhile), (201, 403));
}

#[tokio::test]
async fn pods_and_claims_share_the_quota_of_an_extended_resource() {
    let up = Up::start(&["--nodes=1"]).await;
    let used = r"{.status.used.requests\.example\.com/gpu}";
    let claim = |count| {
        let request = json!({"name": "a", "exactly": {"deviceClassName": "gpu", "count": count}});
        json!({"spec": {"devices": {"requests": [request]}}})
    };

    // The controller counts the first claim, and admission the second.
    let class = json!({"spec": {"extendedResourceName": "example.com/gpu"}});
    up.apply("resource.k8s.io/v1 DeviceClass gpu", class).await;
    up.apply("resource.k8s.io/v1 ResourceClaim a", claim(2))
        .await;
    let resources = json!({"limits": {"example.com/gpu": "1"}});
    let containers = json!([{"name": "a", "image": "a", "resources": resources}]);
    up.apply("v1 Pod a", json!({"spec": {"containers": containers}}))
        .await;

    let hard = json!({"requests.example.com/gpu": "4"});
    up.apply("v1 ResourceQuota q", json!({"spec": {"hard": hard}}))
        .await;
    up.until("quota/q", used, "3").await;

    let mut second = claim(2);
    second["apiVersion"] = json!("resource.k8s.io/v1");
    second["kind"] = json!("ResourceClaim");
    second["metadata"] = json!({"name": "b"});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, second.to_string()).unwrap();

    let create = format!("create -f {}", file.path().display());
    let refusal = up.kubectl.try_run(&create).await.unwrap_err();
    assert!(
        refusal.contains("requested: requests.example.com/gpu=2"),
        "{refusal}"
    );
}
