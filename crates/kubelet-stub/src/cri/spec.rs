//! The fields of a pod that the container runtime is told of.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::Value;
use skiff_meta::Quantity;

use crate::runtime::RuntimeError;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Manifest {
    pub(super) metadata: Metadata,
    pub(super) spec: Spec,
    pub(super) status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Metadata {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) labels: HashMap<String, String>,
    pub(super) annotations: HashMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) qos_class: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) init_containers: Vec<Container>,
    pub(super) containers: Vec<Container>,
    pub(super) ephemeral_containers: Vec<Container>,
    pub(super) volumes: Vec<Volume>,
    pub(super) security_context: Security,
    pub(super) host_network: bool,
    #[serde(rename = "hostPID")]
    pub(super) host_pid: bool,
    #[serde(rename = "hostIPC")]
    pub(super) host_ipc: bool,
    pub(super) share_process_namespace: bool,
    pub(super) hostname: String,
    pub(super) hostname_override: Option<String>,
    pub(super) subdomain: String,
    #[serde(rename = "setHostnameAsFQDN")]
    pub(super) set_hostname_as_fqdn: bool,
    pub(super) host_aliases: Vec<HostAlias>,
    pub(super) dns_policy: String,
    pub(super) dns_config: DnsConfig,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub(super) name: String,
    pub(super) image: String,
    pub(super) working_dir: String,
    pub(super) ports: Vec<Port>,
    pub(super) resources: Resources,
    pub(super) volume_mounts: Vec<VolumeMount>,
    pub(super) termination_message_path: String,
    pub(super) termination_message_policy: String,
    pub(super) security_context: Security,
    pub(super) stdin: bool,
    pub(super) stdin_once: bool,
    pub(super) tty: bool,
    pub(super) target_container_name: String,
}

/// A pod's or a container's.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Security {
    pub(super) run_as_user: Option<i64>,
    pub(super) run_as_group: Option<i64>,
    pub(super) run_as_non_root: Option<bool>,
    pub(super) seccomp_profile: Option<Profile>,
    pub(super) app_armor_profile: Option<Profile>,
    pub(super) se_linux_options: Option<SeLinuxOptions>,
    pub(super) supplemental_groups: Vec<i64>,
    pub(super) fs_group: Option<u32>,
    pub(super) fs_group_change_policy: String,
    pub(super) sysctls: Vec<Setting>,
    pub(super) capabilities: Capabilities,
    pub(super) privileged: bool,
    pub(super) read_only_root_filesystem: bool,
    pub(super) allow_privilege_escalation: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SeLinuxOptions {
    pub(super) user: String,
    pub(super) role: String,
    pub(super) r#type: String,
    pub(super) level: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Profile {
    pub(super) r#type: String,
    pub(super) localhost_profile: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Capabilities {
    pub(super) add: Vec<String>,
    pub(super) drop: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Setting {
    pub(super) name: String,
    pub(super) value: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct HostAlias {
    pub(super) ip: String,
    pub(super) hostnames: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DnsConfig {
    pub(super) nameservers: Vec<String>,
    pub(super) searches: Vec<String>,
    pub(super) options: Vec<Setting>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Port {
    pub(super) protocol: String,
    pub(super) container_port: i32,
    pub(super) host_port: i32,
    #[serde(rename = "hostIP")]
    pub(super) host_ip: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Resources {
    pub(super) requests: BTreeMap<String, String>,
    pub(super) limits: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct VolumeMount {
    pub(super) name: String,
    pub(super) mount_path: String,
    pub(super) read_only: bool,
    pub(super) mount_propagation: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Volume {
    pub(super) name: String,
    pub(super) empty_dir: Option<EmptyDir>,
    pub(super) host_path: Option<HostPath>,
    pub(super) persistent_volume_claim: Option<Claim>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct EmptyDir {
    pub(super) medium: String,
    pub(super) size_limit: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct HostPath {
    pub(super) path: String,
    pub(super) r#type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Claim {
    pub(super) read_only: bool,
}

impl Manifest {
    pub(super) fn read(pod: &Value) -> Result<Self, RuntimeError> {
        Self::deserialize(pod)
            .map_err(|why| RuntimeError::Config(format!("cannot read the pod: {why}")))
    }

    pub(super) fn containers(&self) -> impl Iterator<Item = &Container> {
        self.spec
            .init_containers
            .iter()
            .chain(&self.spec.containers)
            .chain(&self.spec.ephemeral_containers)
    }

    pub(super) fn container(&self, name: &str) -> Result<&Container, RuntimeError> {
        let missing = || RuntimeError::Config(format!("the pod has no container {name}"));
        self.containers()
            .find(|container| container.name == name)
            .ok_or_else(missing)
    }
}

/// Zero for none.
pub(super) fn amount(text: Option<&String>) -> Quantity {
    text.and_then(|text| text.parse().ok())
        .unwrap_or(Quantity::from_whole(0))
}
