//! Holds the codecs against Kubernetes' round-trip fixtures: `testdata/HEAD` of the api repository.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use skiff_schema::protobuf::{self, Envelope};
use skiff_schema::{Findings, Type, builtin, canonicalize, conform, json, yaml};
use skiff_value::Value;

#[allow(clippy::print_stdout)]
pub(crate) fn run(folder: &Path) -> Result<()> {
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

        let Some(ty) = type_of(name) else {
            println!("{name}: not a type that skiff serves");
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

    println!("roundtrip: {passed} passed, {failed} failed");
    ensure!(
        passed > 0 && failed == 0,
        "the codecs disagree with the fixtures, or there are none"
    );
    Ok(())
}

/// `rbac.authorization.k8s.io.v1.Role` is `rbac.v1.Role`; the core fixtures include the meta types.
fn type_of(name: &str) -> Option<&'static Type> {
    let mut parts = name.rsplit('.');
    let kind = parts.next()?;
    let version = parts.next()?;
    let group = parts.next_back()?;
    builtin(&format!("{group}.{version}.{kind}"))
        .or_else(|| builtin(&format!("meta.{version}.{kind}")))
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
