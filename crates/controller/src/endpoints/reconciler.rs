//! Packs endpoints into slices with as few writes as it can, for every watcher gets each write.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use skiff_runtime::{ApiError, Informer, Key, Meta, OwnerReference, Term};

use super::TRIGGER_TIME;
use super::model::{Endpoint, Family, MANAGED_BY, Port, SERVICE_NAME_LABEL, Slice};
use crate::model::Annotations;
use crate::writes;

/// The endpoints that may share slices, by their family and ports. An empty list asks for one empty
/// slice.
pub(super) type Groups = BTreeMap<(Family, Vec<Port>), Vec<Endpoint>>;

/// A slice as it is to become.
struct DesiredSlice<'a> {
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
) -> (Vec<DesiredSlice<'a>>, Vec<&'a Slice>) {
    let mut all = Vec::new();
    for ((family, ports), endpoints) in groups {
        all.extend(pack_group(&mut spare, family, ports, endpoints, capacity));
    }

    // Rewriting a spare slice saves a deletion and a creation. Its `addressType` cannot change.
    for desired in all.iter_mut().filter(|desired| desired.observed.is_none()) {
        desired.observed = spare
            .iter()
            .position(|slice| slice.address_type == desired.family)
            .map(|index| spare.remove(index));
    }

    (all, spare)
}

/// The slices for the endpoints of one family and set of ports. Those that it keeps are taken out
/// of `spare`.
fn pack_group<'a>(
    spare: &mut Vec<&'a Slice>,
    family: Family,
    ports: Vec<Port>,
    endpoints: Vec<Endpoint>,
    capacity: usize,
) -> Vec<DesiredSlice<'a>> {
    let identity = |endpoint: &Endpoint| (endpoint.target_ref.clone(), endpoint.addresses.clone());
    let desired = |observed, endpoints, changed| DesiredSlice {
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

    // Each existing slice keeps those of its endpoints that are still wanted.
    let mut desired_slices = Vec::new();
    spare.retain(|slice| {
        if slice.address_type != family || slice.ports.as_deref().unwrap_or_default() != ports {
            return true;
        }
        let had = slice.endpoints.as_deref().unwrap_or_default();
        let kept: Vec<_> = had
            .iter()
            .filter_map(|endpoint| left.remove(&identity(endpoint)))
            .collect();
        let is_used = !kept.is_empty() || is_placeholder && desired_slices.is_empty();
        let changed = kept != had;
        desired_slices.extend(is_used.then(|| desired(Some(*slice), kept, changed)));
        !is_used
    });

    // New endpoints fill up the slices that are written anyway, the fullest first.
    let mut left = left.into_values();
    desired_slices.sort_by_key(|desired| std::cmp::Reverse(desired.endpoints.len()));

    for desired in desired_slices.iter_mut().filter(|desired| desired.changed) {
        desired.endpoints.extend(
            left.by_ref()
                .take(capacity.saturating_sub(desired.endpoints.len())),
        );
    }

    // The rest goes into one slice that has room for all of it, or else into new ones.
    while left.len() > 0 || desired_slices.is_empty() {
        match desired_slices
            .iter_mut()
            .find(|desired| desired.endpoints.len() + left.len() <= capacity)
        {
            Some(roomy) => {
                roomy.endpoints.extend(left.by_ref());
                roomy.changed = true;
            }
            None => {
                desired_slices.push(desired(None, left.by_ref().take(capacity).collect(), true))
            }
        }
    }

    desired_slices
}

/// What the slices of one Service have in common.
pub(super) struct SliceMetadata {
    pub(super) owner: OwnerReference,
    /// False once the owner is being deleted.
    pub(super) may_grow: bool,
    pub(super) labels: Annotations,
    /// If given, they replace those that are there.
    pub(super) annotations: Option<Annotations>,
    /// Goes along with a change, but is none itself.
    pub(super) trigger_time: Value,
}

