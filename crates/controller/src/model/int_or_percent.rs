//! Counts that may be percentages, and the update strategies that hold them.

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct UpdateStrategy {
    pub(crate) r#type: Box<str>,
    pub(crate) rolling_update: Option<RollingUpdate>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RollingUpdate {
    pub(crate) max_surge: IntOrPercent,
    pub(crate) max_unavailable: IntOrPercent,
    pub(crate) partition: i64,
}

impl UpdateStrategy {
    pub(crate) fn waits_for_deletion(&self) -> bool {
        &*self.r#type == "OnDelete"
    }

    pub(crate) fn max_surge(&self, whole: i64) -> i64 {
        self.rolling_update
            .as_ref()
            .map_or(0, |rolling| rolling.max_surge.rounded_up(whole))
    }
}

#[derive(Default, Deserialize)]
#[serde(untagged)]
pub(crate) enum IntOrPercent {
    #[default]
    Nothing,
    Count(i32),
    Percent(String),
}

impl IntOrPercent {
    pub(crate) fn rounded_up(&self, whole: i64) -> i64 {
        self.hundredths_of(whole).saturating_add(99) / 100
    }

    pub(crate) fn rounded_down(&self, whole: i64) -> i64 {
        self.hundredths_of(whole) / 100
    }

    fn hundredths_of(&self, whole: i64) -> i64 {
        match self {
            Self::Nothing => 0,
            Self::Count(count) => i64::from(*count) * 100,
            Self::Percent(text) => whole.saturating_mul(
                text.trim_end_matches('%')
                    .parse::<i32>()
                    .unwrap_or(0)
                    .into(),
            ),
        }
    }
}
