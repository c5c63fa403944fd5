//! Shows admission and field management the other versions of the object that a call is about.

use futures::future::BoxFuture;
use parking_lot::Mutex;
use skiff_admission::ResourceNames;
use skiff_kinds::{Backing, Editor, Kind, Resource};
use skiff_merge::{Ownable, Writer};
use skiff_meta::{Status, time};
use skiff_schema::{DecodeError, Findings, Type};
use skiff_value::Value;

use super::RequestScope;
use crate::changes;
use crate::registry::VersionSet;

/// An apply across three versions takes about a dozen.
const MAX_CONVERSIONS: usize = 64;

/// Merging does no I/O. So it runs until it needs a conversion webhook, and again once that has answered.
pub(super) struct Converter<'a> {
    version_set: &'a VersionSet,
    /// An object, the version that it is wanted in, and the answer.
    answered: Vec<(Value, &'a Resource, Value)>,
    wanted: Mutex<Option<(Value, &'a Resource)>>,
}

impl<'a> Converter<'a> {
    pub(super) fn new(scope: &RequestScope<'a>) -> Self {
        Self {
            version_set: &scope.served.version_set,
            answered: Vec::new(),
            wanted: Mutex::default(),
        }
    }

    pub(super) async fn run<T>(
        scope: &RequestScope<'a>,
        work: impl Fn(&Self) -> Result<T, Status>,
    ) -> Result<T, Status> {
        let mut converter = Self::new(scope);
        while converter.answered.len() < MAX_CONVERSIONS {
            let outcome = work(&converter);
            let Some((object, to)) = converter.wanted.get_mut().take() else {
                return outcome;
            };
            let answer = converter
                .version_set
                .convert_unpruned(scope.rest, object.clone(), to)
                .await?;
            converter.answered.push((object, to, answer));
        }

        Err(Status::internal(
            "the object's field owners use too many versions to convert between",
        ))
    }
}

impl skiff_merge::Versions for Converter<'_> {
    fn has(&self, api_version: &str) -> bool {
        self.version_set.version(api_version).is_some()
    }

    fn convert(&self, object: &Value, from: &str, to: &str) -> Option<(Value, &Type)> {
        let from = self.version_set.version(from)?;
        let to = &**self.version_set.version(to)?;
        // Kubernetes cannot convert an Event's managers from one of its groups to the other, and forgets them.
        if from.kind.group != to.kind.group {
            return None;
        }

        let mut object = object.clone();
        from.kind.stamp(&mut object);
        // Nothing is there to convert before the first write.
        if self.version_set.webhook_for(&object, to).is_none()
            || object["metadata"].get("name").is_none()
        {
            return Some((
                self.version_set.convert_locally_unpruned(object, to),
                &to.kind.ty,
            ));
        }

        let is_it = |known: &&(Value, &Resource, Value)| {
            std::ptr::eq(known.1, to) && skiff_merge::same_but_for_manager_times(&known.0, &object)
        };
        let answer = self
            .answered
            .iter()
            .find(is_it)
            .map(|known| (known.2.clone(), &to.kind.ty));

        if answer.is_none() {
            self.wanted.lock().get_or_insert((object, to));
        }
        answer
    }
}

pub(super) fn admission_names<'a>(resource: &'a Resource, body: &'a Kind) -> ResourceNames<'a> {
    let kind = (&*body.group, &*body.version, &*body.name);
    ResourceNames {
        group: &resource.kind.group,
        version: &resource.kind.version,
        resource: &resource.plural,
        kind,
    }
}

impl RequestScope<'_> {
    pub(super) fn with_writer<T>(
        &self,
        versions: &Converter,
        work: impl FnOnce(&Writer) -> T,
    ) -> T {
        let kind = self.body_kind();
        let is_own = std::ptr::eq(kind, &self.served.kind);
        let has_versions = is_own && self.served.version_set.versions.len() > 1;
        work(&Writer {
            manager: self.options.manager,
            api_version: &kind.api_version,
            subresource: self.subresource.map(|subresource| subresource.name),
            now: &time::now(),
            ty: &kind.ty,
            scope: if is_own {
                &self.rules().ownable
            } else {
                &Ownable::All
            },
            versions: has_versions.then_some(versions),
        })
    }

    /// Brings the field owners of `new` up to date, for any write but an apply.
    pub(super) fn track_update(&self, versions: &Converter, old: &Value, new: &mut Value) {
        let is_followed = self.follow_update(versions, old, new);

        let release = self.cache().registry.release;
        if !is_followed && release.has(changes::FAILED_TRACKING_KEEPS_MANAGERS) {
            Editor::new(new, &self.served.kind.ty).set(
                "metadata.managedFields",
                old["metadata"]["managedFields"].clone(),
            );
        }
    }

    fn follow_update(&self, versions: &Converter, old: &Value, new: &mut Value) -> bool {
        let served = self.served;
        let is_older_version = matches!(served.backing, Backing::View(_))
            && served.kind.group == served.stored.kind.group;
        if !is_older_version {
            return self.with_writer(versions, |writer| {
                skiff_merge::track_update(old, new, writer)
            });
        }

        // Kubernetes compares the object as it will be read back, so the writer of an autoscaler's CPU utilization
        // also owns the annotation that is derived from it.
        let mut sent = new.clone();
        served.kind.stamp(&mut sent);
        let mut read_back = served.version_set.convert_locally(
            served.version_set.convert_locally(sent, &served.stored),
            served,
        );
        let is_followed = self.with_writer(versions, |writer| {
            skiff_merge::track_update(old, &mut read_back, writer)
        });

        Editor::new(new, &served.kind.ty).set(
            "metadata.managedFields",
            read_back["metadata"]["managedFields"].take(),
        );
        is_followed
    }

    fn version_named(&self, names: ResourceNames) -> &Resource {
        let mut versions = self.served.version_set.versions.iter();
        let named = versions.find(|version| {
            version.kind.group == names.group && version.kind.version == names.version
        });
        named.unwrap_or(&self.served.resource)
    }

    fn kind_named(&self, names: ResourceNames) -> &Kind {
        self.subresource
            .and_then(|subresource| subresource.kind.as_ref())
            .unwrap_or(&self.version_named(names).kind)
    }
}

impl skiff_admission::Versions for RequestScope<'_> {
    fn equivalents(&self) -> Vec<ResourceNames<'_>> {
        let others = self
            .served
            .version_set
            .versions
            .iter()
            .filter(|other| other.kind.api_version != self.served.kind.api_version);

        let body_kinds = others.filter_map(|other| match self.subresource {
            Some(own) => Some((
                other,
                other
                    .subresource(own.name)?
                    .kind
                    .as_ref()
                    .unwrap_or(&other.kind),
            )),
            None => Some((other, &other.kind)),
        });
        body_kinds
            .map(|(other, kind)| admission_names(other, kind))
            .collect()
    }

    fn convert<'a>(
        &'a self,
        object: &'a Value,
        to: ResourceNames<'a>,
    ) -> BoxFuture<'a, Result<Value, Status>> {
        Box::pin(self.served.version_set.convert_unpruned(
            self.rest,
            object.clone(),
            self.version_named(to),
        ))
    }

    fn conform(&self, object: &mut Value, names: ResourceNames) -> Result<&Type, DecodeError> {
        let kind = self.kind_named(names);
        // What a webhook leaves in a custom object is validated before it is pruned, so a null can be an error.
        kind.conform_unpruned(object, &mut Findings::default())
            .map(|()| &kind.ty)
    }

    fn apply_defaults(&self, object: &mut Value, names: ResourceNames) {
        self.kind_named(names).apply_defaults(object);
    }
}
