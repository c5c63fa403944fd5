//! Finds what a pod asks for and would not get. A field that is not listed here is refused.

use serde_json::Value;

/// Those that the runtime or the state machine acts on, and those that are not a node's business.
const POD: &str = "volumes initContainers containers ephemeralContainers restartPolicy terminationGracePeriodSeconds \
    activeDeadlineSeconds dnsPolicy dnsConfig nodeSelector serviceAccountName serviceAccount automountServiceAccountToken \
    nodeName hostNetwork hostPID hostIPC hostUsers=true shareProcessNamespace securityContext imagePullSecrets hostname \
    subdomain setHostnameAsFQDN hostAliases affinity schedulerName tolerations priorityClassName priority preemptionPolicy \
    readinessGates enableServiceLinks topologySpreadConstraints schedulingGates os hostnameOverride schedulingGroup \
    workloadRef";
const POD_SECURITY: &str = "runAsUser runAsGroup runAsNonRoot supplementalGroups supplementalGroupsPolicy=Merge fsGroup \
    fsGroupChangePolicy sysctls seccompProfile appArmorProfile seLinuxOptions";
const CONTAINER: &str = "name image imagePullPolicy command args workingDir ports env envFrom resources resizePolicy \
    restartPolicy volumeMounts livenessProbe readinessProbe startupProbe lifecycle terminationMessagePath \
    terminationMessagePolicy securityContext stdin stdinOnce tty targetContainerName restartPolicyRules";
const CONTAINER_SECURITY: &str = "runAsUser runAsGroup runAsNonRoot capabilities privileged readOnlyRootFilesystem \
    allowPrivilegeEscalation procMount=Default seccompProfile appArmorProfile seLinuxOptions";
const MOUNT: &str = "name mountPath readOnly subPath subPathExpr mountPropagation recursiveReadOnly=Disabled \
    recursiveReadOnly=IfPossible";
const VARIABLE_SOURCE: &str = "configMapKeyRef secretKeyRef fieldRef resourceFieldRef";
const VOLUME: &str =
    "name emptyDir hostPath configMap secret downwardAPI projected persistentVolumeClaim ephemeral";
const PROJECTION: &str =
    "configMap secret downwardAPI serviceAccountToken clusterTrustBundle podCertificate";
/// Those that cannot affect another pod.
const SAFE_SYSCTLS: &str = "kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.ip_local_reserved_ports \
    net.ipv4.ip_unprivileged_port_start net.ipv4.ping_group_range net.ipv4.tcp_syncookies net.ipv4.tcp_fin_timeout \
    net.ipv4.tcp_keepalive_time net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes net.ipv4.tcp_rmem \
    net.ipv4.tcp_wmem";
const APPARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

/// A sentence that names each such field.
pub(super) fn unsupported(pod: &Value, has_apparmor: bool) -> Option<String> {
    let spec = &pod["spec"];
    let mut found = Findings {
        paths: Vec::new(),
        has_apparmor,
    };
    found.only("spec", spec, POD);

    found.only("spec.os", &spec["os"], "name=linux");
    found.security(
        "spec.securityContext",
        &spec["securityContext"],
        POD_SECURITY,
    );

    for (path, sysctl) in each("spec.securityContext", &spec["securityContext"], "sysctls") {
        let name = sysctl["name"]
            .as_str()
            .unwrap_or_default()
            .replace('/', ".");
        found.unless(
            SAFE_SYSCTLS.split(' ').any(|safe| safe == name),
            format!("{path} ({name})"),
        );
    }

    for (path, volume) in each("spec", spec, "volumes") {
        found.only(&path, volume, VOLUME);

        // A limit on disk would take eviction to enforce.
        let known = if volume["emptyDir"]["medium"] == "Memory" {
            "medium sizeLimit"
        } else {
            ""
        };
        found.only(&format!("{path}.emptyDir"), &volume["emptyDir"], known);

        each(
            &format!("{path}.projected"),
            &volume["projected"],
            "sources",
        )
        .for_each(|(path, source)| found.only(&path, source, PROJECTION));
    }

    for list in ["initContainers", "containers", "ephemeralContainers"] {
        for (path, container) in each("spec", spec, list) {
            found.container(&path, container);
            // The apiserver copies the annotation into the field, where the pod's own does not say
            // the same.
            let annotation = format!(
                "{APPARMOR_ANNOTATION}{}",
                container["name"].as_str().unwrap_or_default()
            );
            let has_field = [container, spec]
                .iter()
                .any(|it| it["securityContext"].get("appArmorProfile").is_some());
            let is_lost = pod["metadata"]["annotations"].get(&annotation).is_some() && !has_field;
            found.unless(!is_lost, format!("metadata.annotations[{annotation}]"));
        }
    }

    (!found.paths.is_empty())
        .then(|| format!("this node does not support {}", found.paths.join(", ")))
}

struct Findings {
    paths: Vec<String>,
    has_apparmor: bool,
}

impl Findings {
    fn unless(&mut self, is_supported: bool, path: String) {
        self.paths.extend((!is_supported).then_some(path));
    }

