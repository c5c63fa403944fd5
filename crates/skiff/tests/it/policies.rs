//! Validating admission policies, on a real apiserver.

use serde_json::{Value, json};

use crate::programs::{Kubectl, Site, Store, eventually};

#[tokio::test]
async fn the_example_policy_requires_a_team_label() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let kubectl = Kubectl(site.kubeconfig(&apiserver));
    kubectl.run("create deployment old --image=web").await;
    kubectl
        .run("apply -f examples/require-team-label.yaml")
        .await;
    for (command, passes) in [
        ("create deployment web --image=web", false),
        ("create deployment web --image=web -n kube-system", true),
        ("label deployment old team=web", true),
        ("label deployment old team-", false),
        (
            "delete validatingadmissionpolicybinding require-team-label",
            true,
        ),
        ("label deployment old team-", true),
    ] {
        match kubectl.try_run(command).await {
            Ok(output) => assert!(passes, "{command}: {output}"),
            Err(why) => {
                assert!(
                    !passes && why.contains("denied request: label `team` is required"),
                    "{command}: {why}"
                )
            }
        }
    }
}

/// A policy on new Secrets, with its binding, after the changes to their specs.
fn policy(changes: &Value, binding_changes: &Value) -> Value {
    let object = |kind: &str, mut spec: Value, changes: &Value| {
        spec.as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "p"}, "spec": spec})
    };
    let spec = json!({"matchConstraints": {"resourceRules": [rule(&[])]}, "validations": [{"expression": "false"}]});
    let binding = json!({"policyName": "p", "validationActions": ["Deny"]});
    let items = [
        object("ValidatingAdmissionPolicy", spec, changes),
        object("ValidatingAdmissionPolicyBinding", binding, binding_changes),
    ];
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

fn rule(names: &[&str]) -> Value {
    json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "resourceNames": names})
}

#[tokio::test]
async fn policies_follow_their_conditions_parameters_and_failure_policy() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&["--authorization-mode=RBAC"]).await;
    let kubectl = Kubectl(site.kubeconfig(&apiserver));
    kubectl
        .run("create configmap limits --from-literal=name=other")
        .await;
    let none = json!({});
    let test = |expression: &str| json!({"validations": [{"expression": expression}]});
    let conditions = |last: &str| json!({"matchConditions": [{"name": "a", "expression": "object.a == 1"}, {"name": "b", "expression": last}]});
    let with_params = json!({
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "variables": [{"name": "wanted", "expression": "params.data.name"}, {"name": "unused", "expression": "1 / 0"}],
        "validations": [{"expression": "request.name == variables.wanted", "messageExpression": "'use ' + variables.wanted"}],
    });
    let absent =
        |action| json!({"paramRef": {"name": "absent", "parameterNotFoundAction": action}});
    let cases = [
        (none.clone(), none.clone(), "failed expression: false"),
        (
            none.clone(),
            json!({"validationActions": ["Warn", "Audit"]}),
            "",
        ),
        (
            none.clone(),
            json!({"matchResources": {"excludeResourceRules": [rule(&["s"])]}}),
            "",
        ),
        (
            none.clone(),
            json!({"matchResources": {"resourceRules": [rule(&["other"])]}}),
            "",
        ),
        (conditions("false"), none.clone(), ""),
        (conditions("true"), none.clone(), "no such key: a"),
        (
            json!({"failurePolicy": "Ignore", "validations": [{"expression": "object.a == 1"}]}),
            none.clone(),
            "",
        ),
        (
            test("namespaceObject.metadata.name == 'default' && oldObject == null"),
            none.clone(),
            "",
        ),
        (
            test("authorizer.requestResource.check('get').allowed()"),
            none.clone(),
            "",
        ),
        (
            test("authorizer.serviceAccount('a', 'b').path('/metrics').check('get').allowed()"),
            none.clone(),
            "failed",
        ),
        (
            with_params.clone(),
            json!({"paramRef": {"selector": {}, "parameterNotFoundAction": "Deny"}}),
            "use other",
        ),
        (with_params.clone(), absent("Deny"), "no params found"),
        (with_params, absent("Allow"), ""),
        (
            json!({"paramKind": {"apiVersion": "a.io/v1", "kind": "A"}}),
            none,
            "failed to configure policy",
        ),
    ];
    let file = site.folder.path().join("policy.json");
    for (index, (changes, binding_changes, refusal)) in cases.into_iter().enumerate() {
        std::fs::write(&file, policy(&changes, &binding_changes).to_string()).unwrap();
        let verb = if index == 0 { "create" } else { "replace" };
        kubectl
            .run(&format!("{verb} --validate=false -f {}", file.display()))
            .await;
        let why = kubectl
            .try_run("create secret generic s --dry-run=server")
            .await
            .err()
            .unwrap_or_default();
        assert!(
            why.contains(refusal) && why.is_empty() == refusal.is_empty(),
            "{changes} {binding_changes}: {why}"
        );
    }
}

#[tokio::test]
async fn audit_actions_and_annotations_reach_the_audit_log() {
    let site = Site::new(Store::Embedded).await;
    let path = |name| site.folder.path().join(name);
    let rules = json!([{"level": "Metadata", "verbs": ["create"], "resources": [{"resources": ["secrets"]}]}]);
    let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules});
    std::fs::write(path("audit.json"), audit.to_string()).unwrap();
    let apiserver = site
        .apiserver(&[
            "--audit-policy-file=audit.json",
            "--audit-log-path=audit.log",
        ])
        .await;
    let kubectl = Kubectl(site.kubeconfig(&apiserver));
    let annotations =
        json!({"auditAnnotations": [{"key": "name", "valueExpression": "request.name"}]});
    let objects = policy(&annotations, &json!({"validationActions": ["Audit"]}));
    std::fs::write(path("policy.json"), objects.to_string()).unwrap();
    kubectl
        .run(&format!(
            "create --validate=false -f {}",
            path("policy.json").display()
        ))
        .await;
    kubectl.run("create secret generic s").await;
    let annotations = eventually(async || {
        let log = std::fs::read_to_string(path("audit.log")).unwrap_or_default();
        let mut events = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events
            .find(|event| event["stage"] == "ResponseComplete")
            .map(|event| event["annotations"].clone())
            .ok_or(log)
    })
    .await;
    assert_eq!(annotations["p/name"], "s");
    let failure = annotations["validation.policy.admission.k8s.io/validation_failure"]
        .as_str()
        .unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(failure).unwrap()[0]["message"],
        "failed expression: false"
    );
}

#[tokio::test]
async fn a_policy_sees_what_an_exec_would_run() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let rule = json!({"operations": ["CONNECT"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/exec"]});
    let changes = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "object.command != ['sh', '-i']", "reason": "Forbidden"}]});
    for object in policy(&changes, &json!({}))["items"].as_array().unwrap() {
        let plural = if object["kind"] == "ValidatingAdmissionPolicy" {
            "validatingadmissionpolicies"
        } else {
            "validatingadmissionpolicybindings"
        };
        apiserver
            .admin
            .ok(
                &format!("POST /apis/admissionregistration.k8s.io/v1/{plural}"),
                object.clone(),
            )
            .await;
    }
    for (query, code) in [("command=sh&command=-i&tty=1", 403), ("command=ls", 404)] {
        assert_eq!(
            apiserver
                .admin
                .call(
                    &format!("POST /api/v1/namespaces/default/pods/a/exec?{query}"),
                    Value::Null
                )
                .await
                .0,
            code
        );
    }
}
