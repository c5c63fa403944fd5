//! A container's variables, and the command that refers to them.

use std::collections::BTreeMap;

use serde_json::Value;
use skiff_runtime::resources::{PODS, SERVICES};
use skiff_runtime::{Api, Key, if_found};

use super::{PodAddresses, Source, Sources, UNKNOWN, items, text};
use crate::pods::Pod;
use crate::runtime::RunOptions;

/// Linux starts no process with much more, and references to references could otherwise double
/// without end.
const MAX_BYTES: usize = 4 << 20;

type Variables = BTreeMap<String, String>;

impl Sources {
    /// Whether a simulated container's `subPathExpr`s expand to usable paths. That takes the whole
    /// pod, which is not cached.
    pub(crate) async fn check_sub_paths(
        &self,
        pod: &Pod,
        name: &str,
        addresses: &PodAddresses,
    ) -> Result<(), String> {
        let manifest = Api::new(&self.connection, PODS)
            .get(&pod.metadata.key())
            .await;
        let manifest = manifest.map_err(|error| error.to_string())?;

        let whole = Pod::with_manifest(manifest).map_err(|error| error.to_string())?;
        self.run_options(&whole, name, addresses).await.map(drop)
    }

    pub(crate) async fn run_options(
        &self,
        pod: &Pod,
        name: &str,
        addresses: &PodAddresses,
    ) -> Result<RunOptions, String> {
        let container = pod.container_manifest(name);
        let mut env = self.service_links(pod).await?;

        self.add_env_from(pod, container, &mut env).await?;

        // A variable can refer to those before it, and the command to all of them.
        let mut budget = MAX_BYTES;
        for variable in items(&container["env"]) {
            let from = &variable["valueFrom"];
            let stored = [
                (Source::ConfigMap, "configMapKeyRef"),
                (Source::Secret, "secretKeyRef"),
            ];

            let value = match stored
                .into_iter()
                .find_map(|(source, field)| Some((source, from.get(field)?)))
            {
                Some((source, reference)) => self
                    .data(pod, source, reference)
                    .await?
                    .get(text(&reference["key"]))
                    .map(|it| string(it)),
                None if from.is_null() => {
                    Some(expand(text(&variable["value"]), &env, &mut budget)?)
                }
                None if from.get("fileKeyRef").is_some() && self.is_simulated() => {
                    Some(UNKNOWN.into())
                }
                None => Some(self.downward(pod, name, addresses, from)?),
            };
            env.extend(value.map(|value| (text(&variable["name"]).to_owned(), value)));
        }

        let mut words = |list: &str| -> Result<Vec<_>, String> {
            items(&container[list])
                .iter()
                .map(|word| expand(text(word), &env, &mut budget))
                .collect()
        };
        let command = words("command")?;

        let args = words("args")?;
        let sub_paths = items(&container["volumeMounts"])
            .iter()
            .map(|mount| sub_path(mount, &env))
            .collect::<Result<_, _>>()?;

        Ok(RunOptions {
            restarts: 0,
            command,
            args,
            env,
            sub_paths,
        })
    }

    async fn add_env_from(
        &self,
        pod: &Pod,
        container: &Value,
        env: &mut Variables,
    ) -> Result<(), String> {
        for from in items(&container["envFrom"]) {
            for (source, field) in [
                (Source::ConfigMap, "configMapRef"),
                (Source::Secret, "secretRef"),
            ] {
                let Some(reference) = from.get(field) else {
                    continue;
                };
                let data = self.data(pod, source, reference).await?;
                env.extend(data.iter().map(|(key, value)| {
                    (format!("{}{key}", text(&from["prefix"])), string(value))
                }));
            }
        }

        Ok(())
    }

    async fn service_links(&self, pod: &Pod) -> Result<Variables, String> {
        if self.is_simulated() {
            return Ok(Variables::new());
        }

        let api = Api::new(&self.connection, SERVICES);
        let failed = |error| format!("cannot read services: {error}");
        let apiserver =
            if_found(api.get::<Value>(&Key::new("default", "kubernetes")).await).map_err(failed)?;

        let mut services = Vec::new();
        if pod.manifest()["spec"]["enableServiceLinks"] != false {
            services = api
                .list(&pod.metadata.namespace, "")
                .await
                .map_err(failed)?;
        }

        Ok(apiserver.iter().chain(&services).flat_map(links).collect())
    }
}

