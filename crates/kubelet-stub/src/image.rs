//! The parts of an image reference, such as `registry:5000/team/app:1.2@sha256:...`.

/// The image without its tag and digest.
pub(crate) fn repository(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or(image);
    name.rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .map_or(name, |(name, _)| name)
}

/// The registry that a name starts with, and the rest. A first part is a registry only if it looks
/// like a host.
pub(crate) fn split_registry(name: &str) -> Option<(&str, &str)> {
    name.split_once('/')
        .filter(|(first, _)| first.contains(['.', ':']) || *first == "localhost")
}

/// What follows "invalid reference format", if the name is no image's.
pub(crate) fn flaw_in_name(image: &str) -> Option<&'static str> {
    let name = image.split('@').next().unwrap_or(image);
    let (path, tag) = name
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .unwrap_or((name, "latest"));
    let repository = split_registry(path).map_or(path, |(_, rest)| rest);

    let is_word = |word: &str| {
        !word.is_empty()
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    if !repository.split('/').chain([tag]).all(is_word) {
        return Some("");
    }

    repository
        .contains(char::is_uppercase)
        .then_some(": repository name must be lowercase")
}
