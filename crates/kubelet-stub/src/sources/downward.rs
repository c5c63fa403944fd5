//! The downward API: a pod's own fields and resources as text.

use serde_json::Value;
use skiff_runtime::Key;

use super::{PodAddresses, Sources, text};
use crate::pods::{Amounts, Pod};

impl Sources {
    /// What the `fieldRef` or the `resourceFieldRef` of `holder` stands for.
    pub(super) fn downward(
        &self,
        pod: &Pod,
        container: &str,
        addresses: &PodAddresses,
        holder: &Value,
    ) -> Result<String, String> {
        let Some(reference) = holder.get("resourceFieldRef") else {
            return field(pod, addresses, text(&holder["fieldRef"]["fieldPath"]));
        };

        let node = self
            .nodes
            .get(&Key::cluster(pod.node.clone()))
            .unwrap_or_default();
        let container = Some(text(&reference["containerName"]))
            .filter(|name| !name.is_empty())
            .unwrap_or(container);

        resource(
            pod.container_manifest(container),
            &node.status.allocatable,
            reference,
        )
    }
}

fn field(pod: &Pod, addresses: &PodAddresses, path: &str) -> Result<String, String> {
    let at = |path: &str| {
        path.split('.')
            .fold(pod.manifest(), |value, name| &value[name])
    };
    if let Some((map, key)) = path
        .strip_suffix("']")
        .and_then(|path| path.split_once("['"))
    {
        return Ok(text(&at(map)[key]).to_owned());
    }

    Ok(match path {
        "status.hostIP" | "status.hostIPs" => addresses.host_address.to_string(),
        "status.podIP" | "status.podIPs" => addresses
            .pod_address
            .unwrap_or(addresses.host_address)
            .to_string(),
        "metadata.labels" | "metadata.annotations" => {
            let mut entries: Vec<_> = at(path).as_object().into_iter().flatten().collect();
            entries.sort_by_key(|(key, _)| *key);
            entries
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect::<Vec<_>>()
                .join("\n")
        }
        "metadata.name"
        | "metadata.namespace"
        | "metadata.uid"
        | "spec.nodeName"
        | "spec.serviceAccountName" => text(at(path)).to_owned(),
        _ => return Err(format!("unsupported fieldPath: {path}")),
    })
}

/// In units of the divisor, rounded up. Without a limit, the node's size is the limit.
fn resource(container: &Value, node: &Amounts, reference: &Value) -> Result<String, String> {
    let path = text(&reference["resource"]);
    let (side, name) = path
        .split_once('.')
        .ok_or_else(|| format!("unsupported container resource : {path}"))?;
    let amount = |text: &str| {
        let amount = crate::pods::amount(name, text);
        u64::try_from(amount).ok().filter(|amount| *amount > 0)
    };
    let own = amount(text(&container["resources"][side][name]));
    let value = own
        .or_else(|| amount(node.get(name).filter(|_| side == "limits")?))
        .unwrap_or(0);

    Ok(value
        .div_ceil(
            amount(text(&reference["divisor"]))
                .or(amount("1"))
                .unwrap_or(1),
        )
        .to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_resource_is_told_in_units_of_its_divisor() {
        let container =
            json!({"resources": {"requests": {"cpu": "250m"}, "limits": {"memory": "65Mi"}}});
        let node = Amounts::from([("cpu".into(), "4".into())]);
        for (name, divisor, expected) in [
            ("requests.cpu", "0", "1"),
            ("requests.cpu", "1m", "250"),
            ("limits.cpu", "1", "4"),
            ("limits.memory", "1Mi", "65"),
            ("requests.memory", "1", "0"),
        ] {
            assert_eq!(
                resource(
                    &container,
                    &node,
                    &json!({"resource": name, "divisor": divisor})
                )
                .unwrap(),
                expected
            );
        }
    }
}
