//! PodSecurity.

use skiff_admission::{Chain, Config};
use skiff_value::{Value, json};

use crate::{Objects, POD, Write, admit, create};

fn namespace(labels: &str) -> Value {
    let labels = labels
        .split_whitespace()
        .filter_map(|label| label.split_once('='));
    let labels =
        labels.map(|(key, value)| (format!("pod-security.kubernetes.io/{key}"), json!(value)));
    json!({"metadata": {"name": "ns", "labels": labels.collect::<Value>()}})
}

/// `expected` is a part of `CODE MESSAGE` or of `warns WARNINGS`, or empty for a silent pass.
async fn check(labels: &str, write: Write, expected: &str) {
    let existing = |name| {
        (
            "pods",
            json!({"metadata": {"name": name}, "spec": {"hostPID": true}}),
        )
    };
    let cluster = Objects::with(vec![
        ("namespaces", namespace(labels)),
        existing("b"),
        existing("a"),
    ]);
    let outcome = match admit(
        &Chain::new(&Config::default(), Default::default()).unwrap(),
        &cluster,
        write,
    )
    .await
    {
        Ok((_, warnings)) => warnings
            .iter()
            .map(|warning| format!("warns {warning}"))
            .collect(),
        Err(status) => format!("{} {}", status.code, status.message),
    };
    assert!(
        outcome.contains(expected) && outcome.is_empty() == expected.is_empty(),
        "{labels}: {outcome:?}"
    );
}

/// A pod that is restricted but for these changes to its spec and to its container's security context.
fn pod(changes: &Value, context: &Value) -> Value {
    let mut spec = json!({
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{"name": "app", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}],
    });
    skiff_merge::merge_patch(&mut spec["containers"][0]["securityContext"], context);
    skiff_merge::merge_patch(&mut spec, changes);
    json!({"spec": spec})
}

#[tokio::test]
async fn each_check_holds_from_its_level_and_version_on() {
    let none = || json!({});
    let sysctl = json!({"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_rmem"}]}});
    let probing =
        json!({"containers": [{"name": "a", "livenessProbe": {"tcpSocket": {"host": "h"}}}]});
    let ports =
        json!({"initContainers": [{"name": "i", "ports": [{"hostPort": 80}, {"hostPort": 81}]}]});
    let volume = |source: &str| json!({"volumes": [{"name": "v", source: {}}]});
    let windows = json!({"os": {"name": "windows"}});
    let cases = [
        ("restricted:latest", none(), none(), ""),
        ("privileged:latest", json!({"hostPID": true}), none(), ""),
        (
            "baseline:v1.0",
            json!({"hostPID": true}),
            none(),
            r#""baseline:v1.0": host namespaces (hostPID=true)"#,
        ),
        (
            "baseline:latest",
            none(),
            json!({"privileged": true}),
            r#"privileged (container "app" must not set"#,
        ),
        (
            "baseline:latest",
            none(),
            json!({"capabilities": {"add": ["CHOWN"]}}),
            "",
        ),
        (
            "baseline:latest",
            none(),
            json!({"capabilities": {"add": ["BPF"]}}),
            "non-default capabilities",
        ),
        (
            "restricted:v1.21",
            none(),
            json!({"capabilities": {"add": ["CHOWN"]}}),
            "",
        ),
        (
            "restricted:v1.22",
            none(),
            json!({"capabilities": {"add": ["CHOWN"]}}),
            "unrestricted capabilities",
        ),
        (
            "baseline:latest",
            ports,
            none(),
            r#"hostPort (container "i" uses hostPorts 80, 81)"#,
        ),
        (
            "baseline:latest",
            volume("hostPath"),
            none(),
            r#"hostPath volumes (volume "v")"#,
        ),
        (
            "restricted:latest",
            volume("hostPath"),
            none(),
            r#"latest": restricted volume types (volume "v" uses"#,
        ),
        ("restricted:latest", volume("emptyDir"), none(), ""),
        (
            "baseline:v1.31",
            sysctl.clone(),
            none(),
            "forbidden sysctls (net.ipv4.tcp_rmem)",
        ),
        ("baseline:v1.32", sysctl, none(), ""),
        ("baseline:v1.33", probing.clone(), none(), ""),
        ("baseline:v1.99", probing, none(), "probe or lifecycle host"),
        (
            "baseline:latest",
            none(),
            json!({"procMount": "Unmasked"}),
            "procMount (",
        ),
        (
            "baseline:latest",
            none(),
            json!({"appArmorProfile": {"type": "Unconfined"}}),
            "forbidden AppArmor profile (",
        ),
        (
            "baseline:latest",
            none(),
            json!({"seLinuxOptions": {"type": "t", "user": "u"}}),
            r#""t"; user may not"#,
        ),
        (
            "baseline:latest",
            none(),
            json!({"windowsOptions": {"hostProcess": true}}),
            "hostProcess (",
        ),
        (
            "baseline:v1.18",
            none(),
            json!({"seccompProfile": {"type": "Unconfined"}}),
            "",
        ),
        (
            "baseline:v1.19",
            none(),
            json!({"seccompProfile": {"type": "Unconfined"}}),
            "seccompProfile (",
        ),
        (
            "restricted:latest",
            json!({"securityContext": null}),
            none(),
            r#"=true), seccompProfile (pod or container"#,
        ),
        (
            "restricted:latest",
            none(),
            json!({"runAsNonRoot": false}),
            "runAsNonRoot != true",
        ),
        (
            "restricted:v1.23",
            none(),
            json!({"runAsUser": 0}),
            "runAsUser=0",
        ),
        (
            "restricted:v1.24",
            windows.clone(),
            Value::Null,
            "allowPrivilegeEscalation != false",
        ),
        ("restricted:v1.25", windows, Value::Null, ""),
    ];
    for (standard, changes, context, expected) in cases {
        let labels = format!("enforce={}", standard.replace(':', " enforce-version="));
        check(&labels, create(POD, pod(&changes, &context)), expected).await;
    }
}

