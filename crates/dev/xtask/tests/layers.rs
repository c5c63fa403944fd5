//! Which crates may depend on which, directly or through others. `docs/architecture.md` draws the layers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// Each folder under `crates`, and the folders whose crates its own may reach.
const LAYERS: [(&str, &str); 12] = [
    ("api", "api"),
    ("net", "api net"),
    ("server", "api net server"),
    ("apiserver", "api net server"),
    ("client", "api net client"),
    ("controller", "api net client"),
    ("scheduler", "api net client"),
    ("kubelet-stub", "api net client"),
    ("tools", "api net client tools"),
    ("dev", "api net client"),
    (
        "cluster",
        "api net server client apiserver controller scheduler kubelet-stub",
    ),
    (
        "skiff",
        "api net server client apiserver controller scheduler kubelet-stub tools cluster",
    ),
];

/// A folder under `crates`, and what its crates must never reach.
const FORBIDDEN: [(&str, &str); 6] = [
    ("api", "tokio hyper kube"),
    ("net", "kube"),
    ("server", "kube"),
    ("server/store", "skiff-meta skiff-schema skiff-kinds"),
    ("server/auth", "skiff-store skiff-kinds"),
    ("server/admission", "skiff-store skiff-kinds"),
];

struct Package {
    /// Relative to `crates`; `None` for anything outside it.
    folder: Option<String>,
    dependencies: Vec<String>,
}

/// Third-party crates are not followed further.
fn workspace() -> BTreeMap<String, Package> {
    let arguments = ["metadata", "--frozen", "--no-deps", "--format-version=1"];
    let output = Command::new(env!("CARGO"))
        .args(arguments)
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let crates = Path::new(metadata["workspace_root"].as_str().unwrap()).join("crates");

    let read = |package: &Value| {
        let folder = Path::new(package["manifest_path"].as_str().unwrap())
            .parent()
            .unwrap();
        let dependencies = package["dependencies"].as_array().unwrap().iter();
        Package {
            folder: folder
                .strip_prefix(&crates)
                .ok()
                .map(|folder| folder.display().to_string()),
            dependencies: dependencies
                .filter(|used| used["kind"].is_null())
                .map(name)
                .collect(),
        }
    };
    let packages = metadata["packages"].as_array().unwrap().iter();
    packages
        .map(|package| (name(package), read(package)))
        .collect()
}

fn name(package: &Value) -> String {
    package["name"].as_str().unwrap().into()
}

fn reached_from<'a>(
    start: &'a Package,
    workspace: &'a BTreeMap<String, Package>,
) -> BTreeSet<&'a str> {
    let mut reached = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(package) = pending.pop() {
        let new = package
            .dependencies
            .iter()
            .filter(|name| reached.insert(name.as_str()));
        pending.extend(new.filter_map(|name| workspace.get(name)));
    }
    reached
}

fn layer(package: &Package) -> Option<&str> {
    package.folder.as_deref()?.split('/').next()
}

#[test]
fn each_crate_reaches_only_the_layers_below_it() {
    let workspace = workspace();
    let mut faults = Vec::new();

    for (name, package) in &workspace {
        let Some(own) = layer(package).filter(|layer| *layer != "protoc-shim") else {
            continue;
        };
        let allowed = LAYERS.iter().find(|(layer, _)| *layer == own);
        let (_, allowed) = allowed.unwrap_or_else(|| panic!("{name} is in no known layer"));

        for used in reached_from(package, &workspace) {
            let other = workspace.get(used).and_then(layer);
            if other.is_some_and(|other| !allowed.split(' ').any(|layer| layer == other)) {
                faults.push(format!("{name} reaches {used}"));
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn no_crate_reaches_what_it_must_never_know() {
    let workspace = workspace();
    for (folder, forbidden) in FORBIDDEN {
        let is_inside = |package: &Package| {
            package
                .folder
                .as_ref()
                .is_some_and(|own| Path::new(own).starts_with(folder))
        };
        assert!(workspace.values().any(is_inside), "no crate is in {folder}");

        for (name, package) in workspace.iter().filter(|(_, package)| is_inside(package)) {
            let reached = reached_from(package, &workspace);
            assert_eq!(
                forbidden.split(' ').find(|banned| reached.contains(banned)),
                None,
                "in {name}"
            );
        }
    }
}
