//! Runs objects through defaults and rules as the server would, for table tests.

use skiff_release::Release;
use skiff_value::{Value, json};

use crate::{Context, Handler, Resource};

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
        let warnings = rules
            .admit(&self.resource, &mut object, old, &context)
            .map_err(|errors| errors.into_iter().map(line).collect::<Vec<_>>())?;
        Ok((object, warnings))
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
