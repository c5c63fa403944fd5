//! The `Impersonate-*` headers: each part of the new identity needs its own permission.
//!
//! The verb `impersonate` allows any request as that identity. Constrained impersonation needs `impersonate:MODE` for
//! the identity, and `impersonate-on:MODE:VERB` for the request.

use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;
use skiff_identity::user::{User, service_account_groups, split_service_account};
use skiff_meta::{Status, names};
use skiff_release::Gate;

use super::attributes::{Attributes, Selectors, Target};
use super::authorizer::{Authorizer, Explain};
use super::decision::Decision;
use crate::changes;
use crate::config_file::is_extra_key;

const AUTHENTICATION: &str = "authentication.k8s.io";
const NODE_NAME: &str = "authentication.kubernetes.io/node-name";
const ASSOCIATED_NODE_KEYS: &str = "authentication.kubernetes.io/associated-node-keys";
/// For this many groups or extra values, one check for all of them is tried first.
const MANY: usize = 4;
const MODE_MEMORY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// The node on which the caller's pod runs.
    AssociatedNode,
    ArbitraryNode,
    ServiceAccount,
    UserInfo,
    Legacy,
}

impl Mode {
    /// In the order in which they are tried.
    const ALL: [Mode; 5] = [
        Mode::AssociatedNode,
        Mode::ArbitraryNode,
        Mode::ServiceAccount,
        Mode::UserInfo,
        Mode::Legacy,
    ];

    /// What its verbs call it.
    fn constraint(self) -> Option<&'static str> {
        match self {
            Mode::AssociatedNode => Some("associated-node"),
            Mode::ArbitraryNode => Some("arbitrary-node"),
            Mode::ServiceAccount => Some("serviceaccount"),
            Mode::UserInfo => Some("user-info"),
            Mode::Legacy => None,
        }
    }

    /// The one that is needed for each part of the identity.
    fn verb(self) -> String {
        match self.constraint() {
            Some(constraint) => format!("impersonate:{constraint}"),
            None => "impersonate".into(),
        }
    }

    fn applies(self, caller: &User, wanted: &User) -> bool {
        let node = node_name(&wanted.name);
        let is_account = split_service_account(&wanted.name).is_some();
        let is_name_only =
            wanted.uid.is_empty() && wanted.groups.is_empty() && wanted.extra.is_empty();
        let runs_on = |node: &str| {
            split_service_account(&caller.name).is_some()
                && caller
                    .extra
                    .get(NODE_NAME)
                    .is_some_and(|names| *names == [node])
        };

        match self {
            Mode::AssociatedNode => is_name_only && node.is_some_and(runs_on),
            Mode::ArbitraryNode => is_name_only && node.is_some(),
            Mode::ServiceAccount => is_name_only && is_account,
            Mode::UserInfo => node.is_none() && !is_account,
            Mode::Legacy => true,
        }
    }
}

/// An impersonation that is allowed.
pub struct Impersonation {
    /// Whom the request goes on as.
    pub user: User,
    /// The verb that allowed it, if it is constrained.
    pub constraint: Option<String>,
}

impl Authorizer {
    /// Nothing if the headers name nobody. `request` says what the caller asks for, and runs only if that matters.
    pub fn impersonate<'r>(
        &self,
        caller: &User,
        headers: &HeaderMap,
        request: impl FnOnce() -> (Attributes<'r>, Selectors<'r>),
    ) -> Result<Option<Impersonation>, Status> {
        if !headers
            .keys()
            .any(|name| name.as_str().starts_with("impersonate-"))
        {
            return Ok(None);
        }

        let mut wanted = requested(headers);
        if wanted == User::default() {
            return Ok(None);
        }
        if wanted.name.is_empty() {
            let why = "requested groups, a UID or extra fields without impersonating a user";
            return Err(
                if self
                    .release
                    .has(changes::NAMELESS_IMPERSONATION_IS_BAD_REQUEST)
                {
                    Status::bad_request(why)
                } else {
                    Status::internal(why)
                },
            );
        }

        let mode = if self.release.on(Gate::ConstrainedImpersonation) {
            let (attributes, selectors) = request();
            self.find_mode(&wanted, &attributes, &selectors)?
        } else {
            Check::new(self, caller, Mode::Legacy).identity(&wanted)?;
            Mode::Legacy
        };

        if matches!(mode, Mode::AssociatedNode | Mode::ArbitraryNode) {
            wanted.groups = vec!["system:nodes".into()];
        } else if let Some((namespace, _)) = split_service_account(&wanted.name)
            && wanted.groups.is_empty()
        {
            wanted.groups = service_account_groups(namespace);
        }
        Ok(Some(Impersonation {
            user: wanted.with_authentication_group(),
            constraint: mode.constraint().map(|_| mode.verb()),
        }))
    }

    /// As in Kubernetes, the mode that last worked for the caller is tried first, and the first refusal is the answer.
    fn find_mode(
        &self,
        wanted: &User,
        request: &Attributes,
        selectors: &Selectors,
    ) -> Result<Mode, Status> {
        let caller = request.user;
        let last = self.impersonation_modes.get(caller.name.as_bytes());
        let others = (0..Mode::ALL.len()).filter(|index| Some(*index) != last);

        let mut refusal = None;
        for index in last.into_iter().chain(others) {
            let mode = Mode::ALL[index];
            if !mode.applies(caller, wanted) {
                continue;
            }

            let on_any_node = (mode == Mode::AssociatedNode).then(|| on_any_node(caller));
            let check = Check::new(self, on_any_node.as_ref().unwrap_or(caller), mode);
            match check
                .request(request, selectors)
                .and_then(|()| check.identity(wanted))
            {
                Ok(()) => {
                    self.impersonation_modes
                        .insert(caller.name.as_bytes(), index, MODE_MEMORY);
                    return Ok(mode);
                }
                Err(status) => refusal = refusal.or(Some(status)),
            }
        }
        Err(refusal.unwrap_or_else(|| request.forbidden("")))
    }
}

