//! The objects that `-f` names.

use std::path::PathBuf;

use skiff_files::{Manifest, Subfolders, read_manifests};

use crate::Error;

/// Objects to apply, in their order.
pub struct Manifests(pub(super) Vec<Manifest>);

impl Manifests {
    /// `-` is standard input. If the user has named a `namespace`, no object may name another.
    pub fn read(paths: &[PathBuf], namespace: Option<&str>) -> Result<Self, Error> {
        let mut all = Vec::new();
        for path in paths {
            all.extend(read_manifests(path, Subfolders::LeftOut)?);
        }
        if all.is_empty() {
            return Err(Error::Input("there is no object to apply; check -f".into()));
        }

        for manifest in &all {
            if let Some((own, named)) = manifest
                .namespace()
                .zip(namespace)
                .filter(|(own, named)| own != named)
            {
                return Err(manifest
                    .error(format!("its namespace is {own}, but -n says {named}"))
                    .into());
            }
        }

        Ok(Self(all))
    }

    /// Whether the definition of its kind is among these.
    pub(super) fn define(&self, manifest: &Manifest) -> bool {
        let mut definitions = self
            .0
            .iter()
            .filter(|it| it.is("apiextensions.k8s.io", "CustomResourceDefinition"));
        definitions.any(|it| manifest.is(it.text("/spec/group"), it.text("/spec/names/kind")))
    }
}
