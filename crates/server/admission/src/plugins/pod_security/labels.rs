//! Reads a namespace's `pod-security.kubernetes.io` labels.

use std::fmt;

use skiff_meta::{FieldError, Problem};
use skiff_schema::Cursor;
use skiff_value::Value;

const PREFIX: &str = "pod-security.kubernetes.io/";
const LEVELS: [(&str, Level); 3] = [
    ("privileged", Level::Privileged),
    ("baseline", Level::Baseline),
    ("restricted", Level::Restricted),
];

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    #[default]
    Privileged,
    Baseline,
    Restricted,
}

/// A level, as some version of Kubernetes defined it.
#[derive(Clone, Copy, Default)]
pub(super) struct Standard {
    pub(super) level: Level,
    /// The `x` of `v1.x`; nothing for `latest`.
    pub(super) minor: Option<u64>,
}

#[derive(Default)]
pub(super) struct Policy {
    pub(super) enforce: Standard,
    pub(super) audit: Standard,
    pub(super) warn: Standard,
    pub(super) errors: Vec<FieldError>,
}

impl Policy {
    pub(super) fn read(namespace: &Value) -> Policy {
        let labels = Cursor::metadata(namespace).get("labels");
        if !labels.keys().any(|key| key.starts_with(PREFIX)) {
            return Policy::default();
        }

        let label = |name: &str| labels.key(&format!("{PREFIX}{name}")).opt_str();
        let mut errors = Vec::new();
        let mut refuse = |name: &str, value: &str, why| {
            errors.push(FieldError::new(
                format!("metadata.labels[{PREFIX}{name}]"),
                Problem::Invalid(value.into()),
                why,
            ));
        };

        // An unreadable level enforces all that there is, and reports nothing.
        let modes = [
            ("enforce", Level::Restricted),
            ("audit", Level::Privileged),
            ("warn", Level::Privileged),
        ];
        let [enforce, audit, mut warn] = modes.map(|(mode, if_unreadable)| {
            let level = label(mode).map_or(Level::Privileged, |value| {
                parse_level(value).unwrap_or_else(|| {
                    refuse(
                        mode,
                        value,
                        "must be one of privileged, baseline, restricted",
                    );
                    if_unreadable
                })
            });

            let key = format!("{mode}-version");
            let minor = label(&key)
                .filter(|value| *value != "latest")
                .and_then(|value| {
                    let minor = parse_minor(value);
                    if minor.is_none() {
                        refuse(&key, value, r#"must be "latest" or "v1.x""#);
                    }
                    minor
                });
            Standard { level, minor }
        });

        // Those who apply a workload should hear that its pods will be refused.
        if label("warn").is_none() && label("enforce").and_then(parse_level).is_some() {
            warn = Standard {
                minor: label("warn-version").map_or(enforce.minor, |_| warn.minor),
                ..enforce
            };
        }
        Policy {
            enforce,
            audit,
            warn,
            errors,
        }
    }
}

fn parse_level(value: &str) -> Option<Level> {
    LEVELS
        .into_iter()
        .find_map(|(name, level)| (name == value).then_some(level))
}

fn parse_minor(value: &str) -> Option<u64> {
    let digits = value.strip_prefix("v1.")?;
    digits
        .parse()
        .ok()
        .filter(|minor: &u64| minor.to_string() == digits)
}

impl fmt::Display for Standard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (level, _) = LEVELS[self.level as usize];
        match self.minor {
            Some(minor) => write!(out, "{level}:v1.{minor}"),
            None => write!(out, "{level}:latest"),
        }
    }
}
