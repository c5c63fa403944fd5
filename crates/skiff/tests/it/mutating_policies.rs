//! Mutating admission policies, on a real apiserver.

use serde_json::{Value, json};

use crate::programs::{Kubectl, Site, Store};

const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/mutatingadmissionpolicies";
const BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingadmissionpolicybindings";

#[tokio::test]
async fn the_example_policy_adds_a_team_label_and_shows_in_a_trace() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site
        .apiserver(&["--kubernetes-version=1.36", "--journal"])
        .await;
    let kubectl = Kubectl(site.kubeconfig(&apiserver));

    // The validating policy sees what the mutating one has added.
    kubectl
        .run("apply -f examples/default-team-label.yaml -f examples/require-team-label.yaml")
        .await;
    kubectl.run("create deployment web --image=web").await;
    assert_eq!(
        kubectl
            .run("get deployment web -o jsonpath={.metadata.labels.team}")
            .await,
        "default"
    );

    let trace = crate::why::check(&kubectl.0, "trace deployment/web", 0, &[]).await;
    let step = trace
        .lines()
        .find(|line| line.contains("policy default-team-label"));
    assert!(step.is_some_and(|line| line.contains("team")), "{trace}");
}

fn merging(spec: &str) -> Value {
    let expression = format!("Object{{spec: Object.spec{{{spec}}}}}");
    json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}})
}

fn patching(operations: &str) -> Value {
    json!({"patchType": "JSONPatch", "jsonPatch": {"expression": format!("[{operations}]")}})
}

/// Each case has mutations, further fields of the policy, a status code, and a part of the pod's spec or of the message.
/// They are the answers of kube-apiserver 1.37.2.
fn cases() -> Vec<(Vec<Value>, Value, u16, &'static str)> {
    let append = || {
        patching("JSONPatch{op: 'add', path: '/spec/hostname', value: object.spec.hostname + 'x'}")
    };
    let misplaced = || patching("JSONPatch{op: 'add', path: '/a/b', value: 1}");
    let plain = |mutation, code, expected| (vec![mutation], json!({}), code, expected);
    let ignoring = || json!({"failurePolicy": "Ignore"});

    vec![
        plain(
            merging(
                "containers: [Object.spec.containers{name: 'a', ports: [Object.spec.containers.ports{containerPort: 80}]}]",
            ),
            201,
            r#""protocol":"TCP""#,
        ),
        plain(
            merging("tolerations: [Object.spec.tolerations{key: 'a'}]"),
            403,
            "may not mutate atomic arrays, maps or structs: .spec.tolerations",
        ),
        plain(
            merging("nothing: 1"),
            403,
            ".spec.nothing: field not declared in schema",
        ),
        plain(
            merging("os: Object.os{name: 'linux'}"),
            403,
            r#"expected "Object.spec.os""#,
        ),
        plain(merging("hostname: null"), 403, "null"),
        plain(merging("containers: [{'name': 'a'}]"), 403, "use an Object"),
        plain(
            patching(
                "JSONPatch{op: 'add', path: '/spec/nodeSelector', value: {jsonpatch.escapeKey('a'): 'b'}}",
            ),
            201,
            r#""nodeSelector":{"a":"b"}"#,
        ),
        plain(
            patching(
                "JSONPatch{op: 'test', path: '/spec/hostname', value: 'z'}, JSONPatch{op: 'remove', path: '/spec/hostname'}",
            ),
            201,
            r#""hostname":"h""#,
        ),
        plain(
            misplaced(),
            403,
            "policy 'p' with binding 'p' denied request: JSON Patch: add operation does not apply",
        ),
        (
            vec![append(), append()],
            json!({}),
            201,
            r#""hostname":"hxx""#,
        ),
        (
            vec![append()],
            json!({"reinvocationPolicy": "IfNeeded"}),
            201,
            r#""hostname":"hxx""#,
        ),
        (
            vec![misplaced(), append()],
            ignoring(),
            201,
            r#""hostname":"hx""#,
        ),
        (
            vec![patching("JSONPatch{op: 'add', path: '/spec/z', value: 1}")],
            ignoring(),
            500,
            r#"unknown field "spec.z""#,
        ),
        (
            vec![append()],
            json!({"matchConditions": [{"name": "a", "expression": "false"}]}),
            201,
            r#""hostname":"h""#,
        ),
        (
            vec![merging("hostname: variables.name")],
            json!({"paramKind": {"apiVersion": "v1", "kind": "Namespace"}, "variables": [{"name": "name", "expression": "params.metadata.name"}]}),
            201,
            r#""hostname":"kube-system""#,
        ),
    ]
}

