//! Probes and lifecycle hooks, as a container specifies them.

use serde::Deserialize;

use super::Container;
use crate::runtime::Action;

#[derive(Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Hooks {
    pub(super) post_start: Option<Probe>,
    pub(super) pre_stop: Option<Probe>,
}

/// A hook is a probe without a schedule.
#[derive(PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Probe {
    exec: Option<Exec>,
    http_get: Option<Target>,
    tcp_socket: Option<Target>,
    grpc: Option<Target>,
    pub(super) sleep: Option<Sleep>,
    pub(super) initial_delay_seconds: i64,
    pub(super) timeout_seconds: i64,
    pub(super) period_seconds: i64,
    pub(super) success_threshold: u32,
    pub(super) failure_threshold: u32,
    pub(super) termination_grace_period_seconds: Option<i64>,
}

impl Default for Probe {
    fn default() -> Self {
        Self {
            exec: None,
            http_get: None,
            tcp_socket: None,
            grpc: None,
            sleep: None,
            initial_delay_seconds: 0,
            timeout_seconds: 1,
            period_seconds: 10,
            success_threshold: 1,
            failure_threshold: 3,
            termination_grace_period_seconds: None,
        }
    }
}

#[derive(Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
struct Exec {
    command: Vec<String>,
}

#[derive(Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
pub(super) struct Sleep {
    pub(super) seconds: i64,
}

#[derive(Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Target {
    host: String,
    port: serde_json::Value,
    path: String,
    scheme: String,
    http_headers: Vec<Header>,
    service: Option<String>,
}

#[derive(Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
struct Header {
    name: String,
    value: String,
}

impl Probe {
    /// Empty unless it runs one.
    pub(crate) fn command(&self) -> &[String] {
        self.exec.as_ref().map_or(&[], |exec| &exec.command)
    }

    /// Fails if it names a port that the container does not have.
    pub(crate) fn action(&self, container: &Container) -> Result<Action, String> {
        let port = |Target { port, .. }: &Target| {
            let named = container
                .ports
                .iter()
                .find(|known| *port == *known.name)
                .map(|known| known.container_port);
            let number = port.as_u64().and_then(|number| number.try_into().ok());
            number
                .or(named)
                .ok_or_else(|| format!("port {port} not found"))
        };

        Ok(match self {
            Self {
                exec: Some(exec), ..
            } => Action::Exec(exec.command.clone()),
            Self {
                http_get: Some(target),
                ..
            } => Action::Http {
                https: target.scheme == "HTTPS",
                host: target.host.clone(),
                port: port(target)?,
                path: target.path.clone(),
                headers: target
                    .http_headers
                    .iter()
                    .map(|header| (header.name.clone(), header.value.clone()))
                    .collect(),
            },
            Self {
                tcp_socket: Some(target),
                ..
            } => Action::Tcp {
                host: target.host.clone(),
                port: port(target)?,
            },
            Self {
                grpc: Some(target), ..
            } => Action::Grpc {
                port: port(target)?,
                service: target.service.clone().unwrap_or_default(),
            },
            _ => return Err("no handler is given".into()),
        })
    }
}
