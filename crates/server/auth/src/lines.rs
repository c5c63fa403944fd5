//! The lines of a token or policy file, however an editor has saved it.

/// Each line that is neither blank nor a `#` comment, with its number.
pub(crate) fn numbered(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .flat_map(|line| line.split('\r'));
    (1..).zip(lines).filter(|(_, line)| {
        line.trim_start()
            .chars()
            .next()
            .is_some_and(|first| first != '#')
    })
}
