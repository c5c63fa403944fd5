//! Amounts of more digits than a machine word holds: in validation, defaults, quotas and CEL.

use serde_json::{Value, json};

use crate::failover::{PODS, cluster, start};
use crate::programs::eventually;

const NO_ACCOUNTS: &str = "--disable-admission-plugins=ServiceAccount";

/// 10^40 plus a digit.
fn long(last: u8) -> String {
    format!("1{last:040}")
}

fn pod(cpus: &[&str], resources: Value) -> Value {
    let container = |(number, cpu)| json!({"name": format!("c{number}"), "image": "a", "resources": {"requests": {"cpu": cpu}}});
    let containers: Vec<_> = cpus.iter().enumerate().map(container).collect();
    json!({"metadata": {"generateName": "a"}, "spec": {"containers": containers, "resources": resources}})
}

#[tokio::test]
async fn a_pods_amounts_are_added_and_rounded_with_every_digit() {
    let (_site, apiserver) = cluster(&[NO_ACCOUNTS]).await;
    let create = async |pod| apiserver.admin.call(&format!("POST {PODS}"), pod).await;

    for (request, code) in [(long(2), 201), (long(1), 422)] {
        assert_eq!(
            create(pod(&["1e40", "2"], json!({"requests": {"cpu": request}})))
                .await
                .0,
            code
        );
    }

    let defaulted = create(pod(&["1e40", "2"], json!({"limits": {"cpu": "1e50"}})))
        .await
        .1;
    assert_eq!(
        defaulted["spec"]["resources"]["requests"]["cpu"],
        long(2),
        "{defaulted}"
    );
    let rounded = create(pod(&[&(long(1) + "n")], Value::Null)).await.1;
    assert_eq!(
        rounded["spec"]["containers"][0]["resources"]["requests"]["cpu"],
        format!("1{:034}m", 1)
    );

    // No amount is stored that was cut short.
    let (code, refusal) = create(pod(
        &["1e2000000000", "1"],
        json!({"limits": {"cpu": "2e2000000000"}}),
    ))
    .await;
    assert!(
        code == 422
            && refusal["message"]
                .as_str()
                .unwrap()
                .contains("more than 1000 digits"),
        "{refusal}"
    );
}

#[tokio::test]
async fn a_quota_is_charged_and_counted_with_every_digit() {
    let (site, apiserver) = cluster(&[NO_ACCOUNTS]).await;
    let admin = &apiserver.admin;
    let _controller = start(&site, "controller", "--leader-elect=false");
    let quotas = "/api/v1/namespaces/default/resourcequotas";

    admin
        .ok(&format!("POST {PODS}"), pod(&["1e40", "1"], Value::Null))
        .await;
    admin
        .ok(
            &format!("POST {quotas}"),
            json!({"metadata": {"name": "a"}, "spec": {"hard": {"cpu": long(3)}}}),
        )
        .await;
    eventually(async || {
        let quota = admin.get(&format!("{quotas}/a")).await;
        (quota["status"]["used"]["cpu"] == long(1))
            .then_some(())
            .ok_or(quota.to_string())
    })
    .await;

    for (cpu, code) in [("3", 403), ("2", 201), ("1m", 403)] {
        assert_eq!(
            admin
                .call(&format!("POST {PODS}"), pod(&[cpu], Value::Null))
                .await
                .0,
            code,
            "{cpu}"
        );
    }
}

#[tokio::test]
async fn cel_adds_and_compares_with_every_digit() {
    let (_site, apiserver) = cluster(&[]).await;
    let amount = json!({"type": "string", "maxLength": 99});
    let rule = "quantity('1e40').add(2).sub(quantity(self.a)) == quantity('1') && quantity(self.a).isLessThan(quantity(self.b))";
    let spec = json!({"type": "object", "properties": {"a": amount, "b": amount}, "x-kubernetes-validations": [{"rule": rule}]});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
    let names = json!({"kind": "Sum", "plural": "sums"});
    apiserver
        .admin
        .define(json!({"group": "example.com", "scope": "Cluster", "names": names, "versions": versions}))
        .await;

    for (a, b, code) in [(1, 2, 201), (1, 1, 422), (2, 3, 422)] {
        let spec = json!({"a": long(a), "b": long(b)});
        let sum = json!({"apiVersion": "example.com/v1", "kind": "Sum", "metadata": {"generateName": "a"}, "spec": spec});
        assert_eq!(
            apiserver
                .admin
                .call("POST /apis/example.com/v1/sums", sum)
                .await
                .0,
            code,
            "{a} {b}"
        );
    }
}
