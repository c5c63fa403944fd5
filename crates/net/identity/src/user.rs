//! Who makes a request, and the names that Kubernetes reserves.

use std::collections::BTreeMap;

use serde::Serialize;
use skiff_meta::names;

const ANONYMOUS: &str = "system:anonymous";
/// The key in [`User::extra`] that says which certificate or token was used.
pub const CREDENTIAL_ID: &str = "authentication.kubernetes.io/credential-id";
/// The group of everyone who is not anonymous.
pub const AUTHENTICATED: &str = "system:authenticated";
const UNAUTHENTICATED: &str = "system:unauthenticated";
const MASTERS: &str = "system:masters";
const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";

/// An identity. It serializes as Kubernetes' `UserInfo`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct User {
    /// The name that bindings refer to.
    #[serde(rename = "username", skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Tells apart users who had the same name; may be empty.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// The groups that bindings refer to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// Whatever else the credential says.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub extra: BTreeMap<String, Vec<String>>,
}

impl User {
    /// The user of a request without credentials.
    pub fn anonymous() -> User {
        let user = User {
            name: ANONYMOUS.to_owned(),
            ..User::default()
        };
        user.with_authentication_group()
    }

    /// A service account, with the groups that its name implies.
    pub fn service_account(namespace: &str, name: &str) -> User {
        User {
            name: service_account_name(namespace, name),
            groups: service_account_groups(namespace),
            ..User::default()
        }
    }

    /// Whether the user is in `system:masters`, which is allowed everything.
    pub fn is_privileged(&self) -> bool {
        self.is_in(MASTERS)
    }

    /// The node whose kubelet this is, if it is one.
    pub fn node_name(&self) -> Option<&str> {
        self.name
            .strip_prefix("system:node:")
            .filter(|_| self.is_in("system:nodes"))
    }

    /// Whether the request came without a credential.
    pub fn is_anonymous(&self) -> bool {
        self.name == ANONYMOUS
    }

    /// Whether the user is in a group.
    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    /// Adds the group that says whether the user is authenticated, unless one says so already.
    pub fn with_authentication_group(mut self) -> User {
        let group = if self.name == ANONYMOUS {
            UNAUTHENTICATED
        } else {
            AUTHENTICATED
        };
        if !self.is_in(group) && !self.is_in(UNAUTHENTICATED) {
            self.groups.push(group.to_owned());
        }
        self
    }
}

/// The user name that a service account authenticates as.
pub fn service_account_name(namespace: &str, name: &str) -> String {
    format!("{SERVICE_ACCOUNT_PREFIX}{namespace}:{name}")
}

/// The groups of every service account in a namespace.
pub fn service_account_groups(namespace: &str) -> Vec<String> {
    vec![
        "system:serviceaccounts".to_owned(),
        format!("system:serviceaccounts:{namespace}"),
    ]
}

/// The namespace and the name, if this is a service account's user name.
pub fn split_service_account(user: &str) -> Option<(&str, &str)> {
    let (namespace, name) = user.strip_prefix(SERVICE_ACCOUNT_PREFIX)?.split_once(':')?;
    (names::dns_label(namespace).is_empty() && names::dns_subdomain(name).is_empty())
        .then_some((namespace, name))
}
