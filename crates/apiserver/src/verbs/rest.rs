//! What the verbs work with, for clients and for the server's own controllers alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use skiff_auth::Authorizer;

use crate::allocation::ServiceRanges;
use crate::cache::Cache;
use crate::extensions::Extensions;
use crate::restore_lock::RestoreLock;

pub(crate) struct RestStorage {
    pub(crate) cache: Arc<Cache>,
    pub(crate) extensions: Arc<Extensions>,
    pub(crate) admission: Arc<skiff_admission::Chain>,
    /// For admission, and for the check against privilege escalation.
    pub(crate) authorizer: Arc<Authorizer>,
    pub(crate) restore_lock: Arc<RestoreLock>,
    pub(crate) ranges: ServiceRanges,
    pub(crate) allow_privileged: bool,
    pub(crate) tracks_pod_fields: bool,
    /// Where calls to a Service go, by its `NAMESPACE/NAME`.
    pub(crate) service_routes: BTreeMap<String, (String, u16)>,
}
