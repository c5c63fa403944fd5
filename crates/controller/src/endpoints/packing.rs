//! Packs endpoints into slices with as few writes as it can, for every watcher gets each write.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use skiff_runtime::{ApiError, Informer, Key, OwnerReference, Term};

use super::TRIGGER_TIME;
use super::model::{Endpoint, Family, MANAGED_BY, Port, SERVICE_NAME, Slice};
use crate::model::Annotations;
use crate::writes;

/// The endpoints that may share slices, by their family and ports. An empty list asks for one empty slice.
pub(super) type Groups = BTreeMap<(Family, Vec<Port>), Vec<Endpoint>>;

/// A slice as it is to become.
struct Draft<'a> {
    observed: Option<&'a Slice>,
    family: Family,
    ports: Vec<Port>,
    endpoints: Vec<Endpoint>,
    changed: bool,
}

/// The slices to keep or make, and those to delete. An endpoint stays in the slice that it is in.
fn pack<'a>(
    mut spare: Vec<&'a Slice>,
    groups: Groups,
    capacity: usize,
) -> (Vec<Draft<'a>>, Vec<&'a Slice>) {
    let identity = |endpoint: &Endpoint| (endpoint.target_ref.clone(), endpoint.addresses.clone());
    let mut all = Vec::new();
    for ((family, ports), endpoints) in groups {
        let draft = |observed, endpoints, changed| Draft {
            observed,
            family,
            ports: ports.clone(),
            endpoints,
            changed,
        };
        let is_placeholder = endpoints.is_empty();
        let mut left: BTreeMap<_, _> = endpoints
            .into_iter()
            .map(|endpoint| (identity(&endpoint), endpoint))
            .collect();
        let mut drafts = Vec::new();
        spare.retain(|slice| {
            if slice.address_type != family || slice.ports.as_deref().unwrap_or_default() != ports {
                return true;
            }
            let had = slice.endpoints.as_deref().unwrap_or_default();
            let kept: Vec<_> = had
                .iter()
                .filter_map(|endpoint| left.remove(&identity(endpoint)))
                .collect();
            let is_used = !kept.is_empty() || is_placeholder && drafts.is_empty();
            let changed = kept != had;
            drafts.extend(is_used.then(|| draft(Some(*slice), kept, changed)));
            !is_used
        });
        let mut left = left.into_values();
        drafts.sort_by_key(|draft| std::cmp::Reverse(draft.endpoints.len()));
        for draft in drafts.iter_mut().filter(|draft| draft.changed) {
            draft.endpoints.extend(
                left.by_ref()
                    .take(capacity.saturating_sub(draft.endpoints.len())),
            );
        }
        while left.len() > 0 || drafts.is_empty() {
            match drafts
                .iter_mut()
                .find(|draft| draft.endpoints.len() + left.len() <= capacity)
            {
                Some(roomy) => {
                    roomy.endpoints.extend(left.by_ref());
                    roomy.changed = true;
                }
                None => drafts.push(draft(None, left.by_ref().take(capacity).collect(), true)),
            }
        }
        all.append(&mut drafts);
    }
    for draft in all.iter_mut().filter(|draft| draft.observed.is_none()) {
        draft.observed = spare
            .iter()
            .position(|slice| slice.address_type == draft.family)
            .map(|index| spare.remove(index));
    }
    (all, spare)
}

/// What the slices of one Service have in common.
pub(super) struct Shape {
    pub(super) owner: OwnerReference,
    /// False once the owner is being deleted.
    pub(super) may_grow: bool,
    pub(super) labels: Annotations,
    /// If given, they replace those that are there.
    pub(super) annotations: Option<Annotations>,
    /// Goes along with a change, but is none itself.
    pub(super) stamp: Value,
}

/// Writes the slices that one controller manages.
pub(super) struct Packer {
    pub(super) slices: Informer<Slice>,
    pub(super) manager: &'static str,
    pub(super) capacity: usize,
}

impl Packer {
    fn existing(&self, service: &Key) -> Vec<Arc<Slice>> {
        let mut slices = self
            .slices
            .find(&Term::Refers(self.manager, service.clone()));
        slices.retain(|slice| !slice.metadata.is_deleting());
        slices.sort_by_key(|slice| slice.metadata.name.clone());
        slices
    }

    pub(super) async fn clear(&self, service: &Key) -> Result<(), ApiError> {
        writes::all(
            self.existing(service)
                .iter()
                .map(|slice| writes::delete(self.slices.api(), &slice.metadata))
                .collect(),
        )
        .await
    }

