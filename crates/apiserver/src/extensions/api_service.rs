//! One stored APIService, and the extension server that it may name.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use skiff_admission::ServiceReference;
use skiff_auth::json::text;
use skiff_callout::{Credentials, Endpoint};
use skiff_serving::KeyPair;
use skiff_value::Value;
use tokio::sync::Notify;

use crate::conditions::is_condition_true;

/// The group's and the version's, in the APIService of a custom API.
pub(crate) const CUSTOM_PRIORITIES: (i64, i64) = (1000, 100);

pub(crate) const MANAGED: &str = "kube-aggregator.kubernetes.io/automanaged";

pub(crate) struct ApiService {
    pub(crate) group: String,
    pub(crate) version: String,
    /// Its group's least, and its own.
    pub(crate) priorities: (i64, i64),
    /// Made for a definition, and to go with it.
    pub(crate) is_managed: bool,
    pub(crate) is_available: bool,
    pub(crate) remote: Option<Arc<ExtensionServer>>,
}

/// It lasts as long as the spec stays the same.
pub(crate) struct ExtensionServer {
    pub(crate) spec: Value,
    pub(crate) service: ServiceReference,
    pub(crate) endpoint: Result<Endpoint, skiff_callout::Error>,
    /// What the stored status says.
    is_available: AtomicBool,
    /// What the last check found, if it passed.
    pub(crate) discovery: Mutex<Option<RemoteDiscovery>>,
    pub(crate) recheck: Notify,
}

#[derive(Clone, PartialEq)]
pub(crate) struct RemoteDiscovery {
    /// Canonical `APIResource`s. `None` if what it said cannot be read.
    pub(crate) resources: Option<Vec<Value>>,
    pub(crate) openapi_url: Option<String>,
    /// Only simulated pods serve it, and their profile has it count as available, with no resources.
    pub(crate) is_stand_in: bool,
}

impl ApiService {
    pub(super) fn read(object: &Value, old: Option<&Self>, proxy_client: Option<&KeyPair>) -> Self {
        let spec = &object["spec"];
        let is_available = is_condition_true(object, "Available");
        let kept = old
            .and_then(|old| old.remote.clone())
            .filter(|remote| remote.spec == *spec);
        let remote = spec
            .get("service")
            .map(|_| kept.unwrap_or_else(|| Arc::new(ExtensionServer::new(spec, proxy_client))));

        if let Some(remote) = remote
            .as_ref()
            .filter(|remote| remote.is_available() != is_available)
        {
            remote.is_available.store(is_available, Ordering::Release);
            // Another apiserver may have seen it come back.
            if is_available {
                remote.recheck.notify_one();
            }
        }

        let number = |field: &str| spec[field].as_i64().unwrap_or_default();
        Self {
            group: text(&spec["group"]).into(),
            version: text(&spec["version"]).into(),
            priorities: (number("groupPriorityMinimum"), number("versionPriority")),
            is_managed: object["metadata"]["labels"][MANAGED] == "true",
            is_available,
            remote,
        }
    }
}

impl ExtensionServer {
    fn new(spec: &Value, proxy_client: Option<&KeyPair>) -> Self {
        let service = ServiceReference::new(&spec["service"]);
        let credentials = Credentials {
            ca_pem: BASE64_STANDARD
                .decode(text(&spec["caBundle"]))
                .unwrap_or_default(),
            trusts_anyone: spec["insecureSkipTLSVerify"] == true,
            identity: proxy_client.map(|pair| (pair.certificate_pem.clone(), pair.key_pem.clone())),
            token: None,
        };

        Self {
            spec: spec.clone(),
            endpoint: Endpoint::new(&service.url(), &credentials),
            service,
            is_available: AtomicBool::default(),
            discovery: Mutex::default(),
            recheck: Notify::new(),
        }
    }

    pub(crate) fn is_available(&self) -> bool {
        self.is_available.load(Ordering::Acquire)
    }

    pub(crate) fn is_stood_in(&self) -> bool {
        self.discovery
            .lock()
            .as_ref()
            .is_some_and(|found| found.is_stand_in)
    }

    /// Whether skiff's own `metrics.k8s.io` answers in its place.
    pub(crate) fn leaves_metrics_to_skiff(&self) -> bool {
        self.is_stood_in() && self.root() == "apis/metrics.k8s.io/v1beta1"
    }

    /// A Service, an Endpoints or an EndpointSlice has changed. The name of a slice starts with that of its Service.
    pub(super) fn note_endpoints_changed(&self, namespace: &str, name: &str) {
        let service = &self.spec["service"];
        if namespace == text(&service["namespace"]) && name.starts_with(text(&service["name"])) {
            self.recheck.notify_one();
        }
    }

    /// Such as `apis/metrics.k8s.io/v1beta1`.
    pub(crate) fn root(&self) -> String {
        format!(
            "apis/{}/{}",
            text(&self.spec["group"]),
            text(&self.spec["version"])
        )
    }

    /// Nothing while it does not answer, or not with a list of resources.
    pub(crate) fn resources(&self) -> Option<Vec<Value>> {
        self.discovery.lock().as_ref()?.resources.clone()
    }

    /// Its root and its URL, for the index of OpenAPI v3 documents.
    pub(crate) fn openapi_entry(&self) -> Option<(String, String)> {
        Some((
            self.root(),
            self.discovery.lock().as_ref()?.openapi_url.clone()?,
        ))
    }
}
