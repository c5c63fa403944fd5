//! Finds and pulls images, with the logins that fit their registry.

use std::time::Duration;

use serde_json::Value;

use super::Cri;
use super::client::{answer, answer_within, wire};
use crate::image::split_registry;
use crate::runtime::RuntimeError;

const PULL_TIMEOUT: Duration = Duration::from_hours(1);

impl Cri {
    pub(super) async fn image(&self, name: &str) -> Result<Option<wire::Image>, RuntimeError> {
        let image = Some(wire::ImageName { name: name.into() });
        Ok(
            answer(self.client.images().image_status(wire::FindImage { image }))
                .await?
                .image,
        )
    }

    pub(super) async fn pull_image(
        &self,
        name: &str,
        secrets: &[Value],
    ) -> Result<(), RuntimeError> {
        let mut logins = logins(name, secrets).into_iter();
        loop {
            let pull = wire::Pull {
                image: Some(wire::ImageName { name: name.into() }),
                login: logins.next(),
            };
            let outcome = answer_within(PULL_TIMEOUT, self.client.images().pull_image(pull)).await;
            if outcome.is_ok() || logins.len() == 0 {
                return outcome.map(drop);
            }
        }
    }
}

/// The closest fit comes first.
fn logins(image: &str, secrets: &[Value]) -> Vec<wire::Login> {
    let entries = secrets.iter().filter_map(Value::as_object).flatten();
    let mut fitting: Vec<_> = entries
        .filter(|(registry, _)| fits(registry, image))
        .collect();
    fitting.sort_by_key(|(registry, _)| std::cmp::Reverse(registry.len()));

    let login = |(_, entry): (_, &Value)| {
        let [username, password, auth] = ["username", "password", "auth"]
            .map(|key| entry[key].as_str().unwrap_or_default().into());
        wire::Login {
            username,
            password,
            auth,
        }
    };
    fitting.into_iter().map(login).collect()
}

/// `registry` is a host, in which `*` stands for one label, perhaps with a scheme and a path.
fn fits(registry: &str, image: &str) -> bool {
    let hub = |host| {
        if matches!(host, "index.docker.io" | "registry-1.docker.io") {
            "docker.io"
        } else {
            host
        }
    };

    let (host, repository) = split_registry(image).unwrap_or(("docker.io", image));
    let registry = registry
        .split_once("://")
        .map_or(registry, |(_, rest)| rest)
        .trim_end_matches('/');
    let (pattern, path) = registry.split_once('/').unwrap_or((registry, ""));
    let [wanted, given] =
        [pattern, host].map(|host| hub(host).split_inclusive(['.', ':']).collect::<Vec<_>>());

    let is_host = wanted.len() == given.len()
        && wanted
            .iter()
            .zip(given)
            .all(|(wanted, given)| *wanted == given || *wanted == "*." && given.ends_with('.'));
    let below = repository
        .strip_prefix(path)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', ':', '@']));
    is_host && (matches!(path, "" | "v1" | "v2") || below)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_only_to_its_own_registry() {
        for (registry, image, want) in [
            ("https://index.docker.io/v1/", "team/web:1", true),
            ("docker.io", "example.com/web", false),
            ("example.com", "example.com/team/web", true),
            ("example.com", "example.com:5000/web", false),
            ("example.com", "example.com.test/web", false),
            ("*.example.com", "eu.example.com/web", true),
            ("*.example.com", "example.com/web", false),
            ("example.com/team", "example.com/team/web", true),
            ("example.com/team", "example.com/teams/web", false),
        ] {
            assert_eq!(fits(registry, image), want, "{registry} for {image}");
        }
    }
}
