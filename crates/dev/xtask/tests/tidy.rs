//! House rules for packages, source files and documentation.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(3)
        .unwrap()
}

/// Every file below `folder` of the repository whose name ends so.
fn files(folder: &str, ending: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut pending = vec![repository().join(folder)];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.to_string_lossy().ends_with(ending) {
            found.push(path);
        }
    }
    assert!(!found.is_empty(), "{folder} has no {ending}");
    found
}

/// Building the whole workspace would hide a package that leaves the choice to the others. The library must leave it to
/// its user, so the crates that it is made of pick one only for their tests.
#[test]
fn each_package_that_uses_kube_picks_its_api_version() {
    let mut checked = 0;
    for manifest in files("crates", "Cargo.toml") {
        let mut tree = Command::new(env!("CARGO"));
        tree.args([
            "tree",
            "--frozen",
            "--edges=normal,dev",
            "--prefix=none",
            "--format={p} {f}",
        ]);
        let output = tree
            .current_dir(manifest.parent().unwrap())
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );

        let lines = str::from_utf8(&output.stdout).unwrap().lines();
        for line in lines.filter(|line| line.starts_with("k8s-openapi ")) {
            assert!(
                line.contains("v1_3"),
                "{} does not build on its own",
                manifest.display()
            );
            checked += 1;
        }
    }
    assert!(checked > 0);
}

#[test]
fn each_file_states_its_one_job_and_stays_short() {
    let mut faults = Vec::new();
    for path in files("crates", ".rs") {
        let source = fs::read_to_string(&path).unwrap();
        if !source.starts_with("//! ") {
            faults.push(format!("{} must open with what it is for", path.display()));
        }
        if source.lines().count() > 500 {
            faults.push(format!("{} probably has two jobs", path.display()));
        }
    }
    assert_eq!(faults, [""; 0]);
}

fn pages() -> Vec<PathBuf> {
    let at_the_top =
        ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(|name| repository().join(name));
    [files("docs", ".md"), at_the_top.into()].concat()
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter_map(|line| line.strip_prefix('#'));
    let anchor = |heading: &str| {
        let words = heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-");
        words.replace(
            |letter: char| !letter.is_alphanumeric() && letter != '-',
            "",
        )
    };
    headings.map(anchor).collect()
}

#[test]
fn each_link_in_the_documentation_leads_somewhere() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());

        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name("").join(file)
            };
            let has_anchor =
                || anchors(&fs::read_to_string(&target).unwrap()).contains(&anchor.into());
            if !target.exists() || !anchor.is_empty() && !has_anchor() {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn each_path_and_test_that_the_documentation_names_exists() {
    let read = |path: &PathBuf| fs::read_to_string(path).unwrap();
    let source: String = files("crates", ".rs").iter().map(read).collect();

    let mut missing = Vec::new();
    for page in pages() {
        for quoted in read(&page).split('`').skip(1).step_by(2) {
            let is_path = quoted.starts_with("crates/") && !quoted.contains(' ');
            let is_test = page.ends_with("guarantees.md") && quoted.matches('_').count() > 2;
            if is_path && !repository().join(quoted).exists()
                || is_test && !source.contains(&format!("fn {quoted}("))
            {
                missing.push(format!("{}: {quoted}", page.display()));
            }
        }
    }
    assert_eq!(missing, [""; 0]);
}
