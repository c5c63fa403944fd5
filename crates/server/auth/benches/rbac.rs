//! The cost of an RBAC decision as the number of bindings grows. Run it with `cargo bench -p skiff-auth`.

#![allow(clippy::print_stdout)]

use std::hint::black_box;
use std::time::Instant;

use skiff_auth::{Attributes, Authorizer, Mode, Target, User};
use skiff_meta::GroupResource;
use skiff_value::json;

const DECISIONS: u32 = 1_000_000;

fn main() {
    for bindings in [10, 10_000] {
        let authorizer = Authorizer::new(&[Mode::Node, Mode::Rbac], Default::default())
            .expect("these modes read no files");
        let role = json!({"rules": [{"verbs": ["get"], "apiGroups": [""], "resources": ["pods"]}]});
        authorizer.observe("clusterroles", "", "reader", Some(&role));
        for number in 0..bindings {
            let subjects = json!([{"kind": "User", "name": format!("user-{number}")}]);
            let binding =
                json!({"roleRef": {"kind": "ClusterRole", "name": "reader"}, "subjects": subjects});
            let (resource, namespace) = if number % 2 == 0 {
                ("clusterrolebindings", "")
            } else {
                ("rolebindings", "default")
            };
            authorizer.observe(
                resource,
                namespace,
                &format!("binding-{number}"),
                Some(&binding),
            );
        }
        let user = User {
            name: "user-7".into(),
            groups: vec!["system:authenticated".into()],
            ..User::default()
        };
        for (verb, allowed) in [("get", true), ("delete", false)] {
            let attributes = Attributes {
                user: &user,
                verb,
                target: Target::object(GroupResource("", "pods"), "default", "a"),
            };
            let start = Instant::now();
            (0..DECISIONS)
                .for_each(|_| assert_eq!(authorizer.allows(black_box(&attributes)), allowed));
            println!(
                "{bindings:>6} bindings, allowed {allowed:<5}: {:?} a decision",
                start.elapsed() / DECISIONS
            );
        }
    }
}
