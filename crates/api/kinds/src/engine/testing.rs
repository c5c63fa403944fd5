//! Runs objects through defaults and rules as the server would, for table tests.

use std::collections::BTreeSet;

use skiff_release::{Gate, Release, Version};
use skiff_value::{Value, json};

use crate::{Context, Cursor, Handler, Resource};

/// A valid object of one resource, to be varied by merge patches.
pub(crate) struct Sample {
    release: Release,
    resource: Resource,
    subresource: Option<&'static str>,
    object: Value,
    namespace_labels: Value,
}

impl Sample {
    /// `path` is the API version, the plural and perhaps a subresource, such as `apps/v1 deployments status`.
    pub(crate) fn new(path: &'static str, body: Value) -> Self {
        Self::in_release(Release::default(), path, body)
    }

    pub(crate) fn in_release(release: Release, path: &'static str, body: Value) -> Self {
        let mut words = path.split(' ');
        let api_version = words.next().unwrap();
        let plural = words.next().unwrap();
        let is_it = |resource: &Resource| {
            resource.kind.api_version == api_version && resource.plural == plural
        };
        let resource = crate::resources(release).into_iter().find(is_it).unwrap();
        let mut object = json!({"metadata": {"name": "a", "namespace": resource.namespaced.then_some("default")}});
        skiff_merge::merge_patch(&mut object, &body);
        Self {
            release,
            resource,
            subresource: words.next(),
            object,
            namespace_labels: Value::Null,
        }
    }

    pub(crate) fn with_namespace_labels(self, namespace_labels: Value) -> Self {
        Self {
            namespace_labels,
            ..self
        }
    }

    /// The fields that a create with this patch is warned of.
    pub(crate) fn warned_of(&self, patch: Value) -> Vec<String> {
        let (_, warnings) = self
            .admit(patched(self.object.clone(), &patch), None)
            .unwrap();
        warnings
            .iter()
            .map(|warning| warning.split(": ").next().unwrap().to_owned())
            .collect()
    }

    /// The object as a create would store it.
    pub(crate) fn created(&self) -> Value {
        self.write(self.object.clone(), None).unwrap()
    }

    /// The created object as an update with this patch would store it.
    pub(crate) fn updated(&self, patch: Value) -> Value {
        self.write(patched(self.created(), &patch), Some(&self.created()))
            .unwrap()
    }

    /// Creates the object with each patch, and expects findings such as `spec.replicas: Invalid`, in any order.
    #[track_caller]
    pub(crate) fn check_creates(&self, cases: &[(Value, &[&str])]) {
        self.check(&self.object, None, cases);
    }

    /// The same for updates of the created object.
    #[track_caller]
    pub(crate) fn check_updates(&self, cases: &[(Value, &[&str])]) {
        self.check(&self.created(), Some(&self.created()), cases);
    }

    #[track_caller]
    fn check(&self, base: &Value, old: Option<&Value>, cases: &[(Value, &[&str])]) {
        for (patch, want) in cases {
            let mut got = self
                .write(patched(base.clone(), patch), old)
                .err()
                .unwrap_or_default();
            let mut want = want.to_vec();
            got.sort();
            got.dedup();
            want.sort();
            assert_eq!(got, want, "{patch}");
        }
    }

    fn write(&self, object: Value, old: Option<&Value>) -> Result<Value, Vec<String>> {
        Ok(self.admit(object, old)?.0)
    }

    fn admit(
        &self,
        mut object: Value,
        old: Option<&Value>,
    ) -> Result<(Value, Vec<String>), Vec<String>> {
        let mut findings = skiff_schema::Findings::default();
        self.resource.kind.stamp(&mut object);
        skiff_schema::conform(&mut object, &self.resource.kind.ty, &mut findings).unwrap();
        assert_eq!(findings.into_messages(), [""; 0]);
        self.resource.kind.apply_defaults(&mut object);
        let rules = match self
            .subresource
            .filter(|_| old.is_some())
            .and_then(|name| self.resource.subresource(name))
        {
            Some(crate::Subresource {
                handler: Handler::Update(rules),
                ..
            }) => rules,
            _ => &self.resource.rules,
        };

        let context = Context {
            release: self.release,
            namespace_labels: &|| self.namespace_labels.clone(),
            service_ranges: &["10.96.0.0/16".parse().unwrap()],
            ..context()
        };
        let line = |error: skiff_meta::FieldError| {
            format!(
                "{}: {}",
                error.path,
                error.reason().trim_start_matches("FieldValue")
            )
        };
        let mut warnings = Vec::new();
        rules
            .admit(&self.resource, &mut object, old, &context, &mut warnings)
            .map_err(|errors| errors.into_iter().map(line).collect::<Vec<_>>())?;
        Ok((object, warnings))
    }
}

