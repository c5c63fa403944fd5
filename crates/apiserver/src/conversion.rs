//! Takes objects from the version in which they are stored to the one that is asked for, and back.

use std::sync::Arc;

use skiff_kinds::{Backing, Resource};
use skiff_meta::Status;
use skiff_schema::Findings;
use skiff_value::Value;
use tokio_util::sync::CancellationToken;

use crate::api::Api;
use crate::extensions::ConversionWebhook;
use crate::registry::Served;
use crate::storage::{self, Entry, Form, FormId, Stored};

/// What is stored must parse again, also inside a list or a review.
const MAX_DEPTH: usize = 120;

/// The versions of one set of stored objects.
pub(crate) struct Family {
    pub(crate) versions: Vec<Arc<Resource>>,
    pub(crate) custom: Option<Custom>,
}

/// What a family has from one state of its CustomResourceDefinition.
pub(crate) struct Custom {
    /// Differs for each state.
    pub(crate) id: u64,
    pub(crate) definition_uid: String,
    pub(crate) webhook: Option<ConversionWebhook>,
    /// Cancelled when the definition changes or goes.
    pub(crate) retired: CancellationToken,
}

impl Family {
    pub(crate) fn version(&self, api_version: &str) -> Option<&Arc<Resource>> {
        self.versions
            .iter()
            .find(|version| version.kind.api_version == api_version)
    }

    pub(crate) async fn retired(&self) {
        match &self.custom {
            Some(custom) => custom.retired.cancelled().await,
            None => std::future::pending().await,
        }
    }

    /// The webhook, if it takes one to convert this object.
    pub(crate) fn webhook_for(&self, object: &Value, to: &Resource) -> Option<&ConversionWebhook> {
        self.custom
            .as_ref()?
            .webhook
            .as_ref()
            .filter(|_| object["apiVersion"] != *to.kind.api_version)
    }

    pub(crate) async fn convert(
        &self,
        api: &Api,
        object: Value,
        to: &Resource,
    ) -> Result<Value, Status> {
        if object["apiVersion"] == *to.kind.api_version {
            return Ok(object);
        }
        Ok(pruned(self.convert_unpruned(api, object, to).await?, to))
    }

    /// As admission and field management see it: a custom object keeps the fields that the other version lacks.
    pub(crate) async fn convert_unpruned(
        &self,
        api: &Api,
        object: Value,
        to: &Resource,
    ) -> Result<Value, Status> {
        match self.webhook_for(&object, to) {
            Some(webhook) => Ok(Box::pin(webhook.convert(api, &[object], &to.kind))
                .await?
                .pop()
                .unwrap_or_default()),
            None => Ok(self.convert_here_unpruned(object, to)),
        }
    }

    /// For an object that needs no webhook.
    pub(crate) fn convert_here(&self, object: Value, to: &Resource) -> Value {
        if object["apiVersion"] == *to.kind.api_version {
            return object;
        }
        pruned(self.convert_here_unpruned(object, to), to)
    }

    pub(crate) fn convert_here_unpruned(&self, mut object: Value, to: &Resource) -> Value {
        if object["apiVersion"] == *to.kind.api_version {
            return object;
        }
        if let Some(Backing::View(view)) = self.version_of(&object).map(|from| &from.backing) {
            object = (view.to_stored)(object);
        }
        if let Backing::View(view) = &to.backing {
            object = (view.from_stored)(object);
        }
        to.kind.stamp(&mut object);
        object
    }

    fn version_of(&self, object: &Value) -> Option<&Arc<Resource>> {
        self.version(object["apiVersion"].as_str()?)
    }

    fn form_id(&self, resource: &Arc<Resource>) -> Option<FormId> {
        let family = self.custom.as_ref()?.id;
        Some(FormId {
            family,
            version: self
                .versions
                .iter()
                .position(|version| Arc::ptr_eq(version, resource))?,
        })
    }
}

impl Served {
    /// Whether cached bytes are always what a client gets.
    pub(crate) fn is_as_stored(&self) -> bool {
        self.family.custom.is_none() && Arc::ptr_eq(&self.resource, &self.stored)
    }

    /// The entry's object in this built-in resource's version.
    pub(crate) fn read(&self, entry: &Entry) -> Value {
        self.family.convert_here(storage::parse(entry), self)
    }

    /// An object of a built-in resource, ready to store.
    pub(crate) fn encode(&self, object: Value) -> Stored {
        Stored::new(
            &self.family.convert_here(object, &self.stored),
            &self.stored.kind,
            &self.stored.selectable,
        )
    }

    /// [`Self::read`] for any resource.
    pub(crate) async fn load(&self, api: &Api, entry: &Arc<Entry>) -> Result<Value, Status> {
        let mut entry = entry.clone();
        if self.family.custom.is_some() {
            self.present(api, std::slice::from_mut(&mut entry)).await?;
        }
        Ok(self.read(&entry))
    }

    /// [`Self::encode`] for a defaulted object of any resource.
    pub(crate) async fn store_form(&self, api: &Api, object: Value) -> Result<Stored, Status> {
        let Some(id) = self.family.form_id(&self.stored) else {
            return Ok(self.encode(object));
        };
        let object = self.family.convert(api, object, &self.stored).await?;
        if is_deeper_than(&object, MAX_DEPTH) {
            let why =
                format!("the object, with its managedFields, nests deeper than {MAX_DEPTH} levels");
            return Err(Status::bad_request(why));
        }
        let stored = Stored::new(&object, &self.stored.kind, &self.stored.selectable);
        if let Some(forms) = stored
            .forms()
            .filter(|_| Arc::ptr_eq(&self.resource, &self.stored))
        {
            forms.keep(id, Form::AsStored);
        }
        Ok(stored)
    }

