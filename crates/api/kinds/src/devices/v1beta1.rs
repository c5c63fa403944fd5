//! The oldest API version, where a request has no `exactly` and a device keeps all but its name under `basic`.

use skiff_meta::FieldError;
use skiff_release::Release;
use skiff_schema::Report;
use skiff_value::{Map, Text, Value};

use super::api::{self, V1, V1BETA1, V1BETA2};
use super::declarative;
use crate::engine::defaults::Defaulter;
use crate::{Backing, Context, Cursor, Editor, Kind, Resource, Strategy, View};

/// Kubernetes answers with `basic` even where none was sent.
pub(super) const DEFAULTS: &[Defaulter] =
    &[Defaulter::Value("resource.v1beta1.Device", "basic", "{}")];

/// A kind in v1, v1beta2 and v1beta1, with a strategy that validates it as v1.
pub(super) fn with_older_versions<S: Strategy + 'static>(
    kind: &'static str,
    plural: &str,
    release: Release,
    strategy: impl Fn() -> S,
) -> [Resource; 3] {
    let validated_as_v1 = ValidatedAsV1 {
        kind,
        release,
        strategy: strategy(),
    };
    let view = View {
        of: V1,
        to_stored: to_v1,
        from_stored: from_v1,
    };

    [
        api::resource(V1, kind, plural, strategy()),
        api::resource(V1BETA2, kind, plural, strategy()),
        api::resource(V1BETA1, kind, plural, validated_as_v1).backed_by(Backing::View(view)),
    ]
}

fn to_v1(mut object: Value) -> Value {
    for request in requests(&mut object) {
        let exactly = take_all_but(request, &["name", "firstAvailable"]);
        if exactly.iter().any(is_of_exact_request) {
            request.insert("exactly".into(), Value::Object(exactly));
        }
    }

    for device in devices(&mut object) {
        flatten(device, "basic");
    }
    object
}

/// Any one such field makes a request an exact one.
fn is_of_exact_request((name, value): (&Text, &Value)) -> bool {
    match name.as_str() {
        "name" | "firstAvailable" => false,
        "adminAccess" => true,
        _ => !skiff_schema::is_zero(value),
    }
}

fn from_v1(mut object: Value) -> Value {
    for request in requests(&mut object) {
        flatten(request, "exactly");
    }

    for device in devices(&mut object) {
        let basic = take_all_but(device, &["name"]);
        device.insert("basic".into(), Value::Object(basic));
    }
    object
}

/// Those of a claim or of a template; none for another kind.
fn requests(object: &mut Value) -> impl Iterator<Item = &mut Map> {
    let path: &[_] = if object["spec"].get("spec").is_some() {
        &["spec", "spec", "devices", "requests"]
    } else {
        &["spec", "devices", "requests"]
    };
    structs_at(object, path)
}

/// Those of a slice; none for another kind.
fn devices(object: &mut Value) -> impl Iterator<Item = &mut Map> {
    structs_at(object, &["spec", "devices"])
}

fn structs_at<'a>(
    object: &'a mut Value,
    path: &'static [&'static str],
) -> impl Iterator<Item = &'a mut Map> {
    let list = path.iter().try_fold(object, |it, name| it.get_mut(*name));
    let items = list.and_then(Value::as_array_mut).into_iter().flatten();
    items.filter_map(Value::as_object_mut)
}

fn take_all_but(fields: &mut Map, kept: &[&str]) -> Map {
    let mut taken = fields.clone();
    taken.retain(|name, _| !kept.contains(&name.as_str()));
    fields.retain(|name, _| kept.contains(&name.as_str()));
    taken
}

fn flatten(fields: &mut Map, inner: &str) {
    if let Some(Value::Object(inner)) = fields.remove(inner) {
        for (name, value) in inner {
            fields.insert(name, value);
        }
    }
}

/// Kubernetes converts before it validates, so findings have the paths of v1.
struct ValidatedAsV1<S> {
    kind: &'static str,
    release: Release,
    strategy: S,
}

impl<S: Strategy> Strategy for ValidatedAsV1<S> {
    /// Kubernetes also converts before it drops, so a request stays an exact one, which needs a class.
    fn keeps_gated_fields(&self, new: &Value) -> bool {
        requests(&mut new.clone()).any(|request| {
            let has_class = request.get("deviceClassName").is_some_and(|it| it != "");
            !has_class && request.iter().any(is_of_exact_request)
        })
    }

    fn prepare_create(&self, new: &mut Editor, context: &Context) {
        if !self.keeps_gated_fields(new.raw()) {
            self.strategy.prepare_create(new, context);
        }
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        if !self.keeps_gated_fields(new.raw()) {
            self.strategy.prepare_update(new, old, context);
        }
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let ty = &Kind::builtin(V1, self.kind).ty;
        let convert = |object: Cursor| {
            let mut object = to_v1(object.value().clone());
            // It was canonical in the other version, so only its zeros can change.
            let _ = skiff_schema::canonicalize(&mut object, ty);
            object
        };
        let converted = convert(new);
        let old = old.map(convert);

        let ((), mut findings) = Report::gather(|report| {
            let new = Cursor::reporting(&converted, ty, report);
            let old = old.as_ref().map(|old| Cursor::new(old, ty));
            self.strategy.validate(new, old, context);
        });

        if declarative::is_enforced(self.release) {
            let covered = findings
                .iter_mut()
                .filter(|it| declarative::covers(it, self.release));
            covered.for_each(use_own_path);
        }
        new.adopt(findings);
    }

    fn warnings(
        &self,
        new: Cursor,
        old: Option<Cursor>,
        context: &Context,
        warnings: &mut Vec<String>,
    ) {
        self.strategy.warnings(new, old, context, warnings);
    }
}

fn use_own_path(finding: &mut FieldError) {
    finding.path = if finding.path.starts_with("spec.devices[") {
        finding.path.replacen("].", "].basic.", 1)
    } else {
        finding.path.replacen("].exactly.", "].", 1)
    };
}
