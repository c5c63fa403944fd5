//! The policies and the bindings of one plugin, and which of them belong together.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use skiff_value::Value;

use super::GROUP;
use super::binding::Binding;
use crate::request::Request;

/// No policy sees these, so that a broken one stays removable.
const POLICY_RESOURCES: [&str; 4] = [
    "mutatingadmissionpolicies",
    "mutatingadmissionpolicybindings",
    "validatingadmissionpolicies",
    "validatingadmissionpolicybindings",
];

pub(crate) struct Registry<P>(RwLock<Registered<P>>);

struct Registered<P> {
    policies: BTreeMap<String, Arc<P>>,
    bindings: BTreeMap<String, Arc<Binding>>,
    /// The policies that have bindings, by name.
    bound: Arc<[BoundPolicy<P>]>,
}

pub(crate) struct BoundPolicy<P> {
    pub(super) policy: Arc<P>,
    pub(super) bindings: Vec<Arc<Binding>>,
}

impl<P> Default for Registry<P> {
    fn default() -> Self {
        Self(RwLock::new(Registered {
            policies: BTreeMap::new(),
            bindings: BTreeMap::new(),
            bound: Arc::default(),
        }))
    }
}

impl<P> Registry<P> {
    pub(crate) fn set_policy(&self, name: &str, policy: Option<P>) {
        self.change(|registered| set(&mut registered.policies, name, policy));
    }

    pub(crate) fn set_binding(&self, name: &str, object: Option<&Value>) {
        let binding = object.map(|object| Binding::new(name, object));
        self.change(|registered| set(&mut registered.bindings, name, binding));
    }

    /// Nothing if no policy is bound, or none may see the request.
    pub(crate) fn for_request(&self, request: &Request) -> Option<Arc<[BoundPolicy<P>]>> {
        let bound = &self.0.read().bound;
        (!bound.is_empty() && !is_exempt(request)).then(|| bound.clone())
    }

    fn change(&self, edit: impl FnOnce(&mut Registered<P>)) {
        let registered = &mut *self.0.write();
        edit(registered);

        let mut by_policy = BTreeMap::<&str, Vec<_>>::new();
        for binding in registered.bindings.values() {
            by_policy
                .entry(&binding.policy)
                .or_default()
                .push(binding.clone());
        }

        let bound = by_policy.into_iter().filter_map(|(name, bindings)| {
            let policy = registered.policies.get(name)?.clone();
            Some(BoundPolicy { policy, bindings })
        });
        registered.bound = bound.collect();
    }
}

fn is_exempt(request: &Request) -> bool {
    request.is_review()
        || request.names.group == GROUP && POLICY_RESOURCES.contains(&request.names.resource)
}

fn set<T>(map: &mut BTreeMap<String, Arc<T>>, name: &str, value: Option<T>) {
    match value {
        Some(value) => map.insert(name.to_owned(), Arc::new(value)),
        None => map.remove(name),
    };
}
