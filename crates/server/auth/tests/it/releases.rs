//! What differs between releases and gates: default roles, impersonation and the Node authorizer.

use std::sync::Arc;

use skiff_auth::{
    Attributes, Authenticator, AuthenticatorConfig, Authorizer, FrontProxyConfig, Mode,
    NodeObjects, Selectors, Target, User, bootstrap_policy,
};
use skiff_meta::GroupResource;
use skiff_release::Version::{V1_34, V1_35, V1_36, V1_37};
use skiff_release::{Gate, Release};
use skiff_value::{Value, json};

use crate::rbac::{granting_in, rule};

#[test]
fn default_roles_follow_the_release_and_its_gates() {
    let of = Release::of;
    let cases = [
        (of(V1_34), "system:node", "clustertrustbundles", false),
        (
            of(V1_34).with(Gate::ClusterTrustBundle, true),
            "system:node",
            "clustertrustbundles",
            true,
        ),
        (of(V1_37), "system:node", "clustertrustbundles", true),
        (
            of(V1_36),
            "system:cluster-trust-bundle-discovery",
            "roleRef",
            false,
        ),
        (
            of(V1_37),
            "system:cluster-trust-bundle-discovery",
            "roleRef",
            true,
        ),
        (of(V1_35), "system:monitoring", "/flagz", false),
        (
            of(V1_35).with(Gate::ComponentFlagz, true),
            "system:monitoring",
            r#"["/flagz"]"#,
            true,
        ),
        (
            of(V1_36),
            "system:monitoring",
            r#"["/flagz","/healthz","#,
            true,
        ),
        (
            of(V1_35),
            "system:kube-scheduler",
            "resourceclaims/binding",
            false,
        ),
        (
            of(V1_36),
            "system:kube-scheduler",
            "resourceclaims/binding",
            true,
        ),
    ];

    for (release, name, text, is_there) in cases {
        let policy = bootstrap_policy(release);
        let mut named = policy
            .iter()
            .filter(|object| object["metadata"]["name"] == name);
        assert_eq!(
            named.any(|object| object.to_string().contains(text)),
            is_there,
            "{release} {name} {text}"
        );
    }
}

/// The groups that `caller` gets for this verb on pods, or the refusal.
fn impersonate(authorizer: &Authorizer, caller: &User, headers: &str, verb: &str) -> String {
    let headers = headers.split(' ').map(|pair| {
        let (name, value) = pair.split_once('=').unwrap();
        (
            format!("impersonate-{name}")
                .parse::<http::HeaderName>()
                .unwrap(),
            value.parse().unwrap(),
        )
    });
    let request = Attributes {
        user: caller,
        verb,
        target: Target::object(GroupResource("", "pods"), "", ""),
    };

    match authorizer.impersonate(caller, &headers.collect(), || {
        (request, Selectors::default())
    }) {
        Ok(allowed) => allowed.unwrap().user.groups.join(","),
        Err(status) => format!("{} {}", status.code, status.message),
    }
}

#[test]
fn constrained_impersonation_needs_both_the_identity_and_the_request() {
    let group = "authentication.k8s.io";
    let rules = json!([
        rule("impersonate:user-info", group, "users", &["dana"]),
        rule("impersonate:user-info", group, "groups", &[]),
        rule("impersonate-on:user-info:list", "", "pods", &[]),
        rule("impersonate:arbitrary-node", group, "nodes", &["one"]),
        rule("impersonate-on:arbitrary-node:list", "", "pods", &[]),
        rule("impersonate", "", "users", &["old"]),
    ]);
    let alice = User {
        name: "alice".into(),
        ..User::default()
    };

    let cases = [
        (
            V1_36,
            "user=dana group=qa",
            "list",
            "qa,system:authenticated",
        ),
        (
            V1_36,
            "user=dana",
            "delete",
            r#"cannot impersonate-on:user-info:delete resource "pods""#,
        ),
        (
            V1_36,
            "user=root",
            "list",
            r#"cannot impersonate:user-info resource "users" in API group "authentication.k8s.io""#,
        ),
        (
            V1_36,
            "user=dana group=system:masters",
            "list",
            "the system:masters group is not allowed",
        ),
        (
            V1_36,
            "user=dana extra-plain=1",
            "list",
            "an invalid key in extra",
        ),
        (
            V1_36,
            "user=system:node:one",
            "list",
            "system:nodes,system:authenticated",
        ),
        (
            V1_36,
            "user=system:node:two",
            "list",
            "cannot impersonate:arbitrary-node",
        ),
        (
            V1_36,
            "user=system:node:one group=qa",
            "list",
            "cannot impersonate resource",
        ),
        (V1_36, "user=old", "delete", "system:authenticated"),
        (V1_35, "user=dana", "list", "cannot impersonate resource"),
        (V1_35, "group=qa", "list", "400 "),
    ];
    for (version, headers, verb, expected) in cases {
        let authorizer = granting_in(Release::of(version), "", rules.clone());
        let outcome = impersonate(&authorizer, &alice, headers, verb);
        assert!(outcome.contains(expected), "{version} {headers}: {outcome}");
    }
}

