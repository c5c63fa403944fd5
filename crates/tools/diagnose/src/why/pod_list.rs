//! A list of pods that can be searched by owner and by label.

use std::collections::HashMap;
use std::sync::OnceLock;

use skiff_runtime::{Selector, Text};

use super::model::Pod;

#[derive(Default)]
pub(super) struct Pods {
    pub(super) all: Vec<Pod>,
    by_owner: HashMap<Text, Vec<usize>>,
    /// By `key=value`. Only Services and budgets need it.
    by_label: OnceLock<HashMap<String, Vec<usize>>>,
}

impl Pods {
    pub(super) fn push(&mut self, pod: Pod) {
        for owner in &pod.metadata.owner_references {
            self.by_owner
                .entry(owner.uid.clone())
                .or_default()
                .push(self.all.len());
        }
        self.all.push(pod);
    }

    pub(super) fn owned_by(&self, uid: &str) -> Vec<&Pod> {
        let indexes = self.by_owner.get(uid).into_iter().flatten();
        indexes.map(|index| &self.all[*index]).collect()
    }

    pub(super) fn matching(&self, selector: &Selector) -> Vec<&Pod> {
        let with_label = |(key, value)| {
            let indexes = self.by_label().get(&format!("{key}={value}"));
            indexes.map_or(&[][..], Vec::as_slice)
        };
        let demanded = selector.0.iter().flat_map(|it| it.exact_pairs());

        let mut pods: Vec<_> = match demanded.map(with_label).min_by_key(|it| it.len()) {
            Some(rarest) => rarest.iter().map(|index| &self.all[*index]).collect(),
            None => self.all.iter().collect(),
        };
        pods.retain(|pod| selector.matches(&pod.metadata.labels));
        pods
    }

    fn by_label(&self) -> &HashMap<String, Vec<usize>> {
        self.by_label.get_or_init(|| {
            let mut by_label = HashMap::<_, Vec<_>>::new();
            for (index, pod) in self.all.iter().enumerate() {
                for (key, value) in pod.metadata.labels.iter() {
                    by_label
                        .entry(format!("{key}={value}"))
                        .or_default()
                        .push(index);
                }
            }
            by_label
        })
    }
}