fn policy(mutations: &[Value], fields: &Value) -> Value {
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]});
    let mut spec = json!({"matchConstraints": {"resourceRules": [rule]}, "reinvocationPolicy": "Never", "mutations": mutations});
    spec.as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    json!({"metadata": {"name": "p"}, "spec": spec})
}

#[tokio::test]
async fn mutations_come_to_what_they_do_in_kubernetes() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site
        .apiserver(&[
            "--kubernetes-version=1.37",
            "--disable-admission-plugins=ServiceAccount",
        ])
        .await;
    let admin = &apiserver.admin;

    let reference = json!({"name": "kube-system", "parameterNotFoundAction": "Deny"});
    let binding =
        json!({"metadata": {"name": "p"}, "spec": {"policyName": "p", "paramRef": reference}});
    admin.ok(&format!("POST {BINDINGS}"), binding).await;
    let pod = json!({"metadata": {"name": "a"}, "spec": {"hostname": "h", "containers": [{"name": "a", "image": "a"}]}});

    for (mutations, fields, expected_code, expected) in cases() {
        admin
            .ok(&format!("POST {POLICIES}"), policy(&mutations, &fields))
            .await;
        let (code, body) = admin
            .call(
                "POST /api/v1/namespaces/default/pods?dryRun=All",
                pod.clone(),
            )
            .await;
        admin.ok(&format!("DELETE {POLICIES}/p"), json!({})).await;

        let found = body["message"]
            .as_str()
            .map_or_else(|| body["spec"].to_string(), String::from);
        assert!(
            code == expected_code && found.contains(expected),
            "{mutations:?}: {code} {found}"
        );
    }
}

#[tokio::test]
async fn the_writer_of_a_policy_must_be_allowed_to_read_its_parameters() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site
        .apiserver(&["--kubernetes-version=1.37", "--authorization-mode=RBAC"])
        .await;
    let kubectl = Kubectl(site.kubeconfig(&apiserver));
    kubectl.run("create clusterrole writer --verb=create,get --resource=mutatingadmissionpolicies,mutatingadmissionpolicybindings,configmaps").await;
    kubectl
        .run("create clusterrolebinding writer --clusterrole=writer --user=ann")
        .await;

    let with_params = |kind: &str| {
        policy(
            &[merging("")],
            &json!({"paramKind": {"apiVersion": "v1", "kind": kind}}),
        )
    };
    let binding = |reference: Value| json!({"metadata": {"name": "b"}, "spec": {"policyName": "p", "paramRef": reference}});

    for (kind, mut object, refusal) in [
        (
            "MutatingAdmissionPolicy",
            with_params("Secret"),
            "spec.paramKind: Forbidden",
        ),
        ("MutatingAdmissionPolicy", with_params("ConfigMap"), ""),
        (
            "MutatingAdmissionPolicyBinding",
            binding(json!({"selector": {}, "parameterNotFoundAction": "Deny"})),
            "spec.paramRef: Forbidden",
        ),
        (
            "MutatingAdmissionPolicyBinding",
            binding(json!({"name": "a", "parameterNotFoundAction": "Deny"})),
            "",
        ),
    ] {
        object["apiVersion"] = json!("admissionregistration.k8s.io/v1");
        object["kind"] = json!(kind);
        let path = site.folder.path().join("object.json");
        std::fs::write(&path, object.to_string()).unwrap();

        let outcome = kubectl
            .try_run(&format!(
                "create --as=ann --validate=false -f {}",
                path.display()
            ))
            .await;
        let error = outcome.err().unwrap_or_default();
        assert!(
            error.contains(refusal) && error.is_empty() == refusal.is_empty(),
            "{object}: {error}"
        );
    }
}