#[test]
fn a_pod_may_impersonate_only_its_own_node() {
    let rules = json!([
        rule(
            "impersonate:associated-node",
            "authentication.k8s.io",
            "nodes",
            &[]
        ),
        rule("impersonate-on:associated-node:list", "", "pods", &[]),
    ]);
    let authorizer = granting_in(Release::of(V1_37), "", rules);
    let binding = json!({"roleRef": {"kind": "ClusterRole", "name": "r"}, "subjects": [{"kind": "Group", "name": "system:serviceaccounts"}]});
    authorizer.observe("clusterrolebindings", "", "agents", Some(&binding));

    let mut agent = User::service_account("ns", "agent");
    agent.extra.insert(
        "authentication.kubernetes.io/node-name".into(),
        vec!["one".into()],
    );
    assert_eq!(
        impersonate(&authorizer, &agent, "user=system:node:one", "list"),
        "system:nodes,system:authenticated"
    );
    assert!(impersonate(&authorizer, &agent, "user=system:node:two", "list").starts_with("403"));
}

/// Every object is bound to the node that it is named after.
struct NamedAfterNodes;

impl NodeObjects for NamedAfterNodes {
    fn pods_on(&self, _: &str) -> Vec<Arc<Value>> {
        vec![Arc::new(
            json!({"status": {"extendedResourceClaimStatus": {"resourceClaimName": "gpu"}}}),
        )]
    }

    fn get(&self, _: &str, _: &str, _: &str, name: &str) -> Option<Arc<Value>> {
        Some(Arc::new(json!({"spec": {"nodeName": name}})))
    }
}

#[test]
fn a_node_reaches_what_its_release_has() {
    let requests = GroupResource("certificates.k8s.io", "podcertificaterequests");
    let bundles = GroupResource("certificates.k8s.io", "clustertrustbundles");
    let claims = GroupResource("resource.k8s.io", "resourceclaims");
    let node = User {
        name: "system:node:one".into(),
        groups: vec!["system:nodes".into()],
        ..User::default()
    };
    let objects = Arc::new(NamedAfterNodes);

    let cases = [
        (V1_36, "create", requests, "", false),
        (V1_37, "create", requests, "", true),
        (V1_37, "get", requests, "one", true),
        (V1_37, "get", requests, "two", false),
        (V1_37, "list", requests, "", false),
        (V1_36, "list", bundles, "", false),
        (V1_37, "list", bundles, "", true),
        (V1_37, "get", claims, "gpu", true),
        (V1_37, "get", claims, "other", false),
    ];
    for (version, verb, resource, name, is_allowed) in cases {
        let authorizer = Authorizer::new(&[Mode::Node], Release::of(version)).unwrap();
        authorizer.set_node_objects(Arc::<NamedAfterNodes>::downgrade(&objects));

        let attributes = Attributes {
            user: &node,
            verb,
            target: Target::object(resource, "", name),
        };
        assert_eq!(
            authorizer.allows(&attributes),
            is_allowed,
            "{version} {verb} {} {name}",
            resource.1
        );
    }
}

#[test]
fn uid_headers_need_their_gate() {
    for is_on in [true, false] {
        let front_proxy = FrontProxyConfig {
            ca_pem: crate::fixture("rsa-ca"),
            uid_headers: vec!["X-Remote-Uid".into()],
            ..FrontProxyConfig::default()
        };
        let config = AuthenticatorConfig {
            front_proxy: Some(front_proxy),
            release: Release::default().with(Gate::RemoteRequestHeaderUID, is_on),
            ..AuthenticatorConfig::default()
        };
        assert_eq!(Authenticator::new(config).is_ok(), is_on);
    }
}

#[test]
fn reasons_name_their_authorizer_from_1_37() {
    let spec = json!({"user": "alice", "nonResourceAttributes": {"verb": "get", "path": "/"}});
    for (version, reason) in [
        (V1_36, "Everything is forbidden."),
        (V1_37, "alwaysdeny: Everything is forbidden."),
    ] {
        let authorizer = Authorizer::new(&[Mode::AlwaysDeny], Release::of(version)).unwrap();
        assert_eq!(authorizer.review_access(&spec, None)["reason"], reason);
    }
}
