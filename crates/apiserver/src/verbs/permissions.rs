//! Changes to a status that need a permission beyond that for the status itself.
//!
//! Kubernetes refuses them as invalid fields, not with a 403.

use std::collections::BTreeSet;

use skiff_admission::may_use_signer;
use skiff_auth::json::{items, text};
use skiff_auth::{Attributes, Target, User};
use skiff_meta::{FieldError, GroupResource, Problem, Status};
use skiff_release::{Gate, Release};
use skiff_value::Value;

use super::RequestScope;

const CLAIMS: GroupResource = GroupResource("resource.k8s.io", "resourceclaims");
const POD_CERTIFICATES: GroupResource =
    GroupResource("certificates.k8s.io", "podcertificaterequests");
const NODE_NAME: &str = "authentication.kubernetes.io/node-name";

pub(super) fn check(scope: &RequestScope, new: &Value, old: &Value) -> Result<(), Status> {
    let (Some(user), Some(_)) = (scope.user, scope.subresource) else {
        return Ok(());
    };

    let write = StatusWrite {
        scope,
        user,
        verb: if scope.options.is_patch {
            "patch"
        } else {
            "update"
        },
        new: &new["status"],
        old: &old["status"],
    };
    let errors = match scope.served.qualified() {
        CLAIMS => write.check_claim(scope.cache().registry.release),
        POD_CERTIFICATES => write.check_signer(text(&old["spec"]["signerName"])),
        _ => return Ok(()),
    };

    if errors.is_empty() {
        return Ok(());
    }
    Err(Status::invalid(
        scope.served.kind.qualified(),
        scope.name,
        &errors,
    ))
}

struct StatusWrite<'a> {
    scope: &'a RequestScope<'a>,
    user: &'a User,
    verb: &'a str,
    new: &'a Value,
    old: &'a Value,
}

impl StatusWrite<'_> {
    fn may(&self, verb: &str, target: Target) -> bool {
        self.scope.rest.authorizer.allows(&Attributes {
            user: self.user,
            verb,
            target,
        })
    }

    fn check_signer(&self, signer: &str) -> Vec<FieldError> {
        if self.new == self.old || may_use_signer(self.scope.rest, self.user, "sign", signer) {
            return Vec::new();
        }

        let user = &self.user.name;
        let why = format!("User {user:?} is not permitted to \"sign\" for signer {signer:?}");
        vec![FieldError::new("spec.signerName", Problem::Forbidden, why)]
    }

    /// Only a scheduler may allocate, and a driver may report only on its own devices.
    fn check_claim(&self, release: Release) -> Vec<FieldError> {
        let mut errors = Vec::new();
        if !release.on(Gate::DRAResourceClaimGranularStatusAuthorization) {
            return errors;
        }

        let mut refuse = |path: &str, changed: &str, subresource: &str, verbs: &str| {
            let first = verbs.trim_matches(['[', ']']).split(' ').next();
            let why = format!(
                "changing {changed} requires resource=\"resourceclaims/{subresource}\", verb=\"{verbs}\" permission: \
                 {CLAIMS} is forbidden: User {:?} cannot {} that resource",
                self.user.name,
                first.unwrap_or_default()
            );
            errors.push(FieldError::new(path, Problem::Forbidden, why));
        };

        let binds = ["allocation", "reservedFor"]
            .iter()
            .any(|it| self.new[it] != self.old[it]);
        if binds && !self.may(self.verb, self.claims("binding", "", "")) {
            let changed = "status.allocation or status.reservedFor";
            refuse("status.allocation", changed, "binding", self.verb);
        }

        // The reports go with the allocation, whoever made them.
        if self.new["allocation"].is_null() || !release.on(Gate::DRAResourceClaimDeviceStatus) {
            return errors;
        }

        let verbs = self.driver_verbs();
        for driver in self.changed_drivers() {
            let target = self.claims("driver", self.scope.namespace, driver);
            if !verbs.iter().any(|verb| self.may(verb, target)) {
                let verbs = format!("[{}]", verbs.join(" "));
                refuse("status.devices", "status.devices", "driver", &verbs);
            }
        }
        errors
    }

    fn claims<'t>(&'t self, subresource: &'t str, namespace: &'t str, name: &'t str) -> Target<'t> {
        Target::Resource {
            group: CLAIMS.0,
            version: &self.scope.served.kind.version,
            resource: CLAIMS.1,
            subresource,
            namespace,
            name,
        }
    }

    fn changed_drivers(&self) -> BTreeSet<&str> {
        let new = items(&self.new["devices"]);
        let old = items(&self.old["devices"]);

        let added = new.iter().filter(|device| !old.contains(device));
        let removed = old.iter().filter(|device| !new.contains(device));
        added.chain(removed).map(|it| text(&it["driver"])).collect()
    }

    /// Any of them will do. A service account whose token is bound to the claim's node needs less.
    fn driver_verbs(&self) -> Vec<String> {
        let is_account = self.user.name.starts_with("system:serviceaccount:");
        let own_node = self.user.extra.get(NODE_NAME).filter(|_| is_account);
        let is_associated = match (
            own_node.map(Vec::as_slice),
            only_node(&self.new["allocation"]),
        ) {
            (Some([own]), Some(allocated)) => own == allocated,
            _ => false,
        };

        let associated = is_associated.then_some("associated-node");
        let scopes = associated.into_iter().chain(["arbitrary-node"]);
        scopes
            .map(|scope| format!("{scope}:{}", self.verb))
            .collect()
    }
}

/// The node that an allocation selects by name, if it selects in no other way.
fn only_node(allocation: &Value) -> Option<&str> {
    let [term] = items(&allocation["nodeSelector"]["nodeSelectorTerms"]) else {
        return None;
    };
    let ([field], []) = (
        items(&term["matchFields"]),
        items(&term["matchExpressions"]),
    ) else {
        return None;
    };

    match items(&field["values"]) {
        [name] if field["key"] == "metadata.name" && field["operator"] == "In" => name.as_str(),
        _ => None,
    }
}
