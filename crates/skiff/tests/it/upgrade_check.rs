//! `skiff upgrade-check`.

use std::path::Path;

use serde_json::{Value, json};

use crate::programs::skiff;

const MANIFESTS: &str = "\
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  clusterIP: 172.20.0.9
  externalIPs: [010.0.0.1]
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {a: b}}
  template:
    metadata: {labels: {a: b}}
    spec:
      hostnameOverride: db
      containers: [{name: c, image: c}]
---
apiVersion: batch/v1
kind: Job
metadata: {generateName: once-}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: c, image: c}]
";

const OTHERS: &str = "\
apiVersion: networking.k8s.io/v1beta1
kind: ServiceCIDR
metadata: {name: more}
spec: {cidrs: [10.1.0.0/24]}
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: \"a\\e[2J\"}
---
apiVersion: example.com/v1
kind: Gadget
metadata: {name: b}
spec: {size: large}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}
";

async fn check(folder: &Path, arguments: &str) -> (i32, String) {
    let mut command = skiff(folder, &["upgrade-check"]);
    let output = command.args(arguments.split(' ')).output().await.unwrap();
    let printed = [output.stdout, output.stderr].concat();
    (
        output.status.code().unwrap(),
        String::from_utf8(printed).unwrap(),
    )
}

/// The line, type and field of each finding that is no warning.
fn findings(report: &str) -> Value {
    let report: Value = serde_json::from_str(report).unwrap();
    let all = report["findings"].as_array().unwrap().iter();
    all.filter(|it| it["type"] != "warning")
        .map(|it| json!([it["line"], it["type"], it["field"]]))
        .collect()
}

#[tokio::test]
async fn it_names_each_difference_with_its_file_and_line() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    std::fs::write(folder.join("app.yaml"), MANIFESTS).unwrap();
    std::fs::write(folder.join("others.yaml"), OTHERS).unwrap();

    let (status, report) = check(folder, "--to 1.37 -f app.yaml -o json").await;
    let wanted = json!([
        [1, "refused", "spec.externalIPs[0]"],
        [9, "kept", "spec.template.spec.hostnameOverride"],
        [
            9,
            "defaulted",
            "spec.updateStrategy.rollingUpdate.maxUnavailable"
        ],
    ]);
    assert_eq!((status, findings(&report)), (1, wanted), "{report}");

    let (status, text) = check(folder, "--to 1.35 -f app.yaml").await;
    assert_eq!(status, 0, "{text}");
    assert!(
        text.contains("app.yaml:9: kept: StatefulSet db: spec.template.spec.hostnameOverride"),
        "{text}"
    );

    let gates = "--to 1.37 -f app.yaml --feature-gates StrictIPCIDRValidation=false";
    assert_eq!(check(folder, gates).await.0, 0);

    let (status, text) = check(folder, "-f others.yaml").await;
    assert_eq!(status, 1);
    for wanted in [
        "others.yaml:1: refused: ServiceCIDR more: networking.k8s.io/v1beta1 ServiceCIDR is not served\n",
        "others.yaml:6: not checked: Widget a\\u{1b}[2J: no definition",
        "others.yaml:10: refused: Gadget b: spec.size: ",
        "(1.34 refuses it too)\n",
        "From 1.34 to 1.37: 2 of 4 objects refused",
    ] {
        assert!(text.contains(wanted), "{wanted} is not in {text}");
    }

    for bad in [
        "-f missing.yaml",
        "-f app.yaml --from 1.36 --to 1.35",
        "-f app.yaml --to 1.38",
    ] {
        assert_eq!(check(folder, bad).await.0, 2, "{bad}");
    }
}

#[tokio::test]
async fn it_checks_what_a_cluster_holds_and_nothing_that_the_cluster_made() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let own_range = MANIFESTS
        .replace("172.20.0.9", "10.96.0.9")
        .replace(", namespace: shop", "");
    std::fs::write(folder.join("app.yaml"), own_range).unwrap();

    let mut save = skiff(
        folder,
        &["run", "--kubernetes-version=1.34", "--apply=app.yaml", "--"],
    );
    save.args([env!("CARGO_BIN_EXE_skiff"), "snapshot", "save", "saved"]);
    assert!(save.output().await.unwrap().status.success());

    let (status, report) = check(folder, "--snapshot saved -o json").await;
    let mut found = findings(&report).as_array().unwrap().clone();
    found.sort_by_key(Value::to_string);
    let wanted = json!([
        [
            null,
            "defaulted",
            "spec.updateStrategy.rollingUpdate.maxUnavailable"
        ],
        [null, "refused", "spec.externalIPs[0]"],
    ]);
    assert_eq!((status, found.into()), (1, wanted), "{report}");
}
