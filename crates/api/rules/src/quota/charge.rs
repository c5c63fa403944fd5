//! What one write adds to a quota's usage, and whether that fits.

use skiff_meta::GroupResource;
use skiff_value::Value;

use super::names::{CLAIMS, DEVICE_CLAIMS, PODS, SERVICES};
use super::{Accounting, Amounts, Footprint, Scope, amounts, pod};

/// Why a quota does not take a write.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Refusal {
    #[error("failed quota: {quota}: must specify {missing}")]
    Unspecified { quota: String, missing: String },
    #[error("status unknown for quota: {quota}, resources: {names}")]
    Uncounted { quota: String, names: String },
    #[error("exceeded quota: {quota}, requested: {requested}, used: {used}, limited: {limited}")]
    Exceeded {
        quota: String,
        requested: String,
        used: String,
        limited: String,
    },
}

/// One create or update, as quotas see it.
pub struct Charge<'a> {
    resource: GroupResource<'a>,
    object: &'a Value,
    new: Footprint,
    old: Option<Footprint>,
    /// A status reports what has happened already, so it is charged even beyond the limit.
    is_report: bool,
}

impl<'a> Charge<'a> {
    /// Whether a write of this sort can raise usage at all. `old` is absent for a create.
    pub fn applies(
        resource: GroupResource,
        subresource: &str,
        old: Option<&Value>,
        new: &Value,
    ) -> bool {
        match (subresource, old) {
            ("", None) => true,
            ("", Some(old)) if resource == PODS => {
                pod::is_terminating(old) != pod::is_terminating(new)
            }
            ("", Some(_)) => [SERVICES, CLAIMS, DEVICE_CLAIMS].contains(&resource),
            ("resize", Some(_)) => resource == PODS,
            ("status", Some(old)) => {
                resource == CLAIMS && Footprint::of(CLAIMS, old) != Footprint::of(CLAIMS, new)
            }
            _ => false,
        }
    }

    /// For a write that [`Self::applies`].
    pub fn new(
        resource: GroupResource<'a>,
        subresource: &str,
        old: Option<&Value>,
        object: &'a Value,
    ) -> Self {
        let new = Footprint::of(resource, object);
        let old = old.map(|old| Footprint::of(resource, old));
        Self {
            resource,
            object,
            new,
            old,
            is_report: subresource == "status",
        }
    }

    /// The `status.used` that `quota` has after the write, or nothing if it stays as it is.
    pub fn against(
        &self,
        quota: &Value,
        accounting: &Accounting,
    ) -> Result<Option<Amounts>, Refusal> {
        let mut hard = amounts(&quota["status"]["hard"]);
        hard.retain(|name, _| accounting.counts(self.resource, name));

        let scopes = Scope::all_of(&quota["spec"]);
        if hard.is_empty() || !self.new.is_in(&scopes) {
            return Ok(None);
        }

        let mut used = amounts(&quota["status"]["used"]);
        let quota = quota["metadata"]["name"]
            .as_str()
            .unwrap_or_default()
            .to_owned();

        let missing = self.unspecified(&hard);
        if !missing.is_empty() {
            return Err(Refusal::Unspecified {
                quota,
                missing: missing.join("; "),
            });
        }

        if hard.keys().any(|name| !used.contains_key(name)) {
            return Err(Refusal::Uncounted {
                quota,
                names: hard.into_keys().collect::<Vec<_>>().join(","),
            });
        }

        // An update pays only for what it adds, unless the old object was outside the scopes.
        let paid = self.old.as_ref().filter(|old| old.is_in(&scopes));
        let mut grows = false;
        let mut excess = Vec::new();
        for (name, limit) in &hard {
            let amount =
                |footprint: &Footprint| accounting.used(footprint, name).unwrap_or_default();
            let requested = &amount(&self.new) - &paid.map(amount).unwrap_or_default();
            let Some(total) = used.get_mut(name).filter(|_| requested.sign() > 0) else {
                continue;
            };
            let charged = &*total + &requested;
            if charged > *limit && !self.is_report {
                excess.push([&requested, &*total, limit].map(|amount| format!("{name}={amount}")));
            }
            *total = charged;
            grows = true;
        }

        if excess.is_empty() {
            return Ok(grows.then_some(used));
        }

        // The message lists each of the three for all resources that are over.
        let [requested, used, limited] = [0, 1, 2].map(|column| {
            excess
                .iter()
                .map(|row| row[column].as_str())
                .collect::<Vec<_>>()
                .join(",")
        });

        Err(Refusal::Exceeded {
            quota,
            requested,
            used,
            limited,
        })
    }

    fn unspecified(&self, hard: &Amounts) -> Vec<String> {
        let open = hard.keys().map(|name| {
            (
                name,
                Vec::from_iter(pod::containers_without(self.object, name)),
            )
        });
        let open = open.filter(|(_, containers)| !containers.is_empty());
        open.map(|(name, containers)| format!("{name} for: {}", containers.join(",")))
            .collect()
    }
}