/// The variables by which Docker's links told of a service.
fn links(service: &Value) -> Variables {
    let mut links = Variables::new();
    let address = text(&service["spec"]["clusterIP"]);
    if matches!(address, "" | "None") {
        return links;
    }

    let upper = |name: &Value| text(name).to_uppercase().replace('-', "_");
    let mut set = |suffix: &str, value: &str| {
        links.insert(
            format!("{}_{suffix}", upper(&service["metadata"]["name"])),
            value.into(),
        )
    };
    set("SERVICE_HOST", address);

    for (place, port) in items(&service["spec"]["ports"]).iter().enumerate() {
        let number = port["port"].to_string();
        let protocol = text(&port["protocol"]).to_lowercase();
        let host = if address.contains(':') {
            format!("[{address}]")
        } else {
            address.to_owned()
        };

        let url = format!("{protocol}://{host}:{number}");
        if place == 0 {
            set("SERVICE_PORT", &number);
            set("PORT", &url);
        }

        if !text(&port["name"]).is_empty() {
            set(&format!("SERVICE_PORT_{}", upper(&port["name"])), &number);
        }

        for (suffix, value) in [
            ("", &*url),
            ("_PROTO", &protocol),
            ("_PORT", &number),
            ("_ADDR", address),
        ] {
            set(
                &format!("PORT_{number}_{}{suffix}", upper(&port["protocol"])),
                value,
            );
        }
    }

    links
}

fn sub_path(mount: &Value, env: &Variables) -> Result<String, String> {
    let expression = text(&mount["subPathExpr"]);
    let mut names = expression
        .split("$(")
        .skip(1)
        .filter_map(|rest| Some(rest.split_once(')')?.0));
    if let Some(name) = names.find(|name| env.get(*name).is_none_or(String::is_empty)) {
        return Err(format!("missing value for {name}"));
    }

    let path = text(&mount["subPath"]).to_owned() + &expand(expression, env, &mut { MAX_BYTES })?;
    if path.starts_with('/') || path.split('/').any(|part| part == "..") {
        return Err(format!(
            "subPath {path:?} must be a relative path without '..'"
        ));
    }

    Ok(path)
}

/// Replaces each known `$(NAME)`, and `$$` by `$`.
fn expand(mut rest: &str, env: &Variables, budget: &mut usize) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once('$') {
        let reference = after
            .strip_prefix('(')
            .and_then(|inner| inner.split_once(')'));
        let piece;
        (piece, rest) = match reference {
            Some((name, behind)) => (
                env.get(name).map_or(
                    &rest[before.len()..rest.len() - behind.len()],
                    String::as_str,
                ),
                behind,
            ),
            None => ("$", after.strip_prefix('$').unwrap_or(after)),
        };

        *budget = budget
            .checked_sub(piece.len())
            .ok_or("the variables expand to more than 4 MiB")?;
        expanded.extend([before, piece]);
    }

    Ok(expanded + rest)
}

fn string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn references_expand_once_and_within_bounds() {
        let env = Variables::from([
            ("A".into(), "$(B)".into()),
            ("B".into(), "b".into()),
            ("UP".into(), "../x".into()),
        ]);
        for (text, expected) in [
            ("$(B)-$(A)", "b-$(B)"),
            ("$$(B) $$$(B)", "$(B) $b"),
            ("$(C) $(B $B é$", "$(C) $(B $B é$"),
        ] {
            assert_eq!(expand(text, &env, &mut 100).unwrap(), expected);
        }

        assert!(expand("$(A)$(A)", &env, &mut 7).is_err());
        for (expression, expected) in [
            ("logs/$(B)", Some("logs/b")),
            ("$(C)", None),
            ("$(UP)", None),
        ] {
            assert_eq!(
                sub_path(&json!({"subPathExpr": expression}), &env)
                    .ok()
                    .as_deref(),
                expected
            );
        }
    }

    #[test]
    fn a_service_with_an_address_gives_links() {
        let ports = json!([{"name": "web-tls", "port": 443, "protocol": "TCP"}]);
        let service = |address| json!({"metadata": {"name": "my-db"}, "spec": {"clusterIP": address, "ports": ports}});
        let known = links(&service("10.96.0.9"));
        assert_eq!(
            [&known["MY_DB_PORT"], &known["MY_DB_SERVICE_PORT_WEB_TLS"]],
            ["tcp://10.96.0.9:443", "443"]
        );
        assert_eq!((known.len(), links(&service("None")).len()), (8, 0));
    }
}
