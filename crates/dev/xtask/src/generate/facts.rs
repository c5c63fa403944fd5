//! Turns Go declarations into the field-facts table. `crates/api/schema/src/facts.rs` describes the format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anyhow::{Context, Result, bail};
use skiff_release::{Span, Version};

use super::gates::Gates;
use super::go::{Body, Declarations, GoField, GoType, package_name};
use super::{Modules, NOTICE, modules, union};

/// A release may lack some of them.
const PACKAGES: &[&str] = &[
    "api/admission/v1",
    "api/admissionregistration/v1",
    "api/admissionregistration/v1alpha1",
    "api/admissionregistration/v1beta1",
    "api/apidiscovery/v2",
    "api/apps/v1",
    "api/authentication/v1",
    "api/authorization/v1",
    "api/autoscaling/v1",
    "api/autoscaling/v2",
    "api/batch/v1",
    "api/certificates/v1",
    "api/certificates/v1alpha1",
    "api/certificates/v1beta1",
    "api/coordination/v1",
    "api/coordination/v1alpha2",
    "api/coordination/v1beta1",
    "api/core/v1",
    "api/discovery/v1",
    "api/events/v1",
    "api/flowcontrol/v1",
    "api/networking/v1",
    "api/networking/v1beta1",
    "api/node/v1",
    "api/policy/v1",
    "api/rbac/v1",
    "api/resource/v1",
    "api/resource/v1alpha3",
    "api/resource/v1beta1",
    "api/resource/v1beta2",
    "api/scheduling/v1",
    "api/scheduling/v1alpha3",
    "api/scheduling/v1beta1",
    "api/storage/v1",
    "api/storage/v1alpha1",
    "api/storage/v1beta1",
    "api/storagemigration/v1",
    "api/storagemigration/v1beta1",
    "apiextensions-apiserver/pkg/apis/apiextensions/v1",
    "apimachinery/pkg/apis/meta/v1",
    "kube-aggregator/pkg/apis/apiregistration/v1",
];

/// Go types that the schema engine knows by a name of its own.
const LEAVES: &[(&str, &str)] = &[
    ("string", "string"),
    ("bool", "bool"),
    ("int32", "int32"),
    ("int64", "int64"),
    ("float64", "double"),
    ("interface{}", "json"),
    ("pkg.types.NodeName", "string"),
    ("pkg.types.UID", "string"),
    ("meta.v1.Time", "time"),
    ("meta.v1.MicroTime", "microtime"),
    ("api.resource.Quantity", "quantity"),
    ("util.intstr.IntOrString", "intorstring"),
    ("meta.v1.FieldsV1", "fields"),
    ("pkg.runtime.RawExtension", "raw"),
    ("apiextensions.v1.JSON", "json"),
    ("apiextensions.v1.JSONSchemaPropsOrArray", "schemaorarray"),
    ("apiextensions.v1.JSONSchemaPropsOrBool", "schemaorbool"),
    (
        "apiextensions.v1.JSONSchemaPropsOrStringArray",
        "schemaorstrings",
    ),
];

/// The structs of one release, by name.
type Structs = BTreeMap<String, Shape>;

struct Shape {
    is_atomic: bool,
    /// Each field's columns.
    fields: Vec<Vec<String>>,
    /// The markers of the fields that name a gate, by the field's name.
    gates: BTreeMap<String, String>,
}

pub(super) fn table(releases: &[Modules], gates: &Gates) -> Result<String> {
    let releases: Vec<_> = releases.iter().map(read).collect::<Result<_>>()?;
    let names: BTreeSet<_> = releases.iter().flat_map(Structs::keys).collect();

    let mut out = format!("# {NOTICE}\n");
    for name in names {
        let shapes: Vec<_> = releases.iter().map(|structs| structs.get(name)).collect();
        write_struct(&mut out, name, &shapes, gates)?;
    }
    Ok(out)
}

