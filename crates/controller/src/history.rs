//! Keeps the ControllerRevisions of StatefulSets and DaemonSets, as `kubectl rollout history` and
//! `undo` read them.

use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use skiff_runtime::{ApiError, Informer, Key, Meta, NoAnnotations, Queue, Resource, Term};

use crate::manager::{Manager, watched};
use crate::model::{Annotations, Template};
use crate::ownership::{self, Owner};
use crate::writes;

/// The label by which a pod names its revision.
pub(crate) const REVISION_LABEL: &str = "controller-revision-hash";
const MAX_NAME_STEM: usize = 223;

/// An owner whose templates are kept.
pub(crate) trait HasRevisions: Owner<Annotations = Annotations> {
    /// The label by which a revision gives its hash.
    const HASH_LABEL: &str;

    fn template(&self) -> &Template;
    fn collisions(&self) -> u32;
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Revision {
    pub(crate) metadata: Meta,
    revision: i64,
    /// Empty for the revisions of other kinds of owner.
    #[serde(rename = "data", deserialize_with = "template_in")]
    pub(crate) template: Template,
}

watched!(
    Revision,
    NoAnnotations,
    Resource::new("apps/v1", "ControllerRevision", "controllerrevisions"),
    terms: revision_terms,
);

fn revision_terms(revision: &Revision) -> Vec<Term> {
    ownership::child_terms(&revision.metadata)
}

fn template_in<'de, D: Deserializer<'de>>(input: D) -> Result<Template, D::Error> {
    let mut template = Value::deserialize(input)?
        .pointer_mut("/spec/template")
        .map(Value::take)
        .unwrap_or_default();
    template
        .as_object_mut()
        .map(|fields| fields.remove("$patch"));
    Ok(skiff_runtime::from_serde(&template).unwrap_or_default())
}

pub(crate) struct Revisions {
    /// It has the owner's template, and the highest number.
    pub(crate) latest: Arc<Revision>,
    /// Oldest first.
    pub(crate) older: Vec<Arc<Revision>>,
}

pub(crate) struct History(Informer<Revision>);

impl History {
    pub(crate) fn new<O: HasRevisions>(manager: &mut Manager, queue: &Queue) -> Self {
        ownership::watch::<O, Revision>(manager, queue);
        Self(manager.informer())
    }

    /// `None` after a step towards having a latest revision: that wakes the owner again.
    pub(crate) async fn revisions<O: HasRevisions>(
        &self,
        owner: &O,
        owners: &Informer<O>,
    ) -> Result<Option<Revisions>, ApiError> {
        self.0.caught_up().await?;
        let Some(mut older) = ownership::claim(owner, owners, &self.0, |_| true).await? else {
            return Ok(None);
        };

        older.sort_by_key(|it| {
            (
                it.revision,
                it.metadata.creation_timestamp,
                it.metadata.name.clone(),
            )
        });

        // Going back to an earlier template gives its revision the next number, and makes no new
        // one.
        let next = older
            .last()
            .map_or(1, |last| last.revision.saturating_add(1));
        match older
            .iter()
            .rposition(|revision| revision.template.is_like(owner.template()))
        {
            Some(index) if index + 1 == older.len() => {
                return Ok(Some(Revisions {
                    latest: older.remove(index),
                    older,
                }));
            }
            _ if owner.meta().is_deleting() => {}
            Some(index) => {
                writes::patch(
                    self.0.api(),
                    &older[index].metadata,
                    json!({"revision": next}),
                )
                .await?
            }
            None => self.create(owner, owners, next).await?,
        }

        Ok(None)
    }

    async fn create<O: HasRevisions>(
        &self,
        owner: &O,
        owners: &Informer<O>,
        number: i64,
    ) -> Result<(), ApiError> {
        let meta = owner.meta();
        let hash = owner.template().hash(owner.collisions());
        let mut template = owner.template().to_value();
        let stem: String = meta.name.chars().take(MAX_NAME_STEM).collect();
        let key = Key::new(
            meta.namespace.clone(),
            format!("{}-{hash}", stem.trim_end_matches('.')),
        );

        let mut labels = template["metadata"]["labels"].clone();
        labels[O::HASH_LABEL] = json!(hash);
        template["$patch"] = json!("replace");

        // kubectl compares these bytes with a patch of its own, whose keys are sorted.
        template.sort_all_objects();

        let owned = [meta.as_controller(&O::RESOURCE)];
        let metadata = json!({
            "name": key.name,
            "labels": labels,
            "annotations": meta.annotations,
            "ownerReferences": owned,
        });

        let revision = json!({
            "metadata": metadata,
            "revision": number,
            "data": {"spec": {"template": template}},
        });
        match self.0.api().create(&key.namespace, &revision).await {
            Err(error) if error.is_already_exists() => {
                // The revision of a predecessor of the same name is about to be collected or
                // orphaned.
                let holder: Revision = self.0.api().get(&key).await?;
                if holder.template.is_like(owner.template()) {
                    return Err(error);
                }
                writes::status(
                    owners.api(),
                    meta,
                    &json!({"collisionCount": owner.collisions().saturating_add(1)}),
                )
                .await
            }
            Err(error) if !error.is_namespace_terminating() => Err(error),
            _ => Ok(()),
        }
    }

    /// Deletes the oldest of the revisions that nothing uses, so that `limit` of them stay.
    pub(crate) async fn trim(&self, unused: Vec<&Revision>, limit: usize) -> Result<(), ApiError> {
        let surplus = unused.iter().take(unused.len().saturating_sub(limit));
        writes::all(
            surplus
                .map(|revision| writes::delete(self.0.api(), &revision.metadata))
                .collect(),
        )
        .await
    }
}
