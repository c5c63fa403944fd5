//! The settings by which skiff stands in for what simulated programs would have done.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::values::ClassName;

/// A profile's `standIns`. What is not given is as in the profile that it extends, or else off.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct StandInSettings {
    placeholders: Option<bool>,
    webhooks: Option<bool>,
    api_services: Option<bool>,
    load_balancers: Option<bool>,
    provisioners: Option<bool>,
    storage_classes: Option<Vec<ClassName>>,
}

impl StandInSettings {
    pub(super) fn over(self, base: Self) -> Self {
        Self {
            placeholders: self.placeholders.or(base.placeholders),
            webhooks: self.webhooks.or(base.webhooks),
            api_services: self.api_services.or(base.api_services),
            load_balancers: self.load_balancers.or(base.load_balancers),
            provisioners: self.provisioners.or(base.provisioners),
            storage_classes: self.storage_classes.or(base.storage_classes),
        }
    }

    pub(crate) fn has_placeholders(&self) -> bool {
        self.placeholders == Some(true)
    }

    pub(crate) fn has_load_balancers(&self) -> bool {
        self.load_balancers == Some(true)
    }

    pub(super) fn has_provisioners(&self) -> bool {
        self.provisioners == Some(true)
    }

    pub(super) fn storage_classes(&self) -> impl Iterator<Item = &str> {
        self.storage_classes.iter().flatten().map(|name| &*name.0)
    }

    /// Those that are on, and that the nodes tell others of.
    pub(super) fn published(&self) -> impl Iterator<Item = &'static str> {
        let all = [
            ("placeholders", self.placeholders),
            ("webhooks", self.webhooks),
            ("apiServices", self.api_services),
            ("loadBalancers", self.load_balancers),
        ];
        all.into_iter()
            .filter(|(_, is_on)| *is_on == Some(true))
            .map(|(name, _)| name)
    }
}

/// An entry of a rule's `creates`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Manifest(pub(crate) Arc<Value>);

impl TryFrom<Value> for Manifest {
    type Error = &'static str;

    fn try_from(object: Value) -> Result<Self, Self::Error> {
        let metadata = &object["metadata"];
        if ![&object["apiVersion"], &object["kind"], &metadata["name"]]
            .iter()
            .all(|it| it.is_string())
        {
            return Err("an object to create needs apiVersion, kind and metadata.name");
        }
        if ![&metadata["labels"], &metadata["annotations"]]
            .iter()
            .all(|it| it.is_null() || it.is_object())
        {
            return Err("labels and annotations are keys with values, as in {key: value}");
        }
        Ok(Self(Arc::new(object)))
    }
}

/// An entry of a rule's `exec`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ExecAnswer {
    /// A pattern for the command's words, joined by spaces.
    pub(super) command: String,
    #[serde(default)]
    pub(crate) stdout: String,
    #[serde(default)]
    pub(crate) stderr: String,
    #[serde(default)]
    pub(crate) exit_code: u8,
}
