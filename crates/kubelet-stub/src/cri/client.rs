//! The connection to a container runtime, and what this kubelet has in it.

use std::collections::HashMap;
use std::time::Duration;

use tonic::transport::{Channel, Endpoint};

use self::wire::image_service_client::ImageServiceClient;
use self::wire::runtime_service_client::RuntimeServiceClient;
use crate::runtime::RuntimeError;

#[allow(unreachable_pub, clippy::all, reason = "generated")]
pub(super) mod wire {
    include!(concat!(env!("OUT_DIR"), "/runtime.v1.rs"));
}

pub(super) const POD_UID: &str = "io.kubernetes.pod.uid";
/// Its value is the kubelet's folder. What lacks it belongs to somebody else, and is never touched.
const OWNER: &str = "skiff/kubelet";
pub(super) const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REPLY_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(super) struct Client {
    channel: Channel,
    owner: String,
}

impl Client {
    /// Dials on first use, and again after the runtime has restarted.
    pub(super) fn new(url: &str) -> Option<Self> {
        let endpoint = Endpoint::from_shared(url.to_owned())
            .ok()
            .filter(|_| url.starts_with("unix:///"))?;
        Some(Self {
            channel: endpoint.connect_lazy(),
            owner: String::new(),
        })
    }

    pub(super) fn owned_by(self, owner: String) -> Self {
        Self { owner, ..self }
    }

    pub(super) fn runtime(&self) -> RuntimeServiceClient<Channel> {
        RuntimeServiceClient::new(self.channel.clone()).max_decoding_message_size(MAX_REPLY_BYTES)
    }

    pub(super) fn images(&self) -> ImageServiceClient<Channel> {
        ImageServiceClient::new(self.channel.clone())
    }

    /// The labels of everything that this kubelet makes, for one pod or for any.
    pub(super) fn labels(&self, uid: Option<&str>) -> HashMap<String, String> {
        let pairs = [(OWNER, &*self.owner)]
            .into_iter()
            .chain(uid.map(|uid| (POD_UID, uid)));
        pairs
            .map(|(key, value)| (key.into(), value.into()))
            .collect()
    }

    /// From the oldest to the newest.
    pub(super) async fn sandboxes(
        &self,
        uid: Option<&str>,
    ) -> Result<Vec<wire::Sandbox>, RuntimeError> {
        let filter = Some(wire::SandboxFilter {
            labels: self.labels(uid),
        });
        let mut found = answer(
            self.runtime()
                .list_pod_sandbox(wire::FindSandboxes { filter }),
        )
        .await?
        .items;
        found.sort_by_key(wire::Sandbox::attempt);
        Ok(found)
    }

    /// From the newest run to the oldest.
    pub(super) async fn containers(
        &self,
        uid: Option<&str>,
    ) -> Result<Vec<wire::Container>, RuntimeError> {
        let filter = Some(wire::ContainerFilter {
            labels: self.labels(uid),
        });
        let mut found = answer(
            self.runtime()
                .list_containers(wire::FindContainers { filter }),
        )
        .await?
        .items;
        found.sort_by_key(|container| std::cmp::Reverse(container.attempt()));
        Ok(found)
    }

    pub(super) async fn details(
        &self,
        container: &str,
    ) -> Result<Option<wire::ContainerDetails>, RuntimeError> {
        Ok(unless_gone(self.runtime().container_status(id(container)))
            .await?
            .status)
    }

    pub(super) async fn address(
        &self,
        sandbox: &str,
    ) -> Result<Option<std::net::IpAddr>, RuntimeError> {
        let status = unless_gone(self.runtime().pod_sandbox_status(id(sandbox)))
            .await?
            .status;
        Ok(status.and_then(|status| status.network?.ip.parse().ok()))
    }
}

pub(super) trait Reply<T>: Future<Output = tonic::Result<tonic::Response<T>>> {}
impl<T, F: Future<Output = tonic::Result<tonic::Response<T>>>> Reply<T> for F {}

pub(super) async fn answer<T>(call: impl Reply<T>) -> Result<T, RuntimeError> {
    answer_within(TIMEOUT, call).await
}

pub(super) async fn answer_within<T>(
    timeout: Duration,
    call: impl Reply<T>,
) -> Result<T, RuntimeError> {
    match tokio::time::timeout(timeout, call).await {
        Ok(Ok(response)) => Ok(response.into_inner()),
        Ok(Err(status)) => Err(RuntimeError::Failed(status.message().into())),
        Err(_) => Err(RuntimeError::Failed(format!(
            "the container runtime did not answer within {timeout:?}"
        ))),
    }
}

/// An empty answer if the subject of the call no longer exists.
pub(super) async fn unless_gone<T: Default>(call: impl Reply<T>) -> Result<T, RuntimeError> {
    answer(async {
        call.await.or_else(|status| match status.code() {
            tonic::Code::NotFound => Ok(tonic::Response::new(T::default())),
            _ => Err(status),
        })
    })
    .await
}

/// From an id with or without its scheme.
pub(super) fn id(text: &str) -> wire::Id {
    wire::Id {
        id: text.split_once("://").map_or(text, |(_, id)| id).into(),
    }
}

impl wire::Sandbox {
    pub(super) fn attempt(&self) -> u32 {
        self.metadata.as_ref().map_or(0, |name| name.attempt)
    }

    pub(super) fn is_up(&self) -> bool {
        self.state() == wire::sandbox::State::Ready
    }
}

impl wire::Container {
    pub(super) fn name(&self) -> &str {
        self.metadata.as_ref().map_or("", |metadata| &metadata.name)
    }

    pub(super) fn attempt(&self) -> u32 {
        self.metadata
            .as_ref()
            .map_or(0, |metadata| metadata.attempt)
    }

    pub(super) fn is_running(&self) -> bool {
        self.state() == wire::ContainerState::Running
    }
}

impl From<std::io::Error> for RuntimeError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