    pub(super) async fn write(
        &self,
        service: &Key,
        mut shape: Shape,
        groups: Groups,
    ) -> Result<(), ApiError> {
        shape.labels.extend(
            [(SERVICE_NAME, &*service.name), (MANAGED_BY, self.manager)]
                .map(|(key, value)| (key.into(), value.into())),
        );
        let existing = self.existing(service);
        let is_owned = |slice: &&Slice| {
            slice
                .metadata
                .owner_references
                .iter()
                .any(|owner| owner.uid == shape.owner.uid)
        };
        let (owned, foreign): (Vec<_>, Vec<_>) =
            existing.iter().map(|slice| &**slice).partition(is_owned);
        let (drafts, spare) = pack(owned, groups, self.capacity);
        writes::all(
            drafts
                .iter()
                .map(|draft| self.store(service, &shape, draft))
                .collect(),
        )
        .await?;
        // The slices of an owner that is being deleted may have been orphaned on purpose.
        let surplus = spare
            .into_iter()
            .chain(foreign.into_iter().filter(|_| shape.may_grow));
        writes::all(
            surplus
                .map(|slice| writes::delete(self.slices.api(), &slice.metadata))
                .collect(),
        )
        .await
    }

    async fn store(&self, service: &Key, shape: &Shape, draft: &Draft<'_>) -> Result<(), ApiError> {
        let api = self.slices.api();
        let old = draft.observed.map(|slice| &slice.metadata);
        let has_shape = old.is_some_and(|old| {
            let notes = old
                .annotations
                .iter()
                .filter(|(key, _)| *key != TRIGGER_TIME);
            old.labels.iter().eq(shape
                .labels
                .iter()
                .map(|(key, value)| (key.as_str(), value.as_str())))
                && shape
                    .annotations
                    .as_ref()
                    .is_none_or(|wanted| notes.eq(wanted))
        });
        if has_shape && !draft.changed {
            return Ok(());
        }
        let mut annotations = match &shape.annotations {
            Some(wanted) => writes::replacing(&old.map(|old| &old.annotations), wanted),
            None => Value::Null,
        };
        annotations[TRIGGER_TIME] = shape.stamp[TRIGGER_TIME].clone();
        let labels = writes::replacing(&old.map(|old| &old.labels), &shape.labels);
        let mut slice = json!({"metadata": {"labels": labels, "annotations": annotations}, "ports": draft.ports, "endpoints": draft.endpoints});
        match old {
            Some(old) => writes::patch(api, old, slice).await,
            None if shape.may_grow => {
                slice["metadata"]["annotations"]
                    .as_object_mut()
                    .into_iter()
                    .for_each(|all| all.retain(|_, value| !value.is_null()));
                slice["metadata"]["generateName"] = json!(format!("{}-", service.name));
                slice["metadata"]["ownerReferences"] = json!([shape.owner]);
                slice["addressType"] = json!(draft.family);
                writes::ensure(api, &service.namespace, &slice).await
            }
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints_stay_put_and_slices_are_written_sparingly() {
        let endpoints = |word: &str| {
            word.chars()
                .map(|it| Endpoint {
                    addresses: [it.to_string().into()].into(),
                    ..Endpoint::default()
                })
                .collect::<Vec<_>>()
        };
        // Three to a slice. `=` is kept, `~` changed, `+` made and `-` deleted.
        for (had, wanted, expected) in [
            ("", "", "+"),
            ("", "abcd", "+abc +d"),
            ("ab", "", "~"),
            ("ab", "xy", "~xy"),
            ("abc d", "abcd", "=abc =d"),
            ("ab c", "abcx", "~abx =c"),
            ("ab cd", "abcdxy", "=ab =cd +xy"),
            ("ab cd", "abcx", "=ab ~cx"),
            ("ab a c", "ab", "=ab - -"),
        ] {
            let slices: Vec<_> = had
                .split_whitespace()
                .map(|word| Slice {
                    endpoints: Some(endpoints(word)),
                    ..Slice::default()
                })
                .collect();
            let (drafts, spare) = pack(
                slices.iter().collect(),
                [((Family::IPv4, Vec::new()), endpoints(wanted))].into(),
                3,
            );
            let word = |draft: &Draft<'_>| {
                let sign = draft
                    .observed
                    .map_or("+", |_| if draft.changed { "~" } else { "=" });
                draft
                    .endpoints
                    .iter()
                    .fold(sign.to_owned(), |word, endpoint| {
                        word + &endpoint.addresses[0]
                    })
            };
            let words: Vec<_> = drafts
                .iter()
                .map(word)
                .chain(spare.iter().map(|_| "-".into()))
                .collect();
            assert_eq!(words.join(" "), expected, "{had} to {wanted}");
        }
    }
}
