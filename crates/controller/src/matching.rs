//! Lets selectors and labelled objects find each other through indexes.
//!
//! A selector is filed under one label that all of its matches have, and an object under each of
//! its labels.

use std::sync::Arc;

use skiff_runtime::{Informer, Key, Meta, Object, Selector, Term, Text};

/// An object that picks others by a label selector.
pub(crate) trait Selects: Object {
    /// What it puts on the objects that it adopts.
    const FINALIZER: Option<&str> = None;

    fn selector(&self) -> &Selector;

    /// The index key by which [`selecting`] finds it. Its `terms` must include this.
    fn selector_term(&self) -> Term {
        Term::Selects(self.meta().namespace.clone(), anchor(self.selector()))
    }
}

/// The keys of the objects whose selector picks `object`.
pub(crate) fn selecting<S: Selects, A>(selectors: &Informer<S>, object: &Meta<A>) -> Vec<Key> {
    // Each change of each pod comes here, and many clusters have no budget or Service with a selector.
    if selectors.is_empty() {
        return Vec::new();
    }

    let near = anchors(object)
        .flat_map(|anchor| selectors.find(&Term::Selects(object.namespace.clone(), anchor)));
    near.filter(|near| near.selector().matches(&object.labels))
        .map(|found| found.meta().key())
        .collect()
}

/// The objects that `selector` picks, ordered by name. They must have [`label_terms`].
pub(crate) fn selected<T: Object>(objects: &Informer<T>, selector: &impl Selects) -> Vec<Arc<T>> {
    let (namespace, Selector(Some(rules))) = (&selector.meta().namespace, selector.selector())
    else {
        return Vec::new();
    };

    let terms = rules
        .exact_pairs()
        .map(|label| Some(pair(label)))
        .chain([None]);
    let narrowest = terms
        .map(|anchor| Term::Labelled(namespace.clone(), anchor))
        .min_by_key(|term| objects.count(term));
    let mut found = narrowest
        .map(|term| objects.find(&term))
        .unwrap_or_default();

    found.retain(|object| selector.selector().matches(&object.meta().labels));
    found.sort_by(|a, b| a.meta().name.cmp(&b.meta().name));
    found
}

/// The index keys by which [`selected`] finds an object.
pub(crate) fn label_terms<A>(object: &Meta<A>) -> impl Iterator<Item = Term> {
    anchors(object).map(|anchor| Term::Labelled(object.namespace.clone(), anchor))
}

/// The label under which a selector is filed. `None` if it demands no particular value.
pub(crate) fn anchor(selector: &Selector) -> Option<Text> {
    selector.0.as_ref()?.exact_pairs().last().map(pair)
}

/// Each place where a selector that matches the object can be filed.
pub(crate) fn anchors<A>(object: &Meta<A>) -> impl Iterator<Item = Option<Text>> {
    object
        .labels
        .iter()
        .map(|label| Some(pair(label)))
        .chain([None])
}

fn pair((key, value): (&str, &str)) -> Text {
    [key, "=", value].concat().into()
}
