//! Manifests that are applied at start.

use std::fs;

use serde_json::Value;
use skiff_cluster::{Cluster, Options};

const DEFINITION: &str =
    "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: boats.example.com},
  spec: {group: example.com, scope: Namespaced, names: {plural: boats, kind: Boat},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}\n";
const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

#[tokio::test]
async fn objects_in_any_form_and_order_are_applied_and_applied_again() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("a-hook.yaml", "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: a},
            webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: a, name: a}},
              rules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [controllerrevisions]}]}]}\n---\n\
          {apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: a}, revision: 1, data: {}}"),
        ("b.YML", "\u{feff}# first\r\n---\r\n---\r\n# empty\r\n--- # a boat\r\napiVersion: example.com/v1\r\nkind: Boat\r\n\
          metadata: {name: skiff, namespace: dock}\r\n...\r\n---\r\napiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: text}\r\n\
          data:\r\n  a: |\r\n    ---\r\n    # b\r\n---\r\nnull\r\n"),
        ("c.json", r#"{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": "a", "namespace": "dock"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}]}
          {"apiVersion": "v1", "kind": "SecretList", "items": [{"metadata": {"name": "old", "uid": "1", "resourceVersion": "99999"}},
            {"metadata": {"generateName": "new-"}}]}"#),
        ("d/crd.yaml", DEFINITION),
        ("d/z.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: dock}}"),
        ("d/.hidden.yaml", "["),
        ("d/README.md", "["),
        ("empty.yaml", ""),
    ];
    fs::create_dir_all(folder.path().join("in/d")).unwrap();
    files
        .iter()
        .for_each(|(name, text)| fs::write(folder.path().join("in").join(name), text).unwrap());
    let mut options = Options::default();
    options.data_dir = Some(folder.path().join("data"));
    options.apply = vec![folder.path().join("in")];
    for secrets in [2, 3] {
        let cluster = Cluster::start(options.clone()).await.unwrap();
        let get = async |path| {
            cluster
                .client()
                .request::<Value>(http::Request::get(path).body(vec![]).unwrap())
                .await
                .unwrap()
        };
        assert_eq!(
            get("/apis/example.com/v1/namespaces/dock/boats/skiff").await["kind"],
            "Boat"
        );
        assert_eq!(
            get("/api/v1/namespaces/dock/pods/a").await["spec"]["serviceAccountName"],
            "default"
        );
        assert_eq!(
            get("/api/v1/namespaces/default/configmaps/text").await["data"]["a"],
            "---\n# b\n"
        );
        assert_eq!(
            get("/api/v1/namespaces/default/secrets").await["items"]
                .as_array()
                .unwrap()
                .len(),
            secrets
        );
    }
}

#[tokio::test]
async fn a_bad_manifest_is_named_with_its_file_and_line() {
    let cases = [
        (
            "a.yaml",
            format!("{MAP}---\n\nkind: Pod\nspec: a: b\n"),
            ["a.yaml:6: ", "line 7"],
        ),
        (
            "a.yaml",
            format!("{MAP}{MAP}"),
            ["a.yaml:1: ", "put --- between"],
        ),
        (
            "a.yaml",
            format!("{MAP}---\n# note\nname: a\n"),
            ["a.yaml:6: ", "needs an apiVersion"],
        ),
        (
            "a.yaml",
            "apiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: Pod}]".into(),
            ["a.yaml:1, item 1: ", "metadata.name"],
        ),
        (
            "a.json",
            "{\n\"kind\": }".into(),
            ["a.json:2: ", "expected value"],
        ),
        ("a.txt", MAP.into(), ["", "holds no objects in .yaml"]),
        (
            "a.yaml",
            "# nothing\n---\n".into(),
            ["", "holds no objects"],
        ),
        (
            "a.yaml",
            format!("{MAP}---\n{MAP}datum: {{}}\n"),
            ["a.yaml:5: ", "datum"],
        ),
        (
            "a.yaml",
            MAP.replace("ConfigMap", "Boat"),
            ["a.yaml:1: ", "no kind Boat in v1"],
        ),
        (
            "a.yaml",
            format!("{DEFINITION}---\n{}", DEFINITION.replace("boats", "ships")),
            ["a.yaml:5: ", "already in use"],
        ),
    ];
    for (name, text, parts) in cases {
        let folder = tempfile::tempdir().unwrap();
        let mut options = crate::bare();
        fs::write(folder.path().join(name), &text).unwrap();
        options.apply = vec![folder.path().into()];
        let message = Cluster::start(options)
            .await
            .err()
            .expect(&text)
            .to_string();
        assert!(
            parts.iter().all(|part| message.contains(part)) && !message.contains('\n'),
            "{text}: {message}"
        );
    }
}
