//! What admission knows about a write, and what it may ask of the server.

use std::fmt::{Arguments, Display};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use skiff_auth::{Attributes, Decision, Selectors, User};
use skiff_meta::{GroupResource, Status};
use skiff_release::Release;
use skiff_schema::{Cursor, DecodeError, Type};
use skiff_value::Value;

pub(crate) const NAMESPACES: GroupResource = GroupResource("", "namespaces");
/// They store nothing, and a broken policy or webhook on them would lock everyone out.
const REVIEWS: [GroupResource; 6] = [
    GroupResource("authentication.k8s.io", "selfsubjectreviews"),
    GroupResource("authentication.k8s.io", "tokenreviews"),
    GroupResource("authorization.k8s.io", "localsubjectaccessreviews"),
    GroupResource("authorization.k8s.io", "selfsubjectaccessreviews"),
    GroupResource("authorization.k8s.io", "selfsubjectrulesreviews"),
    GroupResource("authorization.k8s.io", "subjectaccessreviews"),
];
/// Further warnings from the webhooks and policies of one request are dropped.
const MAX_WARNINGS: usize = 4096;

/// What a request does. A patch is an update, or a create if it is an apply to nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

/// The API through which an object is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct ResourceNames<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub resource: &'a str,
    /// The group, version and kind of the body, which for a subresource may be another group's.
    pub kind: (&'a str, &'a str, &'a str),
}

/// One write, without the new object. Objects are canonical and carry their `apiVersion` and `kind`.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The gates and the version that the server plays.
    pub release: Release,
    /// When this phase of admission began. Slow expressions are stopped by it.
    pub started: Instant,
    /// What it does.
    pub operation: Operation,
    /// The API that it came through.
    pub names: ResourceNames<'a>,
    /// Empty for the main resource.
    pub subresource: &'a str,
    /// Empty at the cluster scope.
    pub namespace: &'a str,
    /// Empty while the name is yet to be generated.
    pub name: &'a str,
    /// Who writes.
    pub user: &'a User,
    /// Nothing will be stored.
    pub dry_run: bool,
    /// Builds the `CreateOptions` or their like, with `apiVersion` and `kind`. Only webhooks need them.
    pub options: &'a (dyn Fn() -> Value + Sync),
    /// The stored object, for an update or a delete.
    pub old: Option<&'a Value>,
    /// The APIs that the same object has.
    pub versions: &'a dyn Versions,
    /// Adds an annotation to the request's audit event, if it has one.
    pub annotate: &'a (dyn Fn(&str, String) + Sync),
    /// Told of each call to a webhook: its name, how long it took, and whether it let the request pass.
    pub timed: &'a (dyn Fn(&str, Duration, bool) + Sync),
    /// Told the name of each ResourceQuota that the write has been charged to, and the revision of the charge.
    pub charged: &'a (dyn Fn(&str, u64) + Sync),
    /// Told of each step, if anyone is to be.
    pub observer: Option<&'a dyn Observer>,
    /// The rest of the cluster.
    pub cluster: &'a dyn Cluster,
}

