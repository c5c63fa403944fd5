//! A fault as administrators write it: which requests it matches, and what it does to them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use skiff_auth::User;

use crate::web::RequestInfo;

const WRITES: &[&str] = &["create", "update", "patch", "delete", "deletecollection"];
const VERBS: &[&str] = &[
    "get",
    "list",
    "watch",
    "create",
    "update",
    "patch",
    "delete",
    "deletecollection",
];
const MAX_TEXT_BYTES: usize = 512;
const MAX_DELAY: Duration = Duration::from_hours(1);

/// A rule that makes requests for resources go wrong. What it leaves open matches any request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Fault {
    /// What happens to a request.
    pub effect: Effect,
    /// The user's name, after impersonation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// Verbs as in RBAC, such as `patch`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verbs: Vec<String>,
    /// `PLURAL[.GROUP][/SUBRESOURCE]`, such as `deployments.apps/status`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// The namespace in the URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The object's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// How often it fires; without it, until it is cleared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub times: Option<u64>,
    /// The share of matching requests that it fires on, above 0 and up to 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate: Option<f64>,
    /// The same seed picks the same requests of the same sequence.
    #[serde(default)]
    pub seed: u64,
    /// How often it has fired. The server counts this.
    #[serde(default)]
    pub fired: u64,
}

/// What a [`Fault`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Effect {
    /// Refuses the request with this code, from 400 to 599.
    Fail(u16),
    /// Refuses a write as if the object had changed meanwhile.
    Conflict,
    /// Holds the request back, and then serves it.
    #[serde(rename = "delayMillis", with = "milliseconds")]
    Delay(Duration),
    /// Serves a write, and hangs up in place of the reply.
    LoseReply,
    /// Ends a watch, which its client can resume.
    DropWatch,
    /// Ends a watch with 410, after which its client must list again.
    ExpireWatch,
}

impl Fault {
    /// Where an apiserver takes faults. It is in no discovery document.
    #[doc(hidden)]
    pub const PATH: &str = "/apis/faults.skiff/v1";

    /// One that fires on every request that the effect can apply to.
    pub fn new(effect: Effect) -> Self {
        let user = None;
        let resource = None;
        let namespace = None;
        let name = None;
        Self {
            effect,
            user,
            verbs: Vec::new(),
            resource,
            namespace,
            name,
            times: None,
            rate: None,
            seed: 0,
            fired: 0,
        }
    }

    /// Only for this user.
    pub fn user(self, user: &str) -> Self {
        Self {
            user: Some(user.into()),
            ..self
        }
    }

    /// Only for this verb, and the others that are named so.
    pub fn verb(mut self, verb: &str) -> Self {
        self.verbs.push(verb.into());
        self
    }

    /// Only for this resource.
    pub fn resource(self, resource: &str) -> Self {
        Self {
            resource: Some(resource.into()),
            ..self
        }
    }

    /// Only in this namespace.
    pub fn namespace(self, namespace: &str) -> Self {
        Self {
            namespace: Some(namespace.into()),
            ..self
        }
    }

    /// Only for objects of this name.
    pub fn name(self, name: &str) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// Only this often.
    pub fn times(self, times: u64) -> Self {
        Self {
            times: Some(times),
            ..self
        }
    }

    /// Only for this share of the requests, which the seed picks.
    pub fn rate(self, rate: f64, seed: u64) -> Self {
        Self {
            rate: Some(rate),
            seed,
            ..self
        }
    }

    /// Says why it could never fire, or is beyond a bound.
    pub(super) fn check(&self) -> Result<(), String> {
        let possible = self.effect.verbs();
        if let Some(verb) = self
            .verbs
            .iter()
            .find(|verb| !possible.contains(&verb.as_str()))
        {
            return Err(format!(
                "this effect applies to {}, and not to the verb {verb:?}",
                possible.join(", ")
            ));
        }

        let texts = [&self.user, &self.resource, &self.namespace, &self.name];
        let is_bad = |text: &String| text.is_empty() || text.len() > MAX_TEXT_BYTES || text == "*";
        let flaws = [
            (self.verbs.len() > VERBS.len(), "name each verb once"),
            (
                texts.into_iter().flatten().any(is_bad),
                "a user, resource, namespace or name is 1 to 512 bytes of exact text; leave it out to match any",
            ),
            (self.times == Some(0), "times must be at least 1"),
            (
                self.rate.is_some_and(|rate| !(rate > 0.0 && rate <= 1.0)),
                "the rate must be above 0 and at most 1",
            ),
            (
                matches!(self.effect, Effect::Fail(..400 | 600..)),
                "the code must be from 400 to 599",
            ),
            (
                matches!(self.effect, Effect::Delay(time) if time > MAX_DELAY),
                "a delay lasts an hour at most",
            ),
        ];

        flaws
            .into_iter()
            .find(|(is_so, _)| *is_so)
            .map_or(Ok(()), |(_, flaw)| Err(flaw.into()))
    }

    /// The plural, the group if it is named, and the subresource.
    pub(super) fn target(&self) -> Option<(&str, Option<&str>, &str)> {
        let text = self.resource.as_deref()?;
        let (resource, subresource) = text.split_once('/').unwrap_or((text, ""));
        Some(match resource.split_once('.') {
            Some((plural, group)) => (plural, Some(group), subresource),
            None => (resource, None, subresource),
        })
    }

    pub(super) fn matches(&self, target: &FaultTarget) -> bool {
        let is = |wanted: &Option<String>, given: &str| {
            wanted.as_ref().is_none_or(|wanted| wanted == given)
        };
        self.effect.verbs().contains(&target.verb)
            && (self.verbs.is_empty() || self.verbs.iter().any(|verb| verb == target.verb))
            && is(&self.user, &target.user)
            && is(&self.namespace, &target.namespace)
            && is(&self.name, &target.name)
            && self.target().is_none_or(|(plural, group, subresource)| {
                plural == target.resource
                    && subresource == target.subresource
                    && group.is_none_or(|group| group == target.group)
            })
    }
}

impl Effect {
    pub(super) fn ends_a_watch(self) -> bool {
        matches!(self, Self::DropWatch | Self::ExpireWatch)
    }

    fn verbs(self) -> &'static [&'static str] {
        match self {
            Self::Fail(_) | Self::Delay(_) => VERBS,
            Self::Conflict | Self::LoseReply => WRITES,
            Self::DropWatch | Self::ExpireWatch => &["watch"],
        }
    }
}

mod milliseconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(time: &Duration, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_u64(time.as_millis().try_into().unwrap_or(u64::MAX))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
        u64::deserialize(input).map(Duration::from_millis)
    }
}

/// What rules match on.
pub(crate) struct FaultTarget {
    user: String,
    pub(super) verb: &'static str,
    pub(super) group: String,
    pub(super) resource: String,
    subresource: String,
    namespace: String,
    pub(super) name: String,
}

impl FaultTarget {
    pub(crate) fn new(user: &User, info: &RequestInfo, name: String) -> Self {
        Self {
            user: user.name.clone(),
            verb: info.verb.as_str(),
            group: info.group.into(),
            resource: info.resource.into(),
            subresource: info.subresource.into(),
            namespace: info.namespace.into(),
            name,
        }
    }
}