    /// `known` holds `FIELD`, or `FIELD=VALUE` where only that value will do.
    fn only(&mut self, path: &str, object: &Value, known: &str) {
        for (field, value) in object.as_object().into_iter().flatten() {
            let exact = format!(
                "{field}={}",
                value.as_str().map_or_else(|| value.to_string(), Into::into)
            );
            let is_empty =
                value.is_null() || value.as_object().is_some_and(|fields| fields.is_empty());
            self.unless(
                is_empty || known.split(' ').any(|it| it == field || it == exact),
                format!("{path}.{field}"),
            );
        }
    }

    fn security(&mut self, path: &str, context: &Value, known: &str) {
        self.only(path, context, known);
        let confines = context
            .get("appArmorProfile")
            .is_some_and(|profile| profile["type"] != "Unconfined");
        self.unless(
            self.has_apparmor || !confines,
            format!("{path}.appArmorProfile (AppArmor is off)"),
        );
    }

    fn container(&mut self, path: &str, container: &Value) {
        self.only(path, container, CONTAINER);
        self.security(
            &format!("{path}.securityContext"),
            &container["securityContext"],
            CONTAINER_SECURITY,
        );

        self.only(
            &format!("{path}.lifecycle"),
            &container["lifecycle"],
            "postStart preStop",
        );
        self.only(
            &format!("{path}.resources"),
            &container["resources"],
            "requests limits",
        );

        let limited = container["resources"]["limits"]
            .as_object()
            .into_iter()
            .flat_map(|limits| limits.keys());
        for name in limited {
            // An extended resource is only counted.
            self.unless(
                matches!(&**name, "cpu" | "memory") || name.contains('/'),
                format!("{path}.resources.limits.{name}"),
            );
        }

        for (path, variable) in each(path, container, "env") {
            self.only(
                &format!("{path}.valueFrom"),
                &variable["valueFrom"],
                VARIABLE_SOURCE,
            );
        }
        each(path, container, "volumeMounts")
            .for_each(|(path, mount)| self.only(&path, mount, MOUNT));
    }
}

/// The items of a list field, with their paths.
fn each<'a>(
    path: &str,
    object: &'a Value,
    field: &str,
) -> impl Iterator<Item = (String, &'a Value)> + use<'a> {
    let list = format!("{path}.{field}");
    object[field]
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .map(move |(index, item)| (format!("{list}[{index}]"), item))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_would_not_be_applied_is_named() {
        let container = |fields| json!({"containers": [fields]});
        let cases = [
            (
                json!({"hostUsers": true, "os": {"name": "linux"}, "resources": {}}),
                None,
            ),
            (
                json!({"hostnameOverride": "a", "containers": [{"restartPolicyRules": [{}]}]}),
                None,
            ),
            (
                container(json!({"env": [{"valueFrom": {"fileKeyRef": {"key": "A"}}}]})),
                Some("spec.containers[0].env[0].valueFrom.fileKeyRef"),
            ),
            (
                json!({"volumes": [{"image": {"reference": "a"}}]}),
                Some("spec.volumes[0].image"),
            ),
            (json!({"hostUsers": false}), Some("spec.hostUsers")),
            (
                json!({"runtimeClassName": "gvisor"}),
                Some("spec.runtimeClassName"),
            ),
            (json!({"fieldOfTomorrow": 1}), Some("spec.fieldOfTomorrow")),
            (
                json!({"securityContext": {"supplementalGroupsPolicy": "Strict"}}),
                Some("spec.securityContext.supplementalGroupsPolicy"),
            ),
            (
                json!({"securityContext": {"sysctls": [{"name": "net/ipv4/tcp_syncookies"}, {"name": "kernel.msgmax"}]}}),
                Some("spec.securityContext.sysctls[1] (kernel.msgmax)"),
            ),
            (
                json!({"securityContext": {"appArmorProfile": {"type": "RuntimeDefault"}}}),
                Some("spec.securityContext.appArmorProfile (AppArmor is off)"),
            ),
            (
                json!({"volumes": [{"emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}, {"nfs": {"path": "/"}}]}),
                Some("spec.volumes[1].nfs"),
            ),
            (
                json!({"volumes": [{"emptyDir": {"sizeLimit": "1Mi"}}]}),
                Some("spec.volumes[0].emptyDir.sizeLimit"),
            ),
            (
                container(json!({"securityContext": {"procMount": "Unmasked"}})),
                Some("spec.containers[0].securityContext.procMount"),
            ),
            (
                container(json!({"volumeMounts": [{"recursiveReadOnly": "Enabled"}]})),
                Some("spec.containers[0].volumeMounts[0].recursiveReadOnly"),
            ),
            (
                container(json!({"resources": {"limits": {"cpu": "1", "hugepages-2Mi": "2Mi"}}})),
                Some("spec.containers[0].resources.limits.hugepages-2Mi"),
            ),
        ];

        for (spec, path) in cases {
            assert_eq!(
                unsupported(&json!({"spec": spec}), false),
                path.map(|path| format!("this node does not support {path}"))
            );
        }
    }
}