/// Follows a write through admission.
pub trait Observer: Sync {
    /// The plugin before it, if any, has let the write pass.
    fn begins(&self, plugin: &'static str);
    /// The built-in plugin at work sets this field. Plugins say so themselves, so that nothing has to be compared.
    fn sets(&self, path: Arguments);
    /// A mutating policy has run, and has let the write pass or not.
    fn applied(&self, policy: &str, took: Duration, passed: bool);
    /// The webhook or the policy that ran last has changed the object.
    fn patched(&self, before: &Value, after: &Value);
}

/// What admission asks of the server.
pub trait Cluster: Sync {
    /// One object from the cache. The namespace is empty at the cluster scope. Fails if it is stored but unreadable.
    fn try_get(
        &self,
        group: &str,
        resource: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Value>>, Status>;
    /// Those of these labels that a node has, with their values.
    fn node_labels<'k>(
        &self,
        node: &str,
        keys: &[&'k str],
    ) -> Result<Vec<(&'k str, String)>, Status> {
        let node = self.try_get("", "nodes", "", node)?.unwrap_or_default();
        let label = |key: &&'k str| Some((*key, node["metadata"]["labels"][*key].as_str()?.into()));
        Ok(keys.iter().filter_map(label).collect())
    }

    /// The objects of one namespace, or of a cluster-scoped resource, from the cache. Fails if one is unreadable.
    fn try_list(
        &self,
        group: &str,
        resource: &str,
        namespace: &str,
    ) -> Result<Vec<Arc<Value>>, Status>;
    /// [`Self::try_get`] for a caller that allows nothing without the object, whatever the reason.
    fn get(&self, group: &str, resource: &str, namespace: &str, name: &str) -> Option<Arc<Value>> {
        self.try_get(group, resource, namespace, name)
            .ok()
            .flatten()
    }
    /// [`Self::try_list`] for a caller that allows nothing without the objects, whatever the reason.
    fn list(&self, group: &str, resource: &str, namespace: &str) -> Vec<Arc<Value>> {
        self.try_list(group, resource, namespace)
            .unwrap_or_default()
    }
    /// Waits until the cache holds every write that was acknowledged before the call.
    fn catch_up(&self) -> BoxFuture<'_, Result<(), Status>>;
    /// Sets a ResourceQuota's `status.used`, unless it has left this version: after that 409, the cache is current.
    /// Returns the revision of the write.
    fn swap_quota_usage<'a>(
        &'a self,
        namespace: &'a str,
        name: &'a str,
        version: &'a str,
        used: Value,
    ) -> BoxFuture<'a, Result<u64, Status>>;
    /// Whether the authorizer allows this.
    fn authorize(&self, attributes: &Attributes) -> bool;
    /// The authorizer's answer with its reason.
    fn decide(&self, attributes: &Attributes, _selectors: &Selectors) -> Decision {
        if self.authorize(attributes) {
            Decision::Allow(String::new())
        } else {
            Decision::NoOpinion(String::new())
        }
    }
    /// Whether a kind's objects live in namespaces, if the kind is served.
    fn is_namespaced(&self, _api_version: &str, _kind: &str) -> Option<bool> {
        None
    }
    /// The plural of a kind, if it is served.
    fn resource_of(&self, _api_version: &str, _kind: &str) -> Option<String> {
        None
    }
    /// The cached object of this API version, kind and name, or all in the namespace if the name is empty.
    fn of_kind<'a>(
        &'a self,
        _kind: (&'a str, &'a str),
        _namespace: &'a str,
        _name: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Value>, Status>> {
        Box::pin(async { Ok(Vec::new()) })
    }
    /// Records, once, an Event that tells of a stand-in for what is behind a Service or a Pod.
    fn note_stand_in<'a>(
        &'a self,
        _subject: &'a Value,
        _reason: &'static str,
        _message: &'a str,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }
    /// The host and port that `--service-route` gives for a Service.
    fn service_route(&self, _namespace: &str, _name: &str) -> Option<(String, u16)> {
        None
    }
}

/// The APIs of the object that a request is about.
pub trait Versions: Sync {
    /// Those besides the request's own.
    fn equivalents(&self) -> Vec<ResourceNames<'_>>;
    /// An object in another of them. This may call a conversion webhook.
    fn convert<'a>(
        &'a self,
        object: &'a Value,
        to: ResourceNames<'a>,
    ) -> BoxFuture<'a, Result<Value, Status>>;
    /// Makes a patched object canonical, and returns its type.
    fn conform(&self, object: &mut Value, names: ResourceNames) -> Result<&Type, DecodeError>;
    /// Applies defaults to a canonical object.
    fn apply_defaults(&self, object: &mut Value, names: ResourceNames);
}

impl Request<'_> {
    pub(crate) fn is(&self, operation: Operation, subresource: &str) -> bool {
        self.operation == operation && self.subresource == subresource
    }

    /// Tells the observer that a plugin starts.
    pub(crate) fn begins(&self, plugin: &'static str) {
        self.observer.inspect(|observer| observer.begins(plugin));
    }

    /// Tells the observer of a field that a plugin sets. Every mutating plugin must, for `skiff trace`.
    pub(crate) fn sets(&self, path: Arguments) {
        self.observer.inspect(|observer| observer.sets(path));
    }

    pub(crate) fn is_for(&self, resource: GroupResource) -> bool {
        GroupResource(self.names.group, self.names.resource) == resource
    }

    pub(crate) fn is_review(&self) -> bool {
        REVIEWS.into_iter().any(|review| self.is_for(review))
    }

    /// The stored object, or null.
    pub(crate) fn old(&self) -> &Value {
        self.old.unwrap_or(&Value::Null)
    }

    /// A 403 that names the object as well as it can.
    pub(crate) fn forbidden(&self, object: &Value, why: impl Display) -> Status {
        let metadata = Cursor::metadata(object);
        let names = [
            self.name,
            metadata.get("name").str(),
            metadata.get("generateName").str(),
        ];
        let name = names
            .into_iter()
            .find(|name| !name.is_empty())
            .unwrap_or("Unknown");

        Status::forbidden(
            GroupResource(self.names.group, self.names.resource),
            name,
            why,
        )
    }
}

/// A refusal may rest on a stale cache, so it stands only if it is repeated behind the read barrier.
pub(crate) async fn confirmed<T>(
    request: &Request<'_>,
    mut step: impl FnMut() -> Result<T, Status>,
) -> Result<T, Status> {
    if let Ok(outcome) = step() {
        return Ok(outcome);
    }
    request.cluster.catch_up().await?;
    step()
}

/// To a webhook or a policy, a Namespace is in itself.
pub(crate) fn namespace_of<'a>(request: &Request<'a>) -> &'a str {
    if request.is_for(NAMESPACES) {
        request.name
    } else {
        request.namespace
    }
}

/// As rules and reviews write it.
pub fn operation_name(operation: Operation) -> &'static str {
    match operation {
        Operation::Create => "CREATE",
        Operation::Update => "UPDATE",
        Operation::Delete => "DELETE",
        Operation::Connect => "CONNECT",
    }
}

/// Keeps a warning if it is new and a header can carry it.
pub(crate) fn add_warning(warnings: &mut Vec<String>, warning: String) {
    let fits_a_header = !warning.is_empty() && !warning.chars().any(char::is_control);
    if fits_a_header && warnings.len() < MAX_WARNINGS && !warnings.contains(&warning) {
        warnings.push(warning);
    }
}