/// `shapes` has the struct as each version declares it.
fn write_struct(
    out: &mut String,
    name: &str,
    shapes: &[Option<&Shape>],
    gates: &Gates,
) -> Result<()> {
    let heads = shapes
        .iter()
        .map(|shape| shape.iter().map(|shape| shape.is_atomic).collect());
    let [(is_atomic, span)] = union(heads)[..] else {
        bail!("{name} comes back after it went, or changes how it is merged");
    };
    let atomic = if is_atomic { "\tatomic" } else { "" };
    writeln!(out, "{name}{atomic}{}", span_columns(span, Span::ALL))?;

    let fields = shapes
        .iter()
        .map(|shape| shape.iter().flat_map(|shape| &shape.fields).collect());
    for (columns, field_span) in union(fields) {
        write!(out, "\t{}", columns.join("\t"))?;

        // A field loses its marker some time after its gate is locked, and a few markers name no gate.
        let mut markers = shapes.iter().flatten().rev();
        let marker = markers.find_map(|shape| shape.gates.get(&columns[0]));
        let named = marker.into_iter().flat_map(|marker| marker.split(','));
        let named: Vec<_> = named.filter(|gate| gates.contains(gate)).collect();
        if !named.is_empty() {
            write!(out, "\tgates={}", named.join(","))?;
        }
        writeln!(out, "{}", span_columns(field_span, span))?;
    }
    Ok(())
}

/// The ends of `span` that are not those of `within`.
fn span_columns(span: Span, within: Span) -> String {
    let column = |name, end: Version, usual| match end == usual {
        true => String::new(),
        false => format!("\t{name}={end}"),
    };
    column("since", span.since, within.since) + &column("until", span.until, within.until)
}

fn read(modules: &Modules) -> Result<Structs> {
    let mut go = Declarations::default();
    for package in PACKAGES {
        for path in modules::entries(&modules.path(package)?) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.ends_with(".go") && !name.ends_with("_test.go") && !name.contains("generated") {
                go.read(&package_name(package), &modules::read(&path)?);
            }
        }
    }

    let mut structs = structs(&go).with_context(|| format!("in {}", modules.version))?;
    keep_reachable(&mut structs, &super::apis::kinds(modules)?);
    Ok(structs)
}

fn structs(go: &Declarations) -> Result<Structs> {
    let mut structs = Structs::new();
    for (name, declaration) in &go.types {
        let Body::Struct(fields) = &declaration.body else {
            continue;
        };

        let on_the_wire = fields.iter().all(|field| field.tag("json").is_some());
        if !on_the_wire || LEAVES.iter().any(|leaf| leaf.0 == name) {
            continue;
        }

        let package = name.rsplit_once('.').map_or("", |parts| parts.0);
        let mut shape = Shape {
            is_atomic: declaration.markers.get("structType") == Some("atomic"),
            fields: Vec::new(),
            gates: BTreeMap::new(),
        };
        for field in fields.iter().filter(|field| field.tag("json") != Some("-")) {
            let columns = columns(go, package, field).with_context(|| format!("in {name}"))?;
            let gates: Vec<_> = field.markers.all("featureGate").collect();
            if !gates.is_empty() {
                shape.gates.insert(columns[0].clone(), gates.join(","));
            }
            shape.fields.push(columns);
        }
        structs.insert(name.clone(), shape);
    }
    Ok(structs)
}

/// A prerelease package keeps the types of kinds that it served years ago. Only those of the `served` kinds stay.
fn keep_reachable(structs: &mut Structs, served: &BTreeSet<String>) {
    let is_root = |name: &&String| {
        let is_stable = !name.contains("alpha") && !name.contains("beta");
        is_stable || served.contains(name.trim_end_matches("List"))
    };
    let mut waiting: Vec<_> = structs.keys().filter(is_root).cloned().collect();

    let mut reached = BTreeSet::new();
    while let Some(name) = waiting.pop() {
        if let Some(shape) = structs.get(&name).filter(|_| reached.insert(name)) {
            let types = shape.fields.iter().map(|columns| &columns[2]);
            waiting.extend(
                types.map(|ty| ty.trim_start_matches(['*', '^', '[', ']', '{', '}']).into()),
            );
        }
    }
    structs.retain(|name, _| reached.contains(name));
}

