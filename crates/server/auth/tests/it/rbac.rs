//! RBAC decisions, escalation checks, impersonation and the default policy.

use skiff_auth::{Attributes, Authorizer, Mode, Target, User, bootstrap_policy};
use skiff_release::{Release, Version};
use skiff_value::{Value, json};

/// The name, then the groups.
fn user(words: &str) -> User {
    let mut words = words.split(' ').map(str::to_owned);
    User {
        name: words.next().unwrap(),
        groups: words.collect(),
        ..User::default()
    }
}

/// `VERB /PATH` or `VERB GROUP:RESOURCE[/SUBRESOURCE] [NAMESPACE [NAME]]`.
fn ask(authorizer: &Authorizer, who: &str, question: &str) -> Result<(), String> {
    let mut words = question.split(' ');
    let [verb, what, namespace, name] = std::array::from_fn(|_| words.next().unwrap_or_default());
    let target = what
        .split_once(':')
        .map_or(Target::Path(what), |(group, resource)| {
            let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            Target::Resource {
                group,
                version: "v1",
                resource,
                subresource,
                namespace,
                name,
            }
        });
    authorizer
        .authorize(&Attributes {
            user: &user(who),
            verb,
            target,
        })
        .map_err(|status| status.message)
}

pub(crate) fn rule(verb: &str, group: &str, resource: &str, names: &[&str]) -> Value {
    json!({"verbs": [verb], "apiGroups": [group], "resources": [resource], "resourceNames": names})
}

fn binding(role: &str, kind: &str, subject: &str) -> Value {
    json!({"metadata": {"name": "b"}, "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": kind, "name": subject}]})
}

/// The default policy, and these rules for alice in `namespace`, or everywhere if that is empty.
fn granting(namespace: &str, rules: Value) -> Authorizer {
    granting_in(Release::of(Version::V1_34), namespace, rules)
}

pub(crate) fn granting_in(release: Release, namespace: &str, rules: Value) -> Authorizer {
    let authorizer = Authorizer::new(&[Mode::Rbac], release).unwrap();
    for object in bootstrap_policy(release) {
        let resource = format!("{}s", object["kind"].as_str().unwrap().to_lowercase());
        let text = |key| object["metadata"][key].as_str().unwrap_or_default();
        authorizer.observe(&resource, text("namespace"), text("name"), Some(&object));
    }
    authorizer.observe("clusterroles", "", "r", Some(&json!({"rules": rules})));
    let bindings = if namespace.is_empty() {
        "clusterrolebindings"
    } else {
        "rolebindings"
    };
    authorizer.observe(
        bindings,
        namespace,
        "b",
        Some(&binding("r", "User", "alice")),
    );
    authorizer
}

#[test]
fn rules_grant_what_they_name_and_no_more() {
    let paths = json!({"verbs": ["get"], "nonResourceURLs": ["/livez/*"]});
    let cases = [
        (
            "ns",
            rule("get", "", "pods", &[]),
            "get :pods ns a",
            &[
                "list :pods ns",
                "get :pods other a",
                "get :pods/log ns a",
                "get apps:pods ns a",
            ][..],
        ),
        (
            "ns",
            rule("*", "*", "*", &[]),
            "get apps:deployments/scale ns a",
            &["list :pods", "get /metrics"],
        ),
        (
            "",
            rule("get", "*", "*/scale", &[]),
            "get apps:deployments/scale ns a",
            &["get apps:deployments ns a"],
        ),
        (
            "",
            rule("get", "", "pods/*", &[]),
            "get :pods/* ns a",
            &["get :pods/log ns a"],
        ),
        (
            "",
            rule("*", "", "secrets", &["a"]),
            "get :secrets ns a",
            &["get :secrets ns b", "list :secrets ns"],
        ),
        (
            "",
            paths,
            "get /livez/ping",
            &["get /livez", "post /livez/ping"],
        ),
    ];
    for (namespace, rule, allowed, refused) in cases {
        let authorizer = granting(namespace, json!([rule]));
        assert_eq!(ask(&authorizer, "alice", allowed), Ok(()));
        assert!(
            ask(&authorizer, "bob alice", allowed).is_err(),
            "a group is not the user of the same name"
        );
        refused.iter().for_each(|question| {
            assert!(ask(&authorizer, "alice", question).is_err(), "{question}")
        });
    }
}