#[tokio::test]
async fn modes_updates_templates_and_labels() {
    let bad = pod(&json!({"hostPID": true}), &json!({}));
    let update = |target, changes| Write {
        target,
        old: bad.clone(),
        new: pod(&changes, &json!({})),
    };
    let debugged = json!({"hostPID": true, "ephemeralContainers": [{"name": "debug"}]});
    let job = create("batch/v1 Job jobs ns", json!({"spec": {"template": bad}}));
    let relabel = |old, new| Write {
        target: "v1 Namespace namespaces ns",
        old: namespace(old),
        new: namespace(new),
    };
    for (labels, write, expected) in [
        ("", create(POD, bad.clone()), ""),
        ("audit=baseline", create(POD, bad.clone()), ""),
        (
            "warn=baseline",
            create(POD, bad.clone()),
            r#"warns would violate PodSecurity "baseline:latest""#,
        ),
        (
            "enforce=typo",
            create(POD, bad.clone()),
            r#"forbidden: violates PodSecurity "restricted:latest""#,
        ),
        ("enforce=baseline", job.clone(), "warns would violate"),
        ("enforce=baseline warn=privileged", job, ""),
        (
            "enforce=baseline",
            update(POD, json!({"hostPID": true, "activeDeadlineSeconds": 5})),
            "",
        ),
        (
            "enforce=baseline",
            update("v1 Pod pods/ephemeralcontainers ns", debugged),
            "403",
        ),
        (
            "",
            relabel("", "enforce=baseline"),
            "warns a (and 1 other pod): host namespaces",
        ),
        ("", relabel("enforce=restricted", "enforce=baseline"), ""),
        ("", relabel("", "warn-version=v1.01"), "422"),
        ("", relabel("audit=typo", "audit=typo warn=baseline"), ""),
    ] {
        check(labels, write, expected).await;
    }
}