impl SliceMetadata {
    /// Whether a slice has these labels and annotations. The trigger time does not count.
    fn matches(&self, slice: &Meta<Annotations>) -> bool {
        let labels = self
            .labels
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()));
        let annotations = slice
            .annotations
            .iter()
            .filter(|(key, _)| *key != TRIGGER_TIME);

        slice.labels.iter().eq(labels)
            && self
                .annotations
                .as_ref()
                .is_none_or(|wanted| annotations.eq(wanted))
    }
}

/// Writes the slices that one controller manages.
pub(super) struct SliceReconciler {
    pub(super) slices: Informer<Slice>,
    pub(super) manager: &'static str,
    pub(super) capacity: usize,
}

impl SliceReconciler {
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
        mut wanted_meta: SliceMetadata,
        groups: Groups,
    ) -> Result<(), ApiError> {
        wanted_meta.labels.extend(
            [
                (SERVICE_NAME_LABEL, &*service.name),
                (MANAGED_BY, self.manager),
            ]
            .map(|(key, value)| (key.into(), value.into())),
        );

        let existing = self.existing(service);
        let is_owned = |slice: &&Slice| {
            slice
                .metadata
                .owner_references
                .iter()
                .any(|owner| owner.uid == wanted_meta.owner.uid)
        };
        let (owned, foreign): (Vec<_>, Vec<_>) =
            existing.iter().map(|slice| &**slice).partition(is_owned);

        let (desired_slices, spare) = pack(owned, groups, self.capacity);
        writes::all(
            desired_slices
                .iter()
                .map(|desired| self.store(service, &wanted_meta, desired))
                .collect(),
        )
        .await?;

        // The slices of an owner that is being deleted may have been orphaned on purpose.
        let surplus = spare
            .into_iter()
            .chain(foreign.into_iter().filter(|_| wanted_meta.may_grow));

        writes::all(
            surplus
                .map(|slice| writes::delete(self.slices.api(), &slice.metadata))
                .collect(),
        )
        .await
    }

    async fn store(
        &self,
        service: &Key,
        wanted_meta: &SliceMetadata,
        desired: &DesiredSlice<'_>,
    ) -> Result<(), ApiError> {
        let api = self.slices.api();
        let old = desired.observed.map(|slice| &slice.metadata);
        let has_metadata = old.is_some_and(|old| wanted_meta.matches(old));
        if has_metadata && !desired.changed {
            return Ok(());
        }

        let mut annotations = match &wanted_meta.annotations {
            Some(wanted) => writes::replacing(&old.map(|old| &old.annotations), wanted),
            None => Value::Null,
        };
        annotations[TRIGGER_TIME] = wanted_meta.trigger_time[TRIGGER_TIME].clone();

        let labels = writes::replacing(&old.map(|old| &old.labels), &wanted_meta.labels);
        let mut slice = json!({
            "metadata": {"labels": labels, "annotations": annotations},
            "ports": desired.ports,
            "endpoints": desired.endpoints,
        });

        match old {
            Some(old) => writes::patch(api, old, slice).await,
            None if wanted_meta.may_grow => {
                // The nulls were for a merge patch.
                if let Some(annotations) = slice["metadata"]["annotations"].as_object_mut() {
                    annotations.retain(|_, value| !value.is_null());
                }

                slice["metadata"]["generateName"] = json!(format!("{}-", service.name));
                slice["metadata"]["ownerReferences"] = json!([wanted_meta.owner]);
                slice["addressType"] = json!(desired.family);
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
            let (desired_slices, spare) = pack(
                slices.iter().collect(),
                [((Family::IPv4, Vec::new()), endpoints(wanted))].into(),
                3,
            );

            let word = |desired: &DesiredSlice<'_>| {
                let sign = desired
                    .observed
                    .map_or("+", |_| if desired.changed { "~" } else { "=" });
                desired
                    .endpoints
                    .iter()
                    .fold(sign.to_owned(), |word, endpoint| {
                        word + &endpoint.addresses[0]
                    })
            };

            let words: Vec<_> = desired_slices
                .iter()
                .map(word)
                .chain(spare.iter().map(|_| "-".into()))
                .collect();
            assert_eq!(words.join(" "), expected, "{had} to {wanted}");
        }
    }
}