/// The permissions that one mode needs.
struct Check<'a> {
    authorizer: &'a Authorizer,
    caller: &'a User,
    mode: Mode,
    verb: String,
}

impl<'a> Check<'a> {
    fn new(authorizer: &'a Authorizer, caller: &'a User, mode: Mode) -> Self {
        let verb = mode.verb();
        Self {
            authorizer,
            caller,
            mode,
            verb,
        }
    }

    fn request(&self, request: &Attributes, selectors: &Selectors) -> Result<(), Status> {
        let Some(constraint) = self.mode.constraint() else {
            return Ok(());
        };

        let attributes = Attributes {
            user: self.caller,
            verb: &format!("impersonate-on:{constraint}:{}", request.verb),
            target: request.target,
        };
        self.require(&attributes, selectors)
    }

    fn identity(&self, wanted: &User) -> Result<(), Status> {
        self.name(&wanted.name)?;

        // The order decides which refusal is reported, and the gate changes it.
        if self.authorizer.release.on(Gate::ConstrainedImpersonation) {
            self.uid(&wanted.uid)?;
            self.groups(&wanted.groups)?;
            self.extra(wanted)
        } else {
            self.groups(&wanted.groups)?;
            self.extra(wanted)?;
            self.uid(&wanted.uid)
        }
    }

    fn name(&self, name: &str) -> Result<(), Status> {
        match (self.mode, split_service_account(name)) {
            (Mode::AssociatedNode, _) => self.part("nodes", "", "", "*"),
            (Mode::ArbitraryNode, _) => self.part("nodes", "", "", node_name(name).unwrap_or(name)),
            (_, Some((namespace, name))) => self.part("serviceaccounts", "", namespace, name),
            (_, None) => self.part("users", "", "", name),
        }
    }

    fn uid(&self, uid: &str) -> Result<(), Status> {
        if uid.is_empty() {
            return Ok(());
        }
        self.part("uids", "", "", uid)
    }

    fn groups(&self, groups: &[String]) -> Result<(), Status> {
        if self.mode != Mode::Legacy {
            for (group, called) in [("", "empty string"), ("system:masters", "system:masters")] {
                if groups.iter().any(|wanted| wanted == group) {
                    let why = format!("impersonating the {called} group is not allowed");
                    return Err(self.attributes("groups", "", "", group).forbidden(&why));
                }
            }
            if groups.len() >= MANY && self.part("groups", "", "", "*").is_ok() {
                return Ok(());
            }
        }

        groups
            .iter()
            .try_for_each(|group| self.part("groups", "", "", group))
    }

    fn extra(&self, wanted: &User) -> Result<(), Status> {
        let pairs = || {
            let extra = wanted.extra.iter();
            extra.flat_map(|(key, values)| values.iter().map(move |value| (key, value)))
        };

        if self.mode != Mode::Legacy {
            if let Some((key, _)) =
                pairs().find(|(key, value)| !is_extra_key(key) || value.is_empty())
            {
                let what = if is_extra_key(key) {
                    "the empty string value"
                } else {
                    "an invalid key"
                };
                let why = format!("impersonating {what} in extra is not allowed");
                return Err(self.attributes("userextras", "", "", "").forbidden(&why));
            }
            if pairs().count() >= MANY && self.part("userextras", "*", "", "*").is_ok() {
                return Ok(());
            }
        }

        pairs().try_for_each(|(key, value)| self.part("userextras", key, "", value))
    }

    fn part(
        &self,
        resource: &str,
        subresource: &str,
        namespace: &str,
        name: &str,
    ) -> Result<(), Status> {
        self.require(
            &self.attributes(resource, subresource, namespace, name),
            &Selectors::default(),
        )
    }

    fn attributes<'s>(
        &'s self,
        resource: &'s str,
        subresource: &'s str,
        namespace: &'s str,
        name: &'s str,
    ) -> Attributes<'s> {
        let is_core = self.mode == Mode::Legacy && !matches!(resource, "uids" | "userextras");
        let target = Target::Resource {
            group: if is_core { "" } else { AUTHENTICATION },
            version: "v1",
            resource,
            subresource,
            namespace,
            name,
        };
        Attributes {
            user: self.caller,
            verb: &self.verb,
            target,
        }
    }

    /// Here an authorizer's failure is a refusal too.
    fn require(&self, attributes: &Attributes, selectors: &Selectors) -> Result<(), Status> {
        match self
            .authorizer
            .decide_now(attributes, selectors, Explain::Refusals)
        {
            Decision::Allow(_) => Ok(()),
            refusal => Err(attributes.forbidden(refusal.reason())),
        }
    }
}

fn node_name(user: &str) -> Option<&str> {
    let name = user.strip_prefix("system:node:")?;
    names::dns_subdomain(name).is_empty().then_some(name)
}

/// The caller without what tells its pod and its node, so that one decision holds for all of a DaemonSet.
fn on_any_node(caller: &User) -> User {
    let keys = caller.extra.keys().cloned().collect();
    User {
        extra: [(ASSOCIATED_NODE_KEYS.to_owned(), keys)].into(),
        ..caller.clone()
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
