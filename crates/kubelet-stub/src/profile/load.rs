//! A use of CPU that is constant, or follows a curve over the day.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use skiff_runtime::Time;

use super::values::Cores;

const MINUTES_A_DAY: i64 = 24 * 60;

/// Between two points the load moves in steps of so many minutes. While it holds still,
/// autoscalers have nothing new to read, which is what lets a simulated day pass in seconds.
const STEP_MINUTES: i64 = 5;

/// The points of the curve, in order. There is at least one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Load(Arc<[(TimeOfDay, Cores)]>);

/// Minutes since midnight, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TimeOfDay(i64);

impl Load {
    /// On the line from the point before `time` to the one after it, which may be tomorrow's first.
    pub(crate) fn at(&self, time: Time) -> Cores {
        let points = &*self.0;
        let minute = time.0.div_euclid(60).rem_euclid(MINUTES_A_DAY);
        let passed = points.partition_point(|(at, _)| at.0 <= minute);
        let (start, from) = points[(passed + points.len() - 1) % points.len()];
        let (end, to) = points[passed % points.len()];
        if from == to {
            return from;
        }

        let length = (end.0 - start.0).rem_euclid(MINUTES_A_DAY);
        let elapsed = (minute - start.0).rem_euclid(MINUTES_A_DAY);
        let share = (elapsed - elapsed % STEP_MINUTES) as f64 / length as f64;

        let nanocores = from.0 as f64 + (to.0 as f64 - from.0 as f64) * share;
        Cores(nanocores.round() as u64)
    }

    pub(super) fn is_curve(&self) -> bool {
        self.0.len() > 1
    }
}

impl From<Cores> for Load {
    fn from(constant: Cores) -> Self {
        Self([(TimeOfDay(0), constant)].into())
    }
}

impl FromStr for TimeOfDay {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let (hours, minutes) = text.split_once(':').filter(|(_, it)| it.len() == 2)?;
            let hours = hours.parse::<u8>().ok().filter(|hours| *hours < 24)?;
            let minutes = minutes.parse::<u8>().ok().filter(|minutes| *minutes < 60)?;
            Some(Self(i64::from(hours) * 60 + i64::from(minutes)))
        };
        read().ok_or_else(|| format!("{text:?} is not a time of day; write it from 00:00 to 23:59"))
    }
}

impl<'de> Deserialize<'de> for Load {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(LoadVisitor)
    }
}

struct LoadVisitor;

impl<'de> Visitor<'de> for LoadVisitor {
    type Value = Load;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(r#"an amount such as 250m, or a curve such as {"03:00": 1, "12:00": 8}"#)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Load, E> {
        text.parse::<Cores>().map(Load::from).map_err(E::custom)
    }

    fn visit_u64<E: Error>(self, cores: u64) -> Result<Load, E> {
        self.visit_str(&cores.to_string())
    }

    fn visit_i64<E: Error>(self, cores: i64) -> Result<Load, E> {
        self.visit_str(&cores.to_string())
    }

    fn visit_f64<E: Error>(self, cores: f64) -> Result<Load, E> {
        self.visit_str(&cores.to_string())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Load, A::Error> {
        let mut points = BTreeMap::new();
        while let Some((time, cores)) = entries.next_entry::<TimeOfDay, Cores>()? {
            if points.insert(time, cores).is_some() {
                return Err(Error::custom("the curve has two points at the same time"));
            }
        }

        if points.is_empty() {
            return Err(Error::custom("the curve has no points"));
        }
        Ok(Load(points.into_iter().collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_curve_joins_its_points_in_steps_and_goes_on_past_midnight() {
        let day = r#"{"22:00": 5, 02:00: 1, "8:00": 1, 08:01: 9000m}"#;
        for (load, time, millicores) in [
            ("250m", "13:37", 250),
            ("0.5", "00:00", 500),
            ("{12:00: 2}", "03:00", 2000),
            (day, "22:00", 5000),
            (day, "22:04", 5000),
            (day, "22:15", 4750),
            (day, "00:00", 3000),
            (day, "02:00", 1000),
            (day, "08:00", 1000),
            (day, "08:01", 9000),
        ] {
            let curve: Load = serde_saphyr::from_str(load).unwrap();
            let minute = time.parse::<TimeOfDay>().unwrap().0;
            let used = curve.at(Time((20_000 * MINUTES_A_DAY + minute) * 60 + 59));

            assert_eq!(used, Cores(millicores * 1_000_000), "{load} at {time}");
        }
    }
}
