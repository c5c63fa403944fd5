//! The `Impersonate-*` headers: each part of the new identity needs its own permission.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;
use skiff_identity::user::{User, service_account_groups, split_service_account};
use skiff_meta::Status;

use super::attributes::{Attributes, Target};
use super::authorizer::Authorizer;

const AUTHENTICATION: &str = "authentication.k8s.io";

impl Authorizer {
    /// The user that the request goes on as: the one the headers name, or the same if they name none.
    pub fn impersonate(&self, user: &Arc<User>, headers: &HeaderMap) -> Result<Arc<User>, Status> {
        if !headers
            .keys()
            .any(|name| name.as_str().starts_with("impersonate-"))
        {
            return Ok(user.clone());
        }

        let mut wanted = requested(headers);
        if wanted == User::default() {
            return Ok(user.clone());
        }
        if wanted.name.is_empty() {
            return Err(Status::internal(
                "requested groups, a UID or extra fields without impersonating a user",
            ));
        }

        let check = |group, resource, subresource: &str, namespace: &str, name: &str| {
            let target = Target::Resource {
                group,
                version: "v1",
                resource,
                subresource,
                namespace,
                name,
            };
            self.authorize(&Attributes {
                user,
                verb: "impersonate",
                target,
            })
        };

        let account = split_service_account(&wanted.name);
        match account {
            Some((namespace, name)) => check("", "serviceaccounts", "", namespace, name)?,
            None => check("", "users", "", "", &wanted.name)?,
        }
        wanted
            .groups
            .iter()
            .try_for_each(|group| check("", "groups", "", "", group))?;
        for (key, values) in &wanted.extra {
            values
                .iter()
                .try_for_each(|value| check(AUTHENTICATION, "userextras", key, "", value))?;
        }
        if !wanted.uid.is_empty() {
            check(AUTHENTICATION, "uids", "", "", &wanted.uid)?;
        }

        if let Some((namespace, _)) = account.filter(|_| wanted.groups.is_empty()) {
            wanted.groups = service_account_groups(namespace);
        }
        Ok(Arc::new(wanted.with_authentication_group()))
    }
}

fn requested(headers: &HeaderMap) -> User {
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let mut user = User {
        name: headers
            .get("impersonate-user")
            .map(text)
            .unwrap_or_default(),
        uid: headers.get("impersonate-uid").map(text).unwrap_or_default(),
        groups: headers
            .get_all("impersonate-group")
            .iter()
            .map(text)
            .collect(),
        ..User::default()
    };

    for (name, value) in headers {
        if let Some(key) = name.as_str().strip_prefix("impersonate-extra-") {
            user.extra
                .entry(percent_decode_str(key).decode_utf8_lossy().into_owned())
                .or_default()
                .push(text(value));
        }
    }
    user
}
