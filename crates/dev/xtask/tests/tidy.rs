//! House rules: which crates may depend on which, and how source files are laid out.

use std::fs;
use std::path::{Path, PathBuf};

fn crates() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .unwrap()
}

#[test]
fn dependencies_point_one_way() {
    let server = "skiff-apiserver skiff-store skiff-kinds skiff-auth skiff-admission skiff-schema skiff-merge";
    let rules = [
        (
            "value meta cel schema structural merge kinds openapi quota",
            "tokio hyper kube skiff-store skiff-apiserver skiff-runtime",
        ),
        (
            "store",
            "hyper skiff-meta skiff-schema skiff-kinds skiff-apiserver",
        ),
        ("auth admission", "skiff-store skiff-kinds skiff-apiserver"),
        (
            "runtime controller scheduler kubelet-stub robustness",
            server,
        ),
        (
            "bench diagnose",
            "skiff-apiserver skiff-store skiff-kinds skiff-auth skiff-admission skiff-merge",
        ),
        ("apiserver", "kube skiff-runtime"),
    ];
    for (names, forbidden) in rules {
        for name in names.split(' ') {
            let manifest = fs::read_to_string(crates().join(name).join("Cargo.toml")).unwrap();
            let section = manifest
                .split_once("[dependencies]")
                .unwrap()
                .1
                .split("\n[")
                .next()
                .unwrap();
            let mut dependencies = section
                .lines()
                .filter_map(|line| line.split(['.', ' ']).next());
            assert_eq!(
                dependencies.find(|used| forbidden.split(' ').any(|banned| banned == *used)),
                None,
                "in {name}"
            );
        }
    }
}

/// Building the whole workspace would hide a package that leaves the choice to the others.
#[test]
fn each_package_that_uses_kube_picks_its_api_version() {
    let mut checked = 0;
    for folder in crates()
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
    {
        let mut tree = std::process::Command::new(env!("CARGO"));
        tree.args([
            "tree",
            "--frozen",
            "--edges=normal",
            "--prefix=none",
            "--format={p} {f}",
        ]);
        let output = tree.current_dir(crates().join(&folder)).output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        for line in str::from_utf8(&output.stdout)
            .unwrap()
            .lines()
            .filter(|line| line.starts_with("k8s-openapi "))
        {
            assert!(
                line.contains("v1_34"),
                "{} does not build on its own",
                folder.display()
            );
            checked += 1;
        }
    }
    assert!(checked > 0);
}

#[test]
fn each_file_states_its_one_job_and_stays_short() {
    let mut pending: Vec<PathBuf> = vec![crates().into()];
    let mut checked = 0;
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let source = fs::read_to_string(&path).unwrap();
            assert!(
                source.starts_with("//! "),
                "{} must open with what it is for",
                path.display()
            );
            assert!(
                source.lines().count() <= 500,
                "{} probably has two jobs",
                path.display()
            );
            checked += 1;
        }
    }
    assert!(checked > 100);
}
