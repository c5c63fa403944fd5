//! The roles and bindings that a new cluster has, read from the files under `policy/`.
//!
//! A line `ClusterRole NAME` or `Role NAME NAMESPACE` opens a role. The lines after it, with lists joined by commas:
//!
//! - `allow VERBS GROUPS RESOURCES [NAMES]`: a rule. The core group is written `core`.
//! - `paths VERBS URLS`: a rule for non-resource URLs.
//! - `more-paths URLS`: more URLs for the rule before.
//! - `aggregated`: the role collects the rules of those that say `part-of` it.
//! - `bind NAME [KIND=SUBJECT...]`: a binding of the role. A service account is written `NAMESPACE/NAME`.
//!
//! Any line may end in `if` and conditions, all of which must hold: `since=VERSION`, `until=VERSION`, or the name of a
//! gate that is on. A role that is left out takes its lines with it.

use skiff_release::{Gate, Release, Span};
use skiff_schema::PlainEditor;
use skiff_value::{Value, json};

use super::policy::RBAC_GROUP;
use super::rule::Rule;

const FILES: [&str; 2] = [
    include_str!("../../../policy/kubernetes.txt"),
    include_str!("../../../policy/skiff.txt"),
];

#[derive(Default)]
struct Role {
    kind: &'static str,
    name: &'static str,
    namespace: Option<&'static str>,
    aggregated: bool,
    part_of: Option<&'static str>,
    rules: Vec<Rule>,
    /// The name and the subjects of each.
    bindings: Vec<(&'static str, Vec<Value>)>,
}

/// Kubernetes' default roles and bindings, and those of skiff's components, as complete objects.
///
/// `admin`, `edit` and `view` come with their aggregated rules filled in.
pub fn bootstrap_policy(release: Release) -> Vec<Value> {
    let roles = read(release);
    let mut objects = Vec::new();
    for role in &roles {
        objects.push(role_object(role, &roles));
        for (name, subjects) in &role.bindings {
            objects.push(binding_object(role, name, subjects));
        }
    }
    objects
}

fn role_object(role: &Role, roles: &[Role]) -> Value {
    let mut object = new_object(role.kind, role.name, role.namespace);
    let mut editor = PlainEditor::of(&mut object, "rbac.v1.ClusterRole");

    editor.set("rules", json!(effective_rules(role, roles)));
    if let Some(whole) = role.part_of {
        editor.put("metadata.labels", &aggregation_label(whole), "true");
    }
    if role.aggregated {
        let selector = json!({"matchLabels": {(aggregation_label(role.name)): "true"}});
        editor.push("aggregationRule.clusterRoleSelectors", selector);
    }
    object
}

fn binding_object(role: &Role, name: &str, subjects: &[Value]) -> Value {
    let mut object = new_object(&format!("{}Binding", role.kind), name, role.namespace);
    let mut editor = PlainEditor::of(&mut object, "rbac.v1.RoleBinding");

    editor.set(
        "roleRef",
        json!({"apiGroup": RBAC_GROUP, "kind": role.kind, "name": role.name}),
    );
    if !subjects.is_empty() {
        editor.set("subjects", json!(subjects));
    }
    object
}

/// The rules that a default ClusterRole starts with.
pub(crate) fn rules_of(name: &str, release: Release) -> Vec<Rule> {
    read(release)
        .into_iter()
        .filter(|role| role.name == name)
        .flat_map(|role| role.rules)
        .collect()
}

/// The lines that a release has, without their conditions.
fn lines(release: Release) -> impl Iterator<Item = &'static str> {
    let mut has_role = true;
    let all = FILES.iter().flat_map(|file| file.lines());
    all.filter(|line| !line.starts_with('#'))
        .filter_map(move |line| {
            let (line, conditions) = line.split_once(" if ").unwrap_or((line, ""));
            let has_line = conditions.is_empty() || hold(conditions, release);
            if !line.starts_with(' ') {
                has_role = has_line;
            }
            (has_role && has_line).then_some(line)
        })
}

fn hold(conditions: &str, release: Release) -> bool {
    let malformed =
        || -> bool { unreachable!("the built-in policy has malformed conditions: {conditions}") };
    let is_on = |name| Gate::named(name).map_or_else(malformed, |gate| release.on(gate));

    let span = Span::from_words(conditions.split(' '));
    let mut gates = conditions.split(' ').filter(|word| !word.contains('='));
    span.map_or_else(|_| malformed(), |span| release.has(span)) && gates.all(is_on)
}

fn read(release: Release) -> Vec<Role> {
    let list = |text: &str| text.split(',').map(str::to_owned).collect::<Vec<_>>();
    let mut roles: Vec<Role> = Vec::new();
    for line in lines(release) {
        let words: Vec<&'static str> = line.split_whitespace().collect();
        match (words.as_slice(), roles.last_mut()) {
            ([kind @ ("ClusterRole" | "Role"), name, rest @ ..], _) => {
                roles.push(Role {
                    kind,
                    name,
                    namespace: rest.first().copied(),
                    ..Role::default()
                });
            }
            (["allow", verbs, groups, resources, names @ ..], Some(role)) => {
                role.rules.push(Rule {
                    verbs: list(verbs),
                    api_groups: groups
                        .split(',')
                        .map(|group| if group == "core" { "" } else { group }.to_owned())
                        .collect(),
                    resources: list(resources),
                    resource_names: names.iter().copied().flat_map(list).collect(),
                    paths: Vec::new(),
                })
            }
            (["paths", verbs, paths], Some(role)) => {
                role.rules.push(Rule {
                    verbs: list(verbs),
                    paths: list(paths),
                    ..Rule::default()
                });
            }
            (["more-paths", paths], Some(role)) => {
                if let Some(rule) = role.rules.last_mut() {
                    rule.paths.extend(list(paths));
                    rule.paths.sort();
                }
            }
            (["aggregated"], Some(role)) => role.aggregated = true,
            (["part-of", whole], Some(role)) => role.part_of = Some(whole),
            (["bind", name, subjects @ ..], Some(role)) => {
                role.bindings
                    .push((name, subjects.iter().copied().map(subject).collect()));
            }
            _ => unreachable!("the built-in policy has a malformed line: {line}"),
        }
    }
    roles
}

fn subject(text: &str) -> Value {
    let (kind, name) = text.split_once('=').unwrap_or(("User", text));
    match name.split_once('/') {
        Some((namespace, name)) => json!({"kind": kind, "namespace": namespace, "name": name}),
        None => json!({"apiGroup": RBAC_GROUP, "kind": kind, "name": name}),
    }
}

fn effective_rules<'a>(role: &'a Role, roles: &'a [Role]) -> Vec<&'a Rule> {
    let parts = roles
        .iter()
        .filter(|part| role.aggregated && part.part_of == Some(role.name));
    role.rules
        .iter()
        .chain(parts.flat_map(|part| effective_rules(part, roles)))
        .collect()
}

fn aggregation_label(whole: &str) -> String {
    format!("{RBAC_GROUP}/aggregate-to-{whole}")
}

fn new_object(kind: &str, name: &str, namespace: Option<&str>) -> Value {
    let mut object = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": kind,
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/bootstrapping": "rbac-defaults"},
            "annotations": {"rbac.authorization.kubernetes.io/autoupdate": "true"},
        },
    });
    if let Some(namespace) = namespace {
        PlainEditor::of(&mut object, "rbac.v1.Role").set("metadata.namespace", namespace);
    }
    object
}
