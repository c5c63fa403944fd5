//! Limits a kubelet's writes to its own node and to what runs on it.

mod node;
mod pod_certificate;
mod pods;
mod token;

use std::sync::Arc;

use skiff_meta::{GroupResource, Status};
use skiff_schema::Cursor;
use skiff_value::Value;

use super::certificate_subject::read_subject;
use super::{AdmissionResult, Plugin};
use crate::types::SIGNING_REQUEST;
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    by_default: false,
    mutate: Some(check),
    ..Plugin::new("NodeRestriction", &[])
};

const LEASE_NAMESPACE: &str = "kube-node-lease";
const KUBELET_SIGNERS: [&str; 2] = [
    "kubernetes.io/kubelet-serving",
    "kubernetes.io/kube-apiserver-client-kubelet",
];

/// A kubelet's write.
struct NodeWrite<'a> {
    node: &'a str,
    request: &'a Request<'a>,
    /// Null for a delete.
    object: &'a Value,
}

/// It changes nothing, but runs among the mutators to see the object as the kubelet sent it.
fn check(request: &Request, object: &mut Value, _: &Config) -> AdmissionResult {
    let Some(node) = request.user.node_name() else {
        return Ok(());
    };

    let write = NodeWrite {
        node,
        request,
        object,
    };
    write.require(
        !node.is_empty(),
        format_args!("could not determine node from user {:?}", request.user.name),
    )?;

    match (request.names.group, request.names.resource) {
        ("", "nodes") => node::check(&write),
        ("", "pods") => pods::check(&write),
        ("", "persistentvolumeclaims") => write.claim_status(),
        ("", "serviceaccounts") if request.is(Operation::Create, "token") => token::check(&write),
        ("coordination.k8s.io", "leases") => {
            let why = format!("can only access leases in the {LEASE_NAMESPACE:?} system namespace");
            write.require(request.namespace == LEASE_NAMESPACE, why)?;
            write.require_own_name("node lease")
        }
        ("storage.k8s.io", "csinodes") => write.require_own_name("CSINode"),
        ("resource.k8s.io", "resourceslices") => write.resource_slice(),
        ("certificates.k8s.io", "certificatesigningrequests") => write.signing_request(),
        ("certificates.k8s.io", "podcertificaterequests") => pod_certificate::check(&write),
        _ => Ok(()),
    }
}

impl NodeWrite<'_> {
    fn require(&self, holds: bool, otherwise: impl std::fmt::Display) -> AdmissionResult {
        if holds {
            Ok(())
        } else {
            Err(self.request.forbidden(self.object, otherwise))
        }
    }

    /// The same, where the refusal is a sentence about the node.
    fn require_of_node(&self, holds: bool, otherwise: impl std::fmt::Display) -> AdmissionResult {
        self.require(holds, format_args!("node {:?} {otherwise}", self.node))
    }

    fn find(&self, resource: &str, namespace: &str, name: &str) -> Result<Arc<Value>, Status> {
        let found = self
            .request
            .cluster
            .try_get("", resource, namespace, name)?;
        found.ok_or_else(|| Status::not_found(GroupResource("", resource), name))
    }

    /// Whether an update of an object of this type leaves a field as it was.
    fn keeps(&self, type_name: &str, path: &'static str) -> bool {
        let field = |object| Cursor::of(object, type_name).at(path).value();
        field(self.object) == field(self.request.old())
    }

    fn require_own_name(&self, what: &str) -> AdmissionResult {
        let why = format!("can only access {what} with the same name as the requesting node");
        self.require(self.request.name == self.node, why)
    }

    fn claim_status(&self) -> AdmissionResult {
        self.require(
            self.request.is(Operation::Update, "status"),
            "may only update PVC status",
        )?;

        let rest = |claim: &Value| {
            let mut claim = claim.clone();
            let free: [(&str, &[&str]); 2] = [
                ("metadata", &["resourceVersion", "managedFields"]),
                (
                    "status",
                    &[
                        "capacity",
                        "conditions",
                        "allocatedResources",
                        "allocatedResourceStatuses",
                    ],
                ),
            ];
            for (part, fields) in free {
                if let Some(Value::Object(part)) = claim.get_mut(part) {
                    part.retain(|field, _| !fields.contains(&field.as_str()));
                }
            }
            claim
        };

        let why =
            "is not allowed to update fields other than status.quantity and status.conditions";
        self.require_of_node(rest(self.object) == rest(self.request.old()), why)
    }

    /// The node of a slice cannot change, so an update needs no check.
    fn resource_slice(&self) -> AdmissionResult {
        let is_own = |slice: &Value| {
            Cursor::of(slice, "resource.v1.ResourceSlice")
                .at("spec.nodeName")
                .str()
                == self.node
        };
        let (verb, holds) = match self.request.operation {
            Operation::Create => ("create", is_own(self.object)),
            Operation::Delete => ("delete", is_own(self.request.old())),
            _ => return Ok(()),
        };
        self.require(
            holds,
            format!("can only {verb} ResourceSlice with the same NodeName as the requesting node"),
        )
    }

    fn signing_request(&self) -> AdmissionResult {
        let spec = Cursor::of(self.object, SIGNING_REQUEST).get("spec");
        if self.request.operation != Operation::Create
            || !KUBELET_SIGNERS.contains(&spec.get("signerName").str())
        {
            return Ok(());
        }

        let own = &self.request.user.name;
        let subject = read_subject(spec.get("request").str());
        self.require(subject.is_some(), "unable to parse csr")?;
        let is_own = subject.is_some_and(|subject| subject.common_names.last() == Some(own));
        self.require(is_own, format!("can only create a node CSR with CN={own}"))
    }
}
