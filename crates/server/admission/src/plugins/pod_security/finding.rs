//! How a check looks through a pod, and how it words what it finds.

use std::collections::BTreeSet;
use std::fmt::Display;

use skiff_auth::pod_references::containers;
use skiff_schema::Cursor;

pub(super) type Check = fn(&Pod) -> Option<Finding>;

/// A failed check.
pub(super) struct Finding {
    pub(super) reason: &'static str,
    pub(super) detail: String,
}

/// A pod or a template, under the rules of Kubernetes 1.`minor`.
pub(super) struct Pod<'a> {
    pub(super) template: Cursor<'a>,
    pub(super) minor: u64,
}

/// The parts of a pod that break a rule, and the values with which they do.
#[derive(Default)]
pub(super) struct Culprits<'a> {
    pod: bool,
    noun: &'static str,
    pub(super) names: Vec<&'a str>,
    pub(super) values: BTreeSet<String>,
}

impl<'a> Pod<'a> {
    pub(super) fn spec(&self) -> Cursor<'a> {
        self.template.get("spec")
    }

    /// Root in a user namespace is nobody on the host, which the standards acknowledge since 1.35.
    pub(super) fn is_relaxed(&self) -> bool {
        self.minor >= 35 && self.spec().get("hostUsers").opt_bool() == Some(false)
    }

    pub(super) fn annotations(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let annotations = self.template.at("metadata.annotations").entries();
        annotations.map(|(key, value)| (key, value.str()))
    }

    /// `faults` gives the offending values of one container.
    pub(super) fn containers<F: IntoIterator<Item: Display>>(
        &self,
        faults: impl Fn(Cursor<'a>) -> F,
    ) -> Culprits<'a> {
        Culprits::among("container", containers(self.template), faults)
    }

    pub(super) fn volumes<F: IntoIterator<Item: Display>>(
        &self,
        faults: impl Fn(Cursor<'a>) -> F,
    ) -> Culprits<'a> {
        Culprits::among("volume", self.spec().get("volumes").items(), faults)
    }

    /// Looks at one field in the security context of the pod and of each container.
    pub(super) fn contexts<F: IntoIterator<Item: Display>>(
        &self,
        field: &'static str,
        faults: impl Fn(Cursor<'a>) -> F,
    ) -> Culprits<'a> {
        let faults = |holder: Cursor<'a>| faults(holder.get("securityContext").get(field));
        let mut culprits = self.containers(faults);
        for fault in faults(self.spec()) {
            culprits.pod = true;
            culprits.values.insert(fault.to_string());
        }
        culprits
    }

    /// The containers for which neither they nor the pod set a field of the security context.
    pub(super) fn leaving_open(&self, field: &'static str) -> Culprits<'a> {
        let is_open = |holder: Cursor| !holder.get("securityContext").get(field).is_set();
        self.containers(|container| fault_if(is_open(container) && is_open(self.spec())))
    }
}

/// A fault that has no value to show.
pub(super) fn fault_if(broken: bool) -> Option<&'static str> {
    broken.then_some("")
}

impl<'a> Culprits<'a> {
    fn among<F: IntoIterator<Item: Display>>(
        noun: &'static str,
        parts: impl Iterator<Item = Cursor<'a>>,
        faults: impl Fn(Cursor<'a>) -> F,
    ) -> Self {
        let mut culprits = Culprits {
            noun,
            ..Culprits::default()
        };

        for part in parts {
            let mut values = faults(part)
                .into_iter()
                .map(|fault| fault.to_string())
                .peekable();
            culprits
                .names
                .extend(values.peek().map(|_| part.get("name").str()));
            culprits.values.extend(values);
        }
        culprits
    }

    /// Such as `pod and containers "a", "b"`. Nothing if there are none.
    pub(super) fn who(&self) -> Option<String> {
        let named = (!self.names.is_empty()).then(|| {
            format!(
                "{} {}",
                plural(self.noun, self.names.len()),
                quoted(&self.names)
            )
        });
        match named {
            Some(named) if self.pod => Some(format!("pod and {named}")),
            None if self.pod => Some("pod".to_owned()),
            named => named,
        }
    }

    /// A finding that names them and goes on with `complaint`.
    pub(super) fn finding(&self, reason: &'static str, complaint: impl Display) -> Option<Finding> {
        self.who().map(|who| Finding {
            reason,
            detail: format!("{who} {complaint}"),
        })
    }

    pub(super) fn quoted_values(&self) -> String {
        quoted(&self.values)
    }

    /// Such as `use hostPorts`.
    pub(super) fn use_of(&self, noun: &str) -> String {
        format!(
            "{} {}",
            if self.names.len() == 1 { "uses" } else { "use" },
            plural(noun, self.values.len())
        )
    }
}

pub(super) fn plural(noun: &str, count: usize) -> String {
    format!("{noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn quoted(words: impl IntoIterator<Item: Display>) -> String {
    listed(words.into_iter().map(|word| format!("\"{word}\"")))
}

pub(super) fn listed(words: impl IntoIterator<Item: Display>) -> String {
    words
        .into_iter()
        .map(|word| word.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}
