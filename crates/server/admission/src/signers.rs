//! Permissions on the signers of certificates.

use skiff_auth::{Attributes, Target, User};
use skiff_meta::GroupResource;

use crate::Cluster;

const SIGNERS: GroupResource = GroupResource("certificates.k8s.io", "signers");

/// Whether the user may `approve`, `sign` or `attest` for a signer, by its name or by its whole domain.
pub fn may_use_signer(cluster: &dyn Cluster, user: &User, verb: &str, signer: &str) -> bool {
    let whole_domain = format!("{}/*", signer.split('/').next().unwrap_or_default());
    [signer, &whole_domain].into_iter().any(|name| {
        let target = Target::object(SIGNERS, "", name);
        cluster.authorize(&Attributes { user, verb, target })
    })
}