/// A write whose outcome depends on the release or on a gate.
pub(crate) struct Change {
    path: &'static str,
    /// The stored object of an update, which passes no rules, so that it may be anything that an older release left.
    old: Option<Value>,
    patch: Value,
}

impl Change {
    pub(crate) fn create(path: &'static str, body: Value) -> Self {
        Self {
            path,
            old: None,
            patch: body,
        }
    }

    pub(crate) fn update(path: &'static str, old: Value, patch: Value) -> Self {
        Self {
            path,
            old: Some(old),
            patch,
        }
    }

    /// Expects one set of findings in the version before `version`, and another in that.
    #[track_caller]
    pub(crate) fn differs_since(&self, version: Version, before: &[&str], after: &[&str]) {
        let previous = Version::ALL
            .iter()
            .copied()
            .rfind(|it| *it < version)
            .unwrap();
        self.finds(Release::of(previous), before);
        self.finds(Release::of(version), after);
    }

    #[track_caller]
    pub(crate) fn differs_with(&self, gate: Gate, off: &[&str], on: &[&str]) {
        self.finds(Release::default().with(gate, false), off);
        self.finds(Release::default().with(gate, true), on);
    }

    /// Expects what is stored at a JSON pointer with the gate off, and with it on.
    #[track_caller]
    pub(crate) fn stores(&self, gate: Gate, pointer: &str, expected: [Value; 2]) {
        let found =
            [false, true].map(|is_on| self.stored(Release::default().with(gate, is_on), pointer));
        assert_eq!(found, expected, "{gate:?} {pointer}");
    }

    #[track_caller]
    pub(crate) fn finds(&self, release: Release, expected: &[&str]) {
        let found = self.run(release).err().unwrap_or_default();
        let found: BTreeSet<_> = found.iter().map(String::as_str).collect();
        assert_eq!(
            found,
            expected.iter().copied().collect(),
            "{} {}",
            release.version(),
            self.patch
        );
    }

    #[track_caller]
    pub(crate) fn stored(&self, release: Release, pointer: &str) -> Value {
        let (object, _) = self.run(release).unwrap();
        object.pointer(pointer).cloned().unwrap_or_default()
    }

    /// How many warnings it gets in each version, oldest first.
    pub(crate) fn warnings(&self) -> Vec<usize> {
        Version::ALL
            .iter()
            .map(|&version| self.run(Release::of(version)).unwrap().1.len())
            .collect()
    }

    /// The cell that the stored object has in the column of this name, if there is one.
    pub(crate) fn cell(&self, version: Version, name: &str) -> Option<Value> {
        let release = Release::of(version);
        let resource = Sample::in_release(release, self.path, json!({})).resource;
        let object = self.stored(release, "");

        let column = resource
            .columns
            .iter()
            .find(|it| it.definition()["name"] == name)?;
        Some(
            column
                .cell(Cursor::new(&object, &resource.kind.ty))
                .at(context().now),
        )
    }

    fn run(&self, release: Release) -> Result<(Value, Vec<String>), Vec<String>> {
        let sample = Sample::in_release(release, self.path, self.old.clone().unwrap_or(json!({})));
        let mut base = sample.object.clone();
        if self.old.is_some() {
            sample.resource.kind.stamp(&mut base);
            sample.resource.kind.settle(&mut base).unwrap();
        }
        sample.admit(
            patched(base.clone(), &self.patch),
            self.old.as_ref().and(Some(&base)),
        )
    }
}

fn patched(mut object: Value, patch: &Value) -> Value {
    skiff_merge::merge_patch(&mut object, patch);
    object
}

pub(crate) fn context() -> Context<'static> {
    Context {
        release: Release::default(),
        now: "2030-01-01T00:00:00Z".parse().unwrap(),
        user: &|| json!({"username": "tester", "groups": ["system:authenticated"]}),
        namespace_labels: &|| Value::Null,
        allow_privileged: true,
        service_ranges: &[],
    }
}
