//! Holds the codecs against Kubernetes' round-trip fixtures: `testdata/HEAD` of each release's `k8s.io/api`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use skiff_release::Version;
use skiff_schema::protobuf::{self, Envelope};
use skiff_schema::{Findings, Type, builtin_in, canonicalize, conform, json, yaml};
use skiff_value::Value;

use crate::generate::Modules;

pub(crate) fn run() -> Result<()> {
    Version::ALL.iter().try_for_each(|&version| {
        let folder = Modules::download(version)?.path("api/testdata/HEAD")?;
        check_all(&folder, version)
    })
}

#[allow(clippy::print_stdout)]
fn check_all(folder: &Path, version: Version) -> Result<()> {
    let mut unserved = 0;
    let mut passed = 0;
    let mut failed = 0;

    for entry in folder
        .read_dir()
        .with_context(|| format!("cannot read {}", folder.display()))?
    {
        let path = entry?.path();
        let Some(name) = path
            .file_name()
            .and_then(|name| name.to_str()?.strip_suffix(".pb"))
        else {
            continue;
        };

        let Some(ty) = type_of(version, name) else {
            unserved += 1;
            continue;
        };

        match check(&path, ty) {
            Ok(()) => passed += 1,
            Err(error) => {
                println!("FAIL {name}: {error:#}");
                failed += 1;
            }
        }
    }

    println!(
        "roundtrip {version}: {passed} passed, {failed} failed, {unserved} of types that skiff does not serve"
    );
    ensure!(
        passed > 0 && failed == 0,
        "the codecs disagree with the fixtures, or there are none"
    );
    Ok(())
}

/// `rbac.authorization.k8s.io.v1.Role` is `rbac.v1.Role`; the core fixtures include the meta types.
fn type_of(release: Version, name: &str) -> Option<&'static Type> {
    let mut parts = name.rsplit('.');
    let kind = parts.next()?;
    let version = parts.next()?;
    let group = parts.next_back()?;
    builtin_in(release, &format!("{group}.{version}.{kind}"))
        .or_else(|| builtin_in(release, &format!("meta.{version}.{kind}")))
}

fn check(path: &Path, ty: &Type) -> Result<()> {
    let mut findings = Findings::default();
    let twin = json::parse(&std::fs::read(path.with_extension("json"))?, &mut findings)?;
    let from_protobuf = |bytes: &[u8]| -> Result<Value> {
        let mut value = Envelope::open(bytes)?.decode(ty)?;
        canonicalize(&mut value, ty)?;
        Ok(value)
    };

    let fixture = std::fs::read(path)?;
    ensure!(
        from_protobuf(&fixture)? == twin,
        "the protobuf does not decode to its JSON twin"
    );

    let mut encoded = Vec::new();
    protobuf::write(&twin, ty, &mut encoded);
    ensure!(
        from_protobuf(&encoded)? == twin,
        "the JSON does not survive protobuf"
    );

    let mut from_yaml = yaml::parse(&std::fs::read(path.with_extension("yaml"))?, &mut findings)?;
    conform(&mut from_yaml, ty, &mut findings)?;
    ensure!(
        from_yaml == twin,
        "the YAML does not decode to its JSON twin"
    );

    let unknown = findings.into_messages();
    ensure!(unknown.is_empty(), "{}", unknown.join(", "));
    Ok(())
}