    /// What to store in place of `current`, which reads as `old`; nothing if that would change nothing.
    /// `untouched` is the part, `spec` or `status`, that the endpoint does not write.
    pub(crate) async fn store_form_of_update(
        &self,
        api: &Api,
        new: Value,
        old: Value,
        current: &Entry,
        untouched: &str,
    ) -> Result<Option<Stored>, Status> {
        let is_same = skiff_merge::same_but_for_manager_times(&new, &old);
        if self.family.custom.is_some() {
            // An unchanged object is still written if its version or its defaults are old: that is how one migrates.
            let stored = self
                .store_form(api, if is_same { old } else { new })
                .await?;
            return Ok(Some(stored).filter(|stored| {
                current.object.is_stale || stored.json() != current.object.json()
            }));
        }

        let mut new = self.family.convert_here(new, &self.stored);
        let is_same = if self.is_as_stored() {
            is_same
        } else {
            // A round trip through a view may reorder a part or add zeros. Kubernetes stores that for the written part,
            // even if the view shows no change.
            let stored = storage::parse(current);
            if let Some(part) = new.get_mut(untouched) {
                *part = stored[untouched].clone();
            }
            skiff_merge::same_but_for_manager_times(&new, &stored)
        };
        if is_same {
            // An unchanged object is still written if its encryption key is old.
            return Ok(current
                .object
                .is_stale
                .then(|| self.encode(storage::parse(current))));
        }

        // Encoding can undo a change: `1000E` is stored as `1`.
        Ok(Some(self.encode(new))
            .filter(|stored| current.object.is_stale || stored.value() != current.object.value()))
    }

    /// What a dry run answers: the object as it would come back from the store.
    pub(crate) async fn rehearse(&self, api: &Api, object: Value) -> Result<Value, Status> {
        if self.is_as_stored() {
            return Ok(object);
        }
        let mut stored = self.family.convert(api, object, &self.stored).await?;
        self.stored.kind.apply_defaults(&mut stored);
        self.family.convert(api, stored, self).await
    }

    /// Replaces stored entries with ones whose bytes are in this resource's version.
    pub(crate) async fn present(
        &self,
        api: &Api,
        entries: &mut [Arc<Entry>],
    ) -> Result<(), Status> {
        match self.family.form_id(&self.resource) {
            Some(id) => return Box::pin(self.present_custom(api, id, entries)).await,
            None if self.is_as_stored() => {}
            None => entries
                .iter_mut()
                .for_each(|entry| *entry = self.entry_like(entry, &self.read(entry))),
        }
        Ok(())
    }

    /// What a webhook answers is not kept: it may be under development, and answer otherwise next time.
    async fn present_custom(
        &self,
        api: &Api,
        id: FormId,
        entries: &mut [Arc<Entry>],
    ) -> Result<(), Status> {
        let mut asked = Vec::new();
        let mut objects = Vec::new();
        let mut bytes = 0;
        for index in 0..entries.len() {
            let entry = &entries[index];
            match self.form(id, entry) {
                Ok(Form::AsStored) => {}
                Ok(Form::Other(other)) => entries[index] = other,
                Err(object) => {
                    bytes += entry.object.json_len();
                    asked.push(index);
                    objects.push(object);
                }
            }
            let is_due = bytes >= ConversionWebhook::BATCH_BYTES || index + 1 == entries.len();
            if let Some(webhook) = objects
                .first()
                .filter(|_| is_due)
                .and_then(|first| self.family.webhook_for(first, self))
            {
                let converted = webhook
                    .convert(api, &std::mem::take(&mut objects), &self.kind)
                    .await?;
                for (index, object) in asked.drain(..).zip(converted) {
                    entries[index] = self.entry_like(&entries[index], &pruned(object, self));
                }
                bytes = 0;
            }
        }
        Ok(())
    }

    /// Fails with the object that the webhook must convert.
    fn form(&self, id: FormId, entry: &Entry) -> Result<Form, Value> {
        let forms = entry.object.forms();
        if let Some(known) = forms.and_then(|forms| forms.get(id)) {
            return Ok(known);
        }
        let mut object = storage::parse(entry);
        if let Some(own) = self.family.version_of(&object) {
            // The schema may have changed since the write. As above, a failure must not hide the object.
            let _ = own.kind.settle(&mut object);
        }
        if self.family.webhook_for(&object, self).is_some() {
            return Err(object);
        }
        let other = self.entry_like(entry, &self.family.convert_here(object, self));
        let is_same = self.selectable.is_empty() && other.object.json() == entry.object.json();
        let form = if is_same {
            Form::AsStored
        } else {
            Form::Other(other)
        };
        forms
            .into_iter()
            .for_each(|forms| forms.keep(id, form.clone()));
        Ok(form)
    }

    fn entry_like(&self, entry: &Entry, object: &Value) -> Arc<Entry> {
        let selectable = if self.kind.is_custom() {
            &*self.selectable
        } else {
            &[]
        };
        let object = Stored::new(object, &self.kind, selectable);
        Arc::new(Entry {
            key: entry.key.clone(),
            revision: entry.revision,
            object,
        })
    }
}

fn pruned(mut object: Value, version: &Resource) -> Value {
    if version.kind.is_custom() {
        // Only metadata can fail to conform, and what is stored must stay readable.
        let _ = version.kind.conform(&mut object, &mut Findings::default());
    }
    object
}

fn is_deeper_than(value: &Value, levels: usize) -> bool {
    let is_too_deep = |child| levels == 0 || is_deeper_than(child, levels - 1);
    match value {
        Value::Array(items) => items.iter().any(is_too_deep),
        Value::Object(fields) => fields.values().any(is_too_deep),
        _ => false,
    }
}
