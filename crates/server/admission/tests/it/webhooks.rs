//! Mutating and validating webhooks.

use std::sync::atomic::Ordering;

use skiff_admission::{Chain, Config};
use skiff_value::{Value, json};

use crate::Outcome::{Has, Refused};
use crate::server::{Certificate, Server};
use crate::{Objects, POD, Write, admit, check, create};

const MUTATING: &str = "mutatingwebhookconfigurations";
const VALIDATING: &str = "validatingwebhookconfigurations";

fn chain(resource: &str, hooks: Value) -> Chain {
    let chain = Chain::new(&Config::default(), Default::default()).unwrap();
    chain.observe(resource, "m", Some(&json!({"webhooks": hooks})));
    chain
}

fn config_map() -> Write {
    create("v1 ConfigMap configmaps ns", json!({}))
}

#[tokio::test]
async fn the_failure_policy_forgives_failed_calls_and_nothing_else() {
    let server = Server::start(Certificate::SignedByCa).await;
    let stranger = Server::start(Certificate::SignedByCa).await;
    let service = |name| json!({"clientConfig": {"url": null, "service": {"namespace": "ns", "name": name, "port": server.port}}});
    let cluster = Objects::with(vec![(
        "services",
        json!({"metadata": {"name": "simulated"}, "spec": {"type": "ClusterIP", "ports": [{"port": server.port}]}}),
    )]);
    let none = || json!({});
    // The phase, the server's answer, changes to the webhook, the refusal, and whether Ignore forgives it.
    let cases = [
        (
            VALIDATING,
            "deny",
            none(),
            Refused(
                400,
                r#"admission webhook "deny" denied the request: not today"#,
            ),
            false,
        ),
        (
            MUTATING,
            "reserve",
            none(),
            Refused(409, "denied the request: Conflict"),
            false,
        ),
        (
            MUTATING,
            "misfit",
            none(),
            Refused(500, "does not apply"),
            false,
        ),
        (
            MUTATING,
            "mistype",
            none(),
            Refused(500, "breaks the object"),
            false,
        ),
        (
            VALIDATING,
            "allow",
            json!({"sideEffects": "Some"}),
            Refused(400, "does not support dry run"),
            false,
        ),
        (
            VALIDATING,
            "crash",
            none(),
            Refused(500, r#"failed calling webhook "crash""#),
            true,
        ),
        (
            MUTATING,
            "garbage",
            none(),
            Refused(500, "invalid webhook response"),
            true,
        ),
        (
            VALIDATING,
            "wrong-uid",
            none(),
            Refused(500, "expected response.uid"),
            true,
        ),
        (
            VALIDATING,
            "label-a",
            none(),
            Refused(500, "may not return response.patch"),
            true,
        ),
        (
            VALIDATING,
            "flood",
            none(),
            Refused(500, "length limit exceeded"),
            true,
        ),
        (
            VALIDATING,
            "hang",
            json!({"timeoutSeconds": 1}),
            Refused(500, "context deadline exceeded"),
            true,
        ),
        (
            VALIDATING,
            "allow",
            json!({"clientConfig": {"caBundle": stranger.ca_bundle}}),
            Refused(500, "certificate"),
            true,
        ),
        (
            VALIDATING,
            "allow",
            json!({"clientConfig": {"caBundle": "AAAA"}}),
            Refused(500, "no PEM certificate"),
            true,
        ),
        (
            VALIDATING,
            "allow",
            service("simulated"),
            Refused(500, "cluster IP is never dialled"),
            true,
        ),
        (
            VALIDATING,
            "allow",
            service("absent"),
            Refused(500, r#"service "absent" not found"#),
            true,
        ),
    ];
    for (phase, path, changes, refusal, forgiven) in cases {
        let mut hook = server.hook(path, changes);
        check(
            admit(&chain(phase, json!([hook])), &cluster, config_map()).await,
            &refusal,
        );
        hook["failurePolicy"] = json!("Ignore");
        assert_eq!(
            admit(&chain(phase, json!([hook])), &cluster, config_map())
                .await
                .is_ok(),
            forgiven,
            "{hook}"
        );
    }
}

#[tokio::test]
async fn rules_and_selectors_decide_who_is_called() {
    let server = Server::start(Certificate::SignedByCa).await;
    let cluster = Objects::with(vec![]);
    let rule = |operation, version, resource, scope| json!({"rules": [{"operations": [operation], "apiGroups": ["*"], "apiVersions": [version], "resources": [resource], "scope": scope}]});
    let select = |selector: &str, team| json!({selector: {"matchLabels": {"team": team}}});
    let labelled = json!({"metadata": {"labels": {"team": "db"}}});
    let status = Write {
        target: "v1 Pod pods/status ns",
        old: json!({}),
        new: json!({}),
    };
    let autoscaler = create(
        "autoscaling/v2 HorizontalPodAutoscaler horizontalpodautoscalers ns",
        json!({}),
    );
    let mut exact = rule("*", "v1", "*", "*");
    exact["matchPolicy"] = json!("Exact");
    let cases = [
        (
            rule("CREATE", "v1", "configmaps", "Namespaced"),
            config_map(),
            true,
        ),
        (rule("UPDATE", "v1", "configmaps", "*"), config_map(), false),
        (rule("*", "*", "*", "Cluster"), config_map(), false),
        (rule("*", "*", "*", "*"), status.clone(), false),
        (rule("*", "*", "pods/*", "*"), status, true),
        (rule("*", "v1", "*", "*"), autoscaler.clone(), true),
        (exact, autoscaler, false),
        (select("namespaceSelector", "web"), config_map(), true),
        (select("namespaceSelector", "db"), config_map(), false),
        (
            select("namespaceSelector", "db"),
            create("v1 Node nodes", json!({})),
            true,
        ),
        (
            select("namespaceSelector", "db"),
            create("v1 Namespace namespaces", labelled.clone()),
            true,
        ),
        (select("objectSelector", "db"), config_map(), false),
        (
            select("objectSelector", "db"),
            Write {
                old: labelled,
                ..config_map()
            },
            true,
        ),
        (
            json!({}),
            create(
                "admissionregistration.k8s.io/v1 MutatingWebhookConfiguration mutatingwebhookconfigurations",
                json!({}),
            ),
            false,
        ),
    ];
    for (changes, write, called) in cases {
        let result = admit(
            &chain(VALIDATING, json!([server.hook("deny", changes.clone())])),
            &cluster,
            write,
        )
        .await;
        assert_eq!(
            result.err().map(|status| status.code),
            called.then_some(400),
            "{changes}"
        );
    }
}

#[tokio::test]
async fn mutating_webhooks_run_in_order_and_again_if_they_ask() {
    let server = Server::start(Certificate::SignedByCa).await;
    let cluster = Objects::with(vec![]);
    let once = |path| server.hook(path, json!({}));
    let again = |path| server.hook(path, json!({"reinvocationPolicy": "IfNeeded"}));
    let cases = [
        (
            json!([once("label-b"), once("label-a")]),
            "label-b label-a",
            Has("/metadata/labels/by", json!("label-a")),
        ),
        (
            json!([again("label-a"), once("allow")]),
            "label-a allow",
            Has("/metadata/annotations/defaulted", json!("yes")),
        ),
        (
            json!([again("label-a"), again("label-b")]),
            "label-a label-b label-a label-b",
            Has("/metadata/labels/by", json!("label-b")),
        ),
        (
            json!([once("sidecar"), again("allow")]),
            "sidecar allow allow",
            Has("/spec/containers/1/volumeMounts/0/readOnly", json!(true)),
        ),
    ];
    for (hooks, calls, expected) in cases {
        check(
            admit(
                &chain(MUTATING, hooks),
                &cluster,
                create(POD, json!({"spec": {"containers": [{}]}})),
            )
            .await,
            &expected,
        );
        assert_eq!(server.paths_called(), calls);
    }

    let chain = chain(MUTATING, json!([once("label-a")]));
    chain.observe(MUTATING, "a", Some(&json!({"webhooks": [once("label-b")]})));
    admit(&chain, &cluster, config_map()).await.unwrap();
    chain.observe(MUTATING, "m", None);
    admit(&chain, &cluster, config_map()).await.unwrap();
    assert_eq!(server.paths_called(), "label-b label-a label-b");
}

#[tokio::test]
async fn a_review_describes_the_request_in_the_webhooks_version() {
    let server = Server::start(Certificate::SignedByCa).await;
    let cluster = Objects::with(vec![]);
    let rules = json!([{"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["v1"], "resources": ["*"]}]);
    let hook = server.hook(
        "label-a",
        json!({"rules": rules, "admissionReviewVersions": ["v9", "v1beta1"]}),
    );
    let write = Write {
        target: "autoscaling/v2 HorizontalPodAutoscaler horizontalpodautoscalers ns",
        old: json!({}),
        new: json!({}),
    };
    let (object, _) = admit(&chain(MUTATING, json!([hook])), &cluster, write)
        .await
        .unwrap();
    assert_eq!(
        (&object["apiVersion"], &object["metadata"]["labels"]),
        (&json!("autoscaling/v2"), &json!({"by": "label-a"}))
    );

    let (_, review) = server.calls.lock().remove(0);
    let pointers = "/operation /namespace /name /userInfo/username /dryRun /options/kind /kind/version /requestKind/version /oldObject/apiVersion";
    let seen: Value = pointers
        .split(' ')
        .map(|pointer| review.pointer(pointer).cloned())
        .collect();
    assert_eq!(
        seen,
        json!([
            "UPDATE",
            "ns",
            "a",
            "alice",
            true,
            "Options",
            "v1",
            "v2",
            "autoscaling/v1"
        ])
    );
}

#[tokio::test]
async fn validating_webhooks_run_together_on_kept_connections() {
    let server = Server::start(Certificate::TheCaItself).await;
    let service = json!({"metadata": {"name": "hook"}, "spec": {"type": "ExternalName", "externalName": "127.0.0.1"}});
    let reference =
        json!({"namespace": "ns", "name": "hook", "port": server.port, "path": "/warn"});
    let by_service = server.hook(
        "warn",
        json!({"clientConfig": {"url": null, "service": reference}}),
    );
    // Neither call to `meet` is answered before the other arrives.
    let chain = chain(
        VALIDATING,
        json!([
            server.hook("meet", json!({})),
            server.hook("meet", json!({})),
            by_service
        ]),
    );
    let cluster = Objects::with(vec![("services", service)]);
    for _ in 0..3 {
        assert_eq!(
            admit(&chain, &cluster, config_map()).await.unwrap().1,
            ["advice"]
        );
    }
    assert_eq!(server.connections.load(Ordering::Relaxed), 3);
}

#[tokio::test]
async fn a_webhook_is_called_only_if_its_match_conditions_hold() {
    let server = Server::start(Certificate::SignedByCa).await;
    let cluster = Objects::with(vec![]);
    for (condition, failure_policy, code) in [
        ("request.userInfo.username == 'alice'", "Fail", Some(500)),
        ("request.userInfo.username == 'bob'", "Fail", None),
        ("object.absent == 1", "Fail", Some(403)),
        ("object.absent == 1", "Ignore", None),
    ] {
        let conditions = json!([{"expression": "true"}, {"expression": condition}]);
        let hook = server.hook(
            "crash",
            json!({"matchConditions": conditions, "failurePolicy": failure_policy}),
        );
        let result = admit(&chain(VALIDATING, json!([hook])), &cluster, config_map()).await;
        assert_eq!(result.err().map(|status| status.code), code, "{condition}");
    }
}