#[test]
fn a_revocation_holds_for_the_next_decision() {
    let authorizer = granting("ns", json!([rule("list", "", "pods", &[])]));
    let account = "system:serviceaccount:ns:ci";
    authorizer.observe(
        "rolebindings",
        "ns",
        "twin",
        Some(&binding("r", "User", "alice")),
    );
    authorizer.observe(
        "rolebindings",
        "ns",
        "b",
        Some(&binding("r", "ServiceAccount", "ci")),
    );
    assert_eq!(
        (
            ask(&authorizer, "alice", "list :pods ns"),
            ask(&authorizer, account, "list :pods ns")
        ),
        (Ok(()), Ok(()))
    );
    authorizer.observe("rolebindings", "ns", "twin", None);
    assert_eq!(
        ask(&authorizer, "alice", "list :pods ns").unwrap_err(),
        r#"pods is forbidden: User "alice" cannot list resource "pods" in API group "" in the namespace "ns""#
    );
    authorizer.observe("clusterroles", "", "r", None);
    let refusal = ask(&authorizer, account, "list :pods ns").unwrap_err();
    assert!(
        refusal.ends_with(r#"RBAC: clusterrole.rbac.authorization.k8s.io "r" not found"#),
        "{refusal}"
    );
}

#[test]
fn the_default_policy_opens_only_what_kubernetes_opens() {
    let authorizer = granting("ns", json!([]));
    for role in ["view", "edit", "admin"] {
        authorizer.observe(
            "rolebindings",
            "ns",
            role,
            Some(&binding(role, "User", role)),
        );
    }
    let cases = [
        (
            "anonymous system:unauthenticated",
            "get /healthz",
            "get /apis",
        ),
        (
            "carol system:authenticated",
            "get /apis/apps/v1",
            "list :namespaces",
        ),
        ("view", "list :pods ns", "list :secrets ns"),
        (
            "edit",
            "list :pods ns",
            "create rbac.authorization.k8s.io:roles ns",
        ),
        ("admin", "list :pods ns", "create :resourcequotas ns"),
        (
            "system:kube-scheduler",
            "create :pods/binding ns a",
            "get :secrets ns a",
        ),
        (
            "skiff:kubelet",
            "patch :pods/status ns a",
            "create :pods ns",
        ),
        ("skiff:kubelet", "watch :secrets/keys", "watch :secrets"),
        (
            "skiff:kubelet",
            "get :secrets/keys ns a",
            "get :secrets ns a",
        ),
        (
            "skiff:kubelet",
            "get :configmaps ns a",
            "create :serviceaccounts/token ns a",
        ),
    ];
    for (who, allowed, refused) in cases {
        assert_eq!(ask(&authorizer, who, allowed), Ok(()));
        assert!(ask(&authorizer, who, refused).is_err(), "{who}: {refused}");
    }
    let closed = Authorizer::new(&[Mode::AlwaysDeny], Release::of(Version::V1_34)).unwrap();
    assert!(
        ask(&closed, "root system:masters", "get /").is_ok()
            && ask(&closed, "alice", "get /").is_err()
    );
}

#[test]
fn nobody_grants_what_they_do_not_hold() {
    let rbac = "rbac.authorization.k8s.io";
    let role = |rule: Value| json!({"metadata": {"name": "new"}, "rules": [rule]});
    let get = |resource, names| rule("get", "", resource, names);
    let both = json!({"verbs": ["get"], "apiGroups": [""], "resources": ["pods", "secrets"]});
    let many: Vec<_> = (0..400).map(|index| index.to_string()).collect();
    let vast = json!({"verbs": ["get", "list"], "apiGroups": many, "resources": many});
    let cases = [
        (
            json!([get("pods", &[]), get("secrets", &[])]),
            "roles",
            role(both.clone()),
            Ok(()),
        ),
        (
            json!([get("pods", &[])]),
            "roles",
            role(both.clone()),
            Err(403),
        ),
        (
            json!([get("pods", &[])]),
            "roles",
            role(get("*", &[])),
            Err(403),
        ),
        (
            json!([get("pods", &["a"])]),
            "roles",
            role(get("pods", &[])),
            Err(403),
        ),
        (
            json!([get("*/log", &[])]),
            "roles",
            role(get("pods/log", &["a"])),
            Ok(()),
        ),
        (
            json!([rule("escalate", rbac, "roles", &[])]),
            "roles",
            role(both),
            Ok(()),
        ),
        (
            json!([rule("*", "*", "*", &[])]),
            "roles",
            role(vast.clone()),
            Ok(()),
        ),
        (
            json!([rule("get", "*", "*", &[]), rule("list", "*", "*", &[])]),
            "roles",
            role(vast),
            Err(403),
        ),
        (
            json!([]),
            "clusterroles",
            json!({"aggregationRule": {"clusterRoleSelectors": [{}]}}),
            Err(403),
        ),
        (
            json!([get("pods", &[])]),
            "rolebindings",
            binding("r", "User", "bob"),
            Ok(()),
        ),
        (
            json!([get("pods", &[])]),
            "clusterrolebindings",
            binding("r", "User", "bob"),
            Err(403),
        ),
        (
            json!([rule("bind", rbac, "clusterroles", &["view"])]),
            "rolebindings",
            binding("view", "User", "bob"),
            Ok(()),
        ),
        (
            json!([rule("bind", rbac, "clusterroles", &["view"])]),
            "rolebindings",
            binding("edit", "User", "bob"),
            Err(403),
        ),
        (
            json!([]),
            "rolebindings",
            binding("absent", "User", "bob"),
            Err(404),
        ),
    ];
    for (index, (held, resource, object, expected)) in cases.into_iter().enumerate() {
        let authorizer = granting("ns", held);
        let alice = user("alice");
        let namespace = if resource.starts_with("cluster") {
            ""
        } else {
            "ns"
        };
        let resource = skiff_meta::GroupResource(rbac, resource);
        let verdict = authorizer.check_escalation(&alice, resource, namespace, &object, None);
        assert_eq!(
            verdict.map_err(|status| status.code),
            expected,
            "case {index}"
        );
        assert_eq!(
            authorizer.check_escalation(&alice, resource, namespace, &object, Some(&object)),
            Ok(())
        );
    }
}

#[test]
fn each_part_of_an_impersonated_identity_needs_permission() {
    let may = |group, resource, name| rule("impersonate", group, resource, &[name]);
    let extra = may("authentication.k8s.io", "userextras/a/b", "1");
    let authorizer = granting(
        "",
        json!([
            may("", "users", "dana"),
            may("", "groups", "qa"),
            may("", "serviceaccounts", "ci"),
            extra
        ]),
    );
    let cases = [
        ("", Ok("alice ")),
        ("user=dana", Ok("dana system:authenticated")),
        (
            "user=dana group=qa extra-a%2fb=1",
            Ok("dana qa,system:authenticated"),
        ),
        (
            "user=system:serviceaccount:ns:ci",
            Ok(
                "system:serviceaccount:ns:ci system:serviceaccounts,system:serviceaccounts:ns,system:authenticated",
            ),
        ),
        ("user=root", Err(403)),
        ("user=dana group=qa group=system:masters", Err(403)),
        ("user=dana uid=1", Err(403)),
        ("user=dana extra-c=1", Err(403)),
        ("group=qa", Err(500)),
    ];
    for (pairs, expected) in cases {
        let mut headers = http::HeaderMap::new();
        for (name, value) in pairs.split(' ').filter_map(|pair| pair.split_once('=')) {
            headers.append(
                http::HeaderName::try_from(format!("impersonate-{name}")).unwrap(),
                value.parse().unwrap(),
            );
        }
        let result = authorizer
            .impersonate(&user("alice"), &headers, || unreachable!())
            .map(|allowed| allowed.map_or_else(|| user("alice"), |it| it.user))
            .map_err(|status| status.code);
        assert_eq!(
            result.map(|user| format!("{} {}", user.name, user.groups.join(","))),
            expected.map(str::to_owned)
        );
    }
}

#[test]
fn reviews_tell_what_is_granted_and_by_whom() {
    let authorizer = granting("ns", json!([rule("get", "", "pods", &["a"])]));
    let spec = json!({"user": "alice", "resourceAttributes": {"namespace": "ns", "verb": "get", "resource": "pods", "name": "a"}});
    let reason = r#"RBAC: allowed by RoleBinding "b/ns" of ClusterRole "r" to User "alice""#;
    assert_eq!(
        authorizer.review_access(&spec, None),
        json!({"allowed": true, "reason": reason})
    );
    assert_eq!(
        authorizer.review_access(&spec, Some(&user("bob"))),
        json!({"allowed": false})
    );
    assert_eq!(
        authorizer.review_rules(&user("alice"), "ns")["resourceRules"],
        json!([rule("get", "", "pods", &["a"])])
    );
    assert_eq!(
        authorizer.review_rules(&user("alice"), "other")["resourceRules"],
        json!([])
    );
}
