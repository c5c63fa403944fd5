//! A pod as the kubelet caches it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use skiff_runtime::{Key, Meta, Text};

use super::reported::{Phase, Status};
use super::spec::{Spec, WireSpec};

#[derive(Deserialize)]
#[serde(from = "Wire")]
pub(crate) struct Pod {
    /// Without owners and finalizers.
    pub(crate) metadata: Meta<Annotations>,
    pub(crate) node: Text,
    /// The kind of its controller, or empty.
    pub(crate) owner_kind: Text,
    pub(crate) spec: Arc<Spec>,
    pub(crate) status: Status,
    /// The random end of its token volume's name, which would keep its spec from being shared.
    pub(super) token_suffix: Option<[u8; 5]>,
    pub(super) manifest: Option<Box<Value>>,
}

/// Those that the kubelet reads.
#[derive(Default, Deserialize)]
#[serde(from = "BTreeMap<String, Text>")]
pub(crate) struct Annotations {
    pub(crate) simulate: Option<Text>,
    /// A key that was probably meant to be that one.
    pub(crate) misspelt: Option<Text>,
    /// `helm test` has made it.
    pub(crate) is_test: bool,
}

impl From<BTreeMap<String, Text>> for Annotations {
    fn from(mut all: BTreeMap<String, Text>) -> Self {
        let simulate = all.remove("skiff/simulate");
        let is_near = |key: &String| {
            let key = key.to_ascii_lowercase();
            key.starts_with("skif") && key.contains("sim") || key == "simulate"
        };
        Self {
            simulate,
            is_test: all
                .get("helm.sh/hook")
                .is_some_and(|hooks| hooks.contains("test")),
            misspelt: all.into_keys().find(is_near).map(Text::from),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta<Annotations>,
    spec: WireSpec,
    status: Status,
}

impl From<Wire> for Pod {
    fn from(
        Wire {
            mut metadata,
            mut spec,
            status,
        }: Wire,
    ) -> Self {
        let owner_kind = metadata
            .controller()
            .map(|owner| owner.kind.clone())
            .unwrap_or_default();
        metadata.owner_references = Default::default();
        metadata.finalizers = Default::default();

        let node = std::mem::take(&mut spec.node_name);
        let token_suffix = spec.take_token_suffix();
        Self {
            metadata,
            node,
            owner_kind,
            spec: Spec::from(spec).shared(),
            status,
            token_suffix,
            manifest: None,
        }
    }
}

impl Pod {
    pub(crate) fn with_manifest(manifest: Value) -> Result<Self, serde_json::Error> {
        let slim = skiff_runtime::from_serde::<Self>(&manifest)?;
        Ok(Self {
            manifest: Some(Box::new(manifest)),
            ..slim
        })
    }

    /// The whole pod on a real runtime, and null on a simulated one.
    pub(crate) fn manifest(&self) -> &Value {
        self.manifest.as_deref().unwrap_or(&Value::Null)
    }

    /// The part of the manifest that specifies a container of any kind.
    pub(crate) fn container_manifest(&self, name: &str) -> &Value {
        let lists = ["initContainers", "containers", "ephemeralContainers"]
            .map(|list| &self.manifest()["spec"][list]);
        let mut containers = lists.into_iter().filter_map(Value::as_array).flatten();
        containers
            .find(|container| container["name"] == name)
            .unwrap_or(&Value::Null)
    }

    /// The ServiceAccount that it can act as, if it has a token.
    pub(crate) fn account(&self) -> Option<Key> {
        let has_token = self.token_suffix.is_some() || self.spec.has_own_token;
        has_token.then(|| {
            Key::new(
                self.metadata.namespace.clone(),
                self.spec.service_account.clone(),
            )
        })
    }

    pub(crate) fn has_run(&self) -> bool {
        self.status
            .containers()
            .any(|it| !it.container_id.is_empty())
    }

    pub(super) fn has_devices(&self) -> bool {
        !self.spec.resource_claims.is_empty()
            || self.status.extended_resource_claim_status.is_some()
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.status.phase, Phase::Succeeded | Phase::Failed)
    }

    /// As the kubelet's messages name a pod.
    pub(crate) fn full_name(&self) -> String {
        format!(
            "{}_{}({})",
            self.metadata.name, self.metadata.namespace, self.metadata.uid
        )
    }
}
