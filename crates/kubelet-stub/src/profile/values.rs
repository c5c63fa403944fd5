//! The single values of a profile, each of which refuses what it cannot mean.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;
use std::time::Duration;

use serde::de::{Deserialize, Deserializer, Error, Visitor};
use skiff_meta::{Quantity, names};
use skiff_rules::taints::Taint;

use super::load::TimeOfDay;

/// Lets a type that parses from text be read from YAML, so that its complaint gets the line.
macro_rules! from_text {
    ($($kind:ty),*) => {$(
        impl<'de> Deserialize<'de> for $kind {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                input.deserialize_str(Parser(PhantomData))
            }
        }
    )*};
}

from_text!(
    Fault, Delay, Cores, Bytes, Rate, Amount, PoolName, LabelKey, LabelValue, Effect, Base,
    DriverName, DeviceName, ClassName, TimeOfDay
);

struct Parser<T>(PhantomData<T>);

impl<T: FromStr<Err = String>> Visitor<'_> for Parser<T> {
    type Value = T;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a single value")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    ImagePull,
    Crash,
    Oom,
    Unready,
    Fail,
    Hang,
    /// Takes back a fault that an earlier rule gave.
    None,
}

impl FromStr for Fault {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let faults = [
            Self::ImagePull,
            Self::Crash,
            Self::Oom,
            Self::Unready,
            Self::Fail,
            Self::Hang,
            Self::None,
        ];

        one_of(
            text,
            "a fault",
            &[
                "image-pull",
                "crash",
                "oom",
                "unready",
                "fail",
                "hang",
                "none",
            ],
        )
        .map(|place| faults[place])
    }
}

fn one_of(text: &str, what: &str, names: &[&str]) -> Result<usize, String> {
    names
        .iter()
        .position(|name| *name == text)
        .ok_or_else(|| format!("{text:?} is not {what}; use one of {}", names.join(", ")))
}

/// A built-in profile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Base {
    Instant,
    Realistic,
    Charts,
}

impl FromStr for Base {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        one_of(
            text,
            "a built-in profile",
            &["instant", "realistic", "charts"],
        )
        .map(|place| [Self::Instant, Self::Realistic, Self::Charts][place])
    }
}

#[derive(Clone, Debug)]
pub(super) struct Effect(pub(super) String);

impl FromStr for Effect {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        one_of(
            text,
            "an effect",
            &["NoSchedule", "PreferNoSchedule", "NoExecute"],
        )
        .map(|_| Self(text.into()))
    }
}

#[derive(Clone, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenTaint {
    key: LabelKey,
    value: Option<LabelValue>,
    effect: Effect,
}

impl WrittenTaint {
    pub(super) fn taint(&self) -> Taint {
        Taint {
            key: self.key.0.as_str().into(),
            value: self.value.as_ref().map_or("", |value| &value.0).into(),
            effect: self.effect.0.as_str().into(),
            time_added: None,
        }
    }
}

/// `2s`, or a range such as `1s-3s`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Delay(Duration, Duration);

impl Delay {
    /// `share` is from 0 to 1.
    pub(crate) fn at(self, share: f64) -> Duration {
        self.0 + (self.1 - self.0).mul_f64(share)
    }
}

impl FromStr for Delay {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = |text: &str| {
            let span = skiff_meta::time::parse_duration(text)?;
            Duration::try_from(span)
                .ok()
                .filter(|span| span.as_secs() <= 365 * 86_400)
        };

        let (least, most) = text.split_once('-').unwrap_or((text, text));
        let range = read(least.trim())
            .zip(read(most.trim()))
            .filter(|(least, most)| least <= most);
        let range = range.ok_or_else(|| {
            format!("{text:?} is not a delay; write up to a year as 500ms, 2s or 1m30s, or a range as 1s-3s")
        })?;
        Ok(Self(range.0, range.1))
    }
}

fn quantity(text: &str, example: &str) -> Result<Quantity, String> {
    let amount = text
        .parse::<Quantity>()
        .ok()
        .filter(|amount| amount.sign() >= 0);
    amount.ok_or_else(|| format!("{text:?} is not an amount; write it as {example}"))
}

/// In billionths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cores(pub(crate) u64);

impl FromStr for Cores {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        quantity(text, "250m or 2")
            .map(|amount| Self(amount.milli().unsigned_abs().saturating_mul(1_000_000)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bytes(pub(crate) u64);

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.ends_with('m') {
            return Err(format!(
                "{text:?} is thousandths of a byte; write it as 64Mi or 1Gi"
            ));
        }
        quantity(text, "64Mi or 1Gi").map(|amount| Self(amount.whole().unsigned_abs()))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Amount(pub(super) String);

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        quantity(text, "8 or 32Gi").map(|_| Self(text.into()))
    }
}

/// From 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rate(pub(crate) f64);

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, whole) = text
            .strip_suffix('%')
            .map_or((text, 1.0), |number| (number.trim_end(), 100.0));
        let rate = number
            .parse::<f64>()
            .ok()
            .map(|number| number / whole)
            .filter(|rate| (0.0..=1.0).contains(rate));
        rate.map(Self)
            .ok_or_else(|| format!("{text:?} is not a rate; write it from 0 to 1, or as 20%"))
    }
}

macro_rules! names {
    ($($kind:ident: $what:literal, $rule:expr;)*) => {$(
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) struct $kind(pub(crate) String);

        impl FromStr for $kind {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let flaw = $rule(text).into_iter().next();
                flaw.map_or_else(|| Ok(Self(text.into())), |flaw| Err(format!("{text:?} is not {}: {flaw}", $what)))
            }
        }
    )*};
}

names! {
    // Room is left for a dash and a number.
    PoolName: "a name for nodes", |text: &str| if text.len() > 56 { vec!["must be no more than 56 characters".into()] } else { names::dns_label(text) };
    LabelKey: "a valid key", names::qualified_name;
    LabelValue: "a valid value", names::label_value;
    DriverName: "a driver's name", names::dns_subdomain;
    ClassName: "a name for a StorageClass", names::dns_subdomain;
    DeviceName: "a name for devices", names::dns_label;
}
