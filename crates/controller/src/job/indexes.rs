//! Sets of completion indexes, as a Job's status writes them: `1,3-5`.

use std::fmt;

/// Inclusive ranges, ordered and apart.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Indexes(Vec<(i64, i64)>);

impl Indexes {
    /// What is not below `limit`, or not a number, is left out.
    pub(super) fn parse(text: &str, limit: i64) -> Self {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            Some((
                first.parse().ok()?,
                last.parse::<i64>().ok()?.min(limit - 1),
            ))
            .filter(|(first, last)| first <= last)
        };
        Self::merged(text.split(',').filter_map(range).collect())
    }

    pub(super) fn with(self, more: impl Iterator<Item = i64>) -> Self {
        Self::merged(
            self.0
                .into_iter()
                .chain(more.map(|index| (index, index)))
                .collect(),
        )
    }

    pub(super) fn union(&self, other: &Self) -> Self {
        Self::merged([&self.0[..], &other.0[..]].concat())
    }

    fn merged(mut ranges: Vec<(i64, i64)>) -> Self {
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1 + 1;
            kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
            touches
        });
        Self(ranges)
    }

    pub(super) fn count(&self) -> i64 {
        self.0.iter().map(|(first, last)| last - first + 1).sum()
    }

    pub(super) fn contains(&self, index: i64) -> bool {
        self.0
            .get(self.0.partition_point(|(_, last)| *last < index))
            .is_some_and(|(first, _)| *first <= index)
    }

    /// The others below `limit`, lowest first.
    pub(super) fn gaps(&self, limit: i64) -> impl Iterator<Item = i64> {
        let starts = [0]
            .into_iter()
            .chain(self.0.iter().map(|(_, last)| last + 1));
        starts
            .zip(self.0.iter().map(|(first, _)| *first).chain([limit]))
            .flat_map(|(start, end)| start..end)
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let item = |&(first, last): &(i64, i64)| match last - first {
            0 => first.to_string(),
            1 => format!("{first},{last}"),
            _ => format!("{first}-{last}"),
        };
        out.write_str(&self.0.iter().map(item).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indexes_merge_and_leave_gaps() {
        for (text, more, expected, gaps) in [
            ("", &[][..], "", "01234567"),
            ("1,3", &[0, 3], "0,1,3", "24567"),
            ("0-2,x,6-99999999999,12", &[3], "0-3,6,7", "45"),
        ] {
            let indexes = Indexes::parse(text, 8).with(more.iter().copied());
            assert_eq!(indexes.to_string(), expected);
            assert_eq!(
                indexes
                    .gaps(8)
                    .map(|gap| gap.to_string())
                    .collect::<String>(),
                gaps
            );
            assert_eq!(
                (0..8).filter(|index| indexes.contains(*index)).count() as i64,
                indexes.count()
            );
        }
    }
}
