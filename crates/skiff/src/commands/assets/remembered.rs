//! The version of Kubernetes that a folder of links remembers.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use skiff_release::Version;

const FILE: &str = "kubernetes-version";
/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// In one step, since another suite may be starting from the same folder.
pub(super) fn write(folder: &Path, version: Version) -> io::Result<()> {
    let draft = folder.join(format!("{FILE}.{}", uuid::Uuid::new_v4().simple()));
    writeln!(fs::File::create(&draft)?, "{version}")?;
    fs::rename(draft, folder.join(FILE))
}

/// As it is written, for the program that was started under this name. A launcher may have linked to our link.
pub(super) fn read(program: &Path) -> Option<String> {
    let started = match program.components().count() {
        1 => super::on_path(program)?,
        _ => program.into(),
    };

    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let text = std::iter::successors(Some(started), next)
        .take(MAX_LINKS)
        .find_map(|link| fs::read_to_string(link.with_file_name(FILE)).ok())?;
    Some(text.trim_start_matches('\u{feff}').trim().into())
}
