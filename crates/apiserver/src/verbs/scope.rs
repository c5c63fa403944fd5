//! One request for one resource: who asks, about what, and with which options.

use skiff_auth::User;
use skiff_kinds::{Action, Backing, Context, Handler, Kind, Rules, Scaling, Strategy, Subresource};
use skiff_meta::Status;
use skiff_value::{Value, json};

use super::RestStorage;
use super::charges::Charges;
use super::options::WriteOptions;
use crate::cache::Cache;
use crate::observers::{RequestRecord, Step};
use crate::registry::ServedResource;
use crate::storage::{self, Store};

#[derive(Clone)]
pub(crate) struct RequestScope<'a> {
    pub(super) rest: &'a RestStorage,
    pub(super) served: &'a ServedResource,
    pub(super) subresource: Option<&'a Subresource>,
    /// Empty for a cluster-scoped resource, and for a read across namespaces.
    pub(super) namespace: &'a str,
    pub(super) name: &'a str,
    pub(super) options: WriteOptions<'a>,
    /// `None` for the server's own writes, which admission does not see.
    pub(super) user: Option<&'a User>,
    /// `None` if no client is waiting.
    pub(super) record: Option<&'a RequestRecord<'a>>,
    /// Only a client's write is charged to quotas.
    pub(super) charges: Option<&'a Charges>,
}

impl<'a> RequestScope<'a> {
    /// A write that the server makes for itself.
    pub(crate) fn internal(
        rest: &'a RestStorage,
        served: &'a ServedResource,
        namespace: &'a str,
        name: &'a str,
    ) -> Self {
        Self {
            rest,
            served,
            subresource: None,
            namespace,
            name,
            options: WriteOptions::INTERNAL,
            user: None,
            record: None,
            charges: None,
        }
    }

    /// The same write, to the `status` subresource.
    pub(crate) fn for_status(self) -> Self {
        Self {
            subresource: self.served.subresource("status"),
            ..self
        }
    }

    pub(super) fn cache(&self) -> &'a Cache {
        &self.rest.cache
    }

    pub(super) fn store(&self) -> &'a Store {
        &self.rest.cache.store
    }

    pub(super) fn warn(&self, warnings: impl IntoIterator<Item = String>) {
        if let Some(record) = self.record {
            record.warn(warnings);
        }
    }

    pub(super) fn report(&self, step: Step) {
        if let Some(record) = self.record {
            record.report(step);
        }
    }

    pub(super) fn key(&self) -> String {
        self.served.key(self.namespace, self.name)
    }

    /// An object that is stored but cannot be read is not called absent: its dependents would be collected.
    pub(super) fn not_found(&self) -> Status {
        storage::unreadable(self.store(), &self.key())
            .unwrap_or_else(|| Status::not_found(self.served.qualified(), self.name))
    }

    /// The kind of what is sent and answered.
    pub(super) fn body_kind(&self) -> &'a Kind {
        self.subresource
            .and_then(|subresource| subresource.kind.as_ref())
            .unwrap_or(&self.served.resource.kind)
    }

    pub(super) fn rules(&self) -> &'a Rules {
        match self.handler() {
            Some(Handler::Update(rules)) => rules,
            _ => &self.served.resource.rules,
        }
    }

    pub(super) fn scaling(&self) -> Option<&'a Scaling> {
        if let Some(Handler::Scale(scaling)) = self.handler() {
            Some(scaling)
        } else {
            None
        }
    }

    pub(super) fn action(&self) -> Option<(Action, &'a dyn Strategy)> {
        match (self.handler(), &self.served.backing) {
            (Some(Handler::Action(action, strategy)), _) => Some((*action, &**strategy)),
            (None, Backing::Action(action)) => Some((*action, &*self.rules().strategy)),
            _ => None,
        }
    }

    fn handler(&self) -> Option<&'a Handler> {
        self.subresource.map(|subresource| &subresource.handler)
    }

    /// Runs `work` with what a kind's strategy may know of the server and the request.
    pub(super) fn with_context<T>(&self, work: impl FnOnce(&Context) -> T) -> T {
        let namespace_labels = || match self.cache().object("", "namespaces", "", self.namespace) {
            Ok(Some(namespace)) => namespace["metadata"]["labels"].clone(),
            _ => Value::Null,
        };

        work(&Context {
            release: self.cache().registry.release,
            now: skiff_clock::now(),
            user: &|| json!(self.user),
            namespace_labels: &namespace_labels,
            allow_privileged: self.rest.allow_privileged,
            service_ranges: &self.rest.ranges.cluster_ips,
        })
    }
}