fn columns(go: &Declarations, package: &str, field: &GoField) -> Result<Vec<String>> {
    let mut json = field.tag("json").unwrap_or_default().split(',');
    let name = json.next().filter(|name| !name.is_empty()).unwrap_or("...");
    let options: Vec<_> = json.filter(|option| option.starts_with("omit")).collect();
    let number = field
        .tag("protobuf")
        .and_then(|tag| tag.split(',').nth(1))
        .unwrap_or("0");

    let mut columns = vec![name.into(), number.into(), type_text(go, &field.ty)?];
    let markers = &field.markers;
    let optional = markers.get("optional").is_some() || options.contains(&"omitempty");
    columns.extend(options.iter().map(ToString::to_string));
    if name != "..." && (markers.get("required").is_some() || !optional) {
        columns.push("required".into());
    }

    let keys = markers.all("listMapKey").collect::<Vec<_>>().join(",");
    let default = markers
        .get("default")
        .map(|default| match default.strip_prefix("ref(") {
            Some(constant) => {
                let constant = format!("{package}.{}", constant.trim_end_matches(')'));
                go.constants
                    .get(&constant)
                    .map(|found| format!("{:?}", found.1))
                    .context(constant)
            }
            None => Ok(default.to_owned()),
        });

    let facts = [
        ("list", markers.get("listType").map(String::from)),
        ("keys", (!keys.is_empty()).then_some(keys)),
        (
            "merge",
            markers
                .get("mapType")
                .or(markers.get("structType"))
                .map(String::from),
        ),
        ("patch", field.tag("patchStrategy").map(String::from)),
        ("patchkey", field.tag("patchMergeKey").map(String::from)),
        ("default", default.transpose()?),
        ("enum", enumeration(go, &field.ty)),
    ];
    columns.extend(
        facts
            .into_iter()
            .filter_map(|(name, value)| Some(format!("{name}={}", value?))),
    );
    Ok(columns)
}

fn type_text(go: &Declarations, ty: &GoType) -> Result<String> {
    Ok(match ty {
        GoType::Slice(item) if **item == GoType::Name("byte".into()) => "bytes".into(),
        GoType::Pointer(inner) => format!("*{}", type_text(go, inner)?),
        GoType::Slice(item) => format!("[]{}", type_text(go, item)?),
        GoType::Map(value) => format!("{{}}{}", type_text(go, value)?),
        GoType::Name(name) => match (
            LEAVES.iter().find(|leaf| leaf.0 == name),
            go.types.get(name),
        ) {
            (Some(leaf), _) => leaf.1.into(),
            (None, None) => bail!("unknown type {name}"),
            (None, Some(declaration)) => match &declaration.body {
                Body::Struct(_) => name.clone(),
                Body::Named(inner) if declaration.markers.get("protobuf.nullable").is_some() => {
                    format!("^{}", type_text(go, inner)?)
                }
                Body::Named(inner) => type_text(go, inner)?,
            },
        },
    })
}

fn enumeration(go: &Declarations, ty: &GoType) -> Option<String> {
    let name = match ty {
        GoType::Name(name) => name,
        GoType::Pointer(inner) | GoType::Slice(inner) | GoType::Map(inner) => {
            return enumeration(go, inner);
        }
    };
    let markers = &go.types.get(name)?.markers;
    markers.get("enum").or(markers.get("k8s:enum"))?;
    let values: BTreeSet<_> = go
        .constants
        .values()
        .filter(|found| found.0 == *name)
        .map(|found| &*found.1)
        .collect();
    // An alias of an enumeration in another package has no constants of its own.
    values.first()?;
    Some(values.into_iter().collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_and_markers_become_columns() {
        let source = r#"
import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)
// +enum
type Colour string
const (
	Red Colour = "red"
	Blue Colour = "blue"
)
// +structType=atomic

// Boat floats.
type Boat struct {
	Hull `json:",inline" protobuf:"bytes,1,opt,name=hull"`
	// +default=ref(Red)
	Colour *Colour `json:"colour,omitempty" protobuf:"bytes,2,opt,name=colour"`
	// +listType=set
	Sailed []metav1.Time `json:"sailed" patchStrategy:"merge" protobuf:"bytes,3,rep,name=sailed"`
}
type Hull struct{}
"#;
        let mut go = Declarations::default();
        go.read("sea.v1", source);
        let boat = &structs(&go).unwrap()["sea.v1.Boat"];
        let want = [
            "... 1 sea.v1.Hull",
            "colour 2 *string omitempty default=\"red\" enum=blue,red",
            "sailed 3 []time required list=set patch=merge",
        ];
        let lines: Vec<_> = boat.fields.iter().map(|line| line.join(" ")).collect();
        assert_eq!(lines, want);
        assert!(boat.is_atomic);
    }
}
