//! One stored APIService, and the extension server that it may name.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use skiff_admission::ServiceReference;
use skiff_auth::json::text;
use skiff_callout::{Credentials, Endpoint};
use skiff_value::Value;
use tokio::sync::Notify;

use super::establish::MANAGED;
use super::naming::holds;
use crate::KeyPair;

pub(crate) struct ApiService {
    pub(crate) group: String,
    pub(crate) version: String,
    /// Its group's least, and its own.
    pub(crate) priorities: (i64, i64),
    /// Made for a definition, and to go with it.
    pub(crate) is_managed: bool,
    pub(crate) is_available: bool,
    pub(crate) remote: Option<Arc<Remote>>,
}

/// It lasts as long as the spec stays the same.
pub(crate) struct Remote {
    pub(super) spec: Value,
    pub(super) service: ServiceReference,
    pub(super) endpoint: Result<Endpoint, skiff_callout::Error>,
    /// What the stored status says.
    is_available: AtomicBool,
    /// What the last check found, if it passed.
    pub(super) offer: Mutex<Option<Offer>>,
    pub(super) recheck: Notify,
    /// What the keys of its Service, Endpoints and EndpointSlices start with.
    backing: String,
}

#[derive(Clone, PartialEq)]
pub(super) struct Offer {
    /// Canonical `APIResource`s. `None` if what it said cannot be read.
    pub(super) resources: Option<Vec<Value>>,
    pub(super) openapi_url: Option<String>,
}

impl ApiService {
    pub(super) fn read(object: &Value, old: Option<&Self>, proxy_client: Option<&KeyPair>) -> Self {
        let spec = &object["spec"];
        let is_available = holds(object, "Available");
        let kept = old
            .and_then(|old| old.remote.clone())
            .filter(|remote| remote.spec == *spec);
        let remote = spec
            .get("service")
            .map(|_| kept.unwrap_or_else(|| Arc::new(Remote::new(spec, proxy_client))));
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

impl Remote {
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
            offer: Mutex::default(),
            recheck: Notify::new(),
            backing: format!(
                "{}/{}",
                text(&spec["service"]["namespace"]),
                text(&spec["service"]["name"])
            ),
        }
    }

    pub(super) fn is_available(&self) -> bool {
        self.is_available.load(Ordering::Acquire)
    }

    pub(super) fn note_backing(&self, key: &str) {
        if key.starts_with(&self.backing) {
            self.recheck.notify_one();
        }
    }

    /// Such as `apis/metrics.k8s.io/v1beta1`.
    pub(super) fn root(&self) -> String {
        format!(
            "apis/{}/{}",
            text(&self.spec["group"]),
            text(&self.spec["version"])
        )
    }

    /// Nothing while it does not answer, or not with a list of resources.
    pub(crate) fn resources(&self) -> Option<Vec<Value>> {
        self.offer.lock().as_ref()?.resources.clone()
    }

    /// Its root and its URL, for the index of OpenAPI v3 documents.
    pub(crate) fn openapi_entry(&self) -> Option<(String, String)> {
        Some((
            self.root(),
            self.offer.lock().as_ref()?.openapi_url.clone()?,
        ))
    }
}
