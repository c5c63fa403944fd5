//! Times in whole seconds, as objects carry them.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use skiff_meta::time::{self, Timestamp};

/// Seconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    /// Cluster time now, rounded down.
    pub fn now() -> Self {
        Self(skiff_clock::now().as_second())
    }

    /// Real time now, by which credentials expire.
    pub fn real_now() -> Self {
        Self(skiff_clock::real_now().as_second())
    }

    /// So many seconds later.
    pub fn plus(self, seconds: i64) -> Self {
        Self(self.0.saturating_add(seconds))
    }

    /// How long it is until `later`, if that is still to come.
    pub fn until(self, later: Self) -> Option<Duration> {
        (later > self).then(|| Duration::from_secs(later.0.abs_diff(self.0)))
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = skiff_value::Text::deserialize(input)?;
        let time = time::parse(&text)
            .ok_or_else(|| D::Error::custom(format!("{text:?} is not a time")))?;
        Ok(Self(time.as_second()))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&time::format(
            Timestamp::from_second(self.0).map_err(serde::ser::Error::custom)?,
        ))
    }
}
