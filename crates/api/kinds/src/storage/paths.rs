//! The rules for file paths inside volumes.

use skiff_meta::names::Flaws;

pub(crate) fn no_backsteps(path: &str) -> Flaws {
    Flaws::from_iter(
        path.split('/')
            .any(|part| part == "..")
            .then(|| "must not contain '..'".into()),
    )
}

/// A relative path that stays below its start.
pub(crate) fn descending(path: &str) -> Flaws {
    let mut flaws = no_backsteps(path);
    flaws.extend(
        path.starts_with('/')
            .then(|| "must be a relative path".into()),
    );
    flaws
}

/// The same, clear of the names that the kubelet uses to swap files in.
pub(crate) fn unreserved(path: &str) -> Flaws {
    let mut flaws = descending(path);
    flaws.extend(
        (path.starts_with("..") && !path.starts_with("../"))
            .then(|| "must not start with '..'".into()),
    );
    flaws
}
