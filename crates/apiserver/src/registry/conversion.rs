//! Takes objects from the version in which they are stored to the one that is asked for, and back.

use std::sync::Arc;

use skiff_admission::Cluster;
use skiff_meta::Status;
use skiff_value::Value;

use super::versions::pruned;
use super::{ConversionWebhook, ServedResource};
use crate::storage::{self, ConversionKey, Converted, Entry, Stored};

/// What is stored must parse again, also inside a list or a review.
const MAX_DEPTH: usize = 120;

impl ServedResource {
    /// Whether cached bytes are always what a client gets.
    pub(crate) fn is_as_stored(&self) -> bool {
        self.version_set.custom.is_none() && Arc::ptr_eq(&self.resource, &self.stored)
    }

    /// The entry's object in this built-in resource's version.
    pub(crate) fn read(&self, entry: &Entry) -> Value {
        self.version_set
            .convert_locally(storage::parse(entry), self)
    }

    /// An object of a built-in resource, ready to store.
    pub(crate) fn encode(&self, object: Value) -> Stored {
        Stored::new(
            &self.version_set.convert_locally(object, &self.stored),
            &self.stored.kind,
            &self.stored.selectable,
        )
    }

    /// [`Self::read`] for any resource.
    pub(crate) async fn load(
        &self,
        cluster: &dyn Cluster,
        entry: &Arc<Entry>,
    ) -> Result<Value, Status> {
        let mut entry = entry.clone();
        if self.version_set.custom.is_some() {
            self.present(cluster, std::slice::from_mut(&mut entry))
                .await?;
        }
        Ok(self.read(&entry))
    }

    /// [`Self::encode`] for a defaulted object of any resource.
    pub(crate) async fn to_stored(
        &self,
        cluster: &dyn Cluster,
        object: Value,
    ) -> Result<Stored, Status> {
        let Some(id) = self.version_set.conversion_key(&self.stored) else {
            return Ok(self.encode(object));
        };

        let object = self
            .version_set
            .convert(cluster, object, &self.stored)
            .await?;
        if is_deeper_than(&object, MAX_DEPTH) {
            let why =
                format!("the object, with its managedFields, nests deeper than {MAX_DEPTH} levels");
            return Err(Status::bad_request(why));
        }

        let stored = Stored::new(&object, &self.stored.kind, &self.stored.selectable);
        if let Some(conversions) = stored
            .conversions()
            .filter(|_| Arc::ptr_eq(&self.resource, &self.stored))
        {
            conversions.keep(id, Converted::AsStored);
        }
        Ok(stored)
    }

    /// What to store in place of `current`, which reads as `old`; nothing if that would change nothing.
    /// `untouched` is the part, `spec` or `status`, that the endpoint does not write.
    pub(crate) async fn to_stored_if_changed(
        &self,
        cluster: &dyn Cluster,
        new: Value,
        old: Value,
        current: &Entry,
        untouched: &str,
    ) -> Result<Option<Stored>, Status> {
        let is_same = skiff_merge::same_but_for_manager_times(&new, &old);
        if self.version_set.custom.is_some() {
            // An unchanged object is still written if its version or its defaults are old: that is how one migrates.
            let stored = self
                .to_stored(cluster, if is_same { old } else { new })
                .await?;
            return Ok(Some(stored).filter(|stored| {
                current.object.is_stale || stored.json() != current.object.json()
            }));
        }

        let mut new = self.version_set.convert_locally(new, &self.stored);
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
    pub(crate) async fn dry_run_result(
        &self,
        cluster: &dyn Cluster,
        object: Value,
    ) -> Result<Value, Status> {
        if self.is_as_stored() {
            return Ok(object);
        }
        let mut stored = self
            .version_set
            .convert(cluster, object, &self.stored)
            .await?;
        self.stored.kind.apply_defaults(&mut stored);
        self.version_set.convert(cluster, stored, self).await
    }

    /// Replaces stored entries with ones whose bytes are in this resource's version.
    pub(crate) async fn present(
        &self,
        cluster: &dyn Cluster,
        entries: &mut [Arc<Entry>],
    ) -> Result<(), Status> {
        match self.version_set.conversion_key(&self.resource) {
            Some(id) => return Box::pin(self.present_custom(cluster, id, entries)).await,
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
        cluster: &dyn Cluster,
        id: ConversionKey,
        entries: &mut [Arc<Entry>],
    ) -> Result<(), Status> {
        let mut asked = Vec::new();
        let mut objects = Vec::new();
        let mut bytes = 0;

        for index in 0..entries.len() {
            let entry = &entries[index];
            match self.converted(id, entry) {
                Ok(Converted::AsStored) => {}
                Ok(Converted::Other(other)) => entries[index] = other,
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
                .and_then(|first| self.version_set.webhook_for(first, self))
            {
                let converted = webhook
                    .convert(cluster, std::mem::take(&mut objects), &self.kind)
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
    fn converted(&self, id: ConversionKey, entry: &Entry) -> Result<Converted, Value> {
        let conversions = entry.object.conversions();
        if let Some(known) = conversions.and_then(|conversions| conversions.get(id)) {
            return Ok(known);
        }

        let mut object = storage::parse(entry);
        if let Some(own) = self.version_set.version_of(&object) {
            // The schema may have changed since the write. As above, a failure must not hide the object.
            let _ = own.kind.settle(&mut object);
        }

        if self.version_set.webhook_for(&object, self).is_some() {
            return Err(object);
        }

        let other = self.entry_like(entry, &self.version_set.convert_locally(object, self));
        let is_same = self.selectable.is_empty() && other.object.json() == entry.object.json();
        let converted = if is_same {
            Converted::AsStored
        } else {
            Converted::Other(other)
        };

        conversions
            .into_iter()
            .for_each(|conversions| conversions.keep(id, converted.clone()));
        Ok(converted)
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

fn is_deeper_than(value: &Value, levels: usize) -> bool {
    let is_too_deep = |child| levels == 0 || is_deeper_than(child, levels - 1);
    match value {
        Value::Array(items) => items.iter().any(is_too_deep),
        Value::Object(fields) => fields.values().any(is_too_deep),
        _ => false,
    }
}
