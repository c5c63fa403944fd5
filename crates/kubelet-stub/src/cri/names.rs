//! A pod's host name, its hosts file and its DNS settings.

use std::net::IpAddr;

use super::Config;
use super::client::wire::Dns;
use super::spec::Manifest;
use crate::runtime::RuntimeError;

/// The short name, and the full one if the pod has a subdomain.
fn host_names(pod: &Manifest, domain: &str) -> (String, Option<String>) {
    if let Some(name) = &pod.spec.hostname_override {
        return (name.clone(), None);
    }

    let name = if pod.spec.hostname.is_empty() {
        &pod.metadata.name
    } else {
        &pod.spec.hostname
    };
    let short = name[..name.floor_char_boundary(63)].trim_end_matches(['-', '.']);

    let subdomain = &pod.spec.subdomain;
    let namespace = &pod.metadata.namespace;
    (
        short.into(),
        (!subdomain.is_empty()).then(|| format!("{short}.{subdomain}.{namespace}.svc.{domain}")),
    )
}

/// Empty where the pod has the node's.
pub(super) fn hostname(pod: &Manifest, domain: &str) -> Result<String, RuntimeError> {
    match host_names(pod, domain) {
        _ if pod.spec.host_network => Ok(String::new()),
        (_, Some(full)) if pod.spec.set_hostname_as_fqdn && full.len() > 64 => {
            Err(RuntimeError::Failed(format!(
                "FQDN {full} is too long for a host name, which has 64 characters at most"
            )))
        }
        (_, Some(full)) if pod.spec.set_hostname_as_fqdn => Ok(full),
        (short, _) => Ok(short),
    }
}

/// A pod without an address of its own starts from the node's file.
pub(super) fn hosts_file(
    pod: &Manifest,
    domain: &str,
    address: Option<IpAddr>,
    of_node: &str,
) -> String {
    let mut file = match (address, host_names(pod, domain)) {
        (None, _) => format!("# Kubernetes-managed hosts file (host network).\n{of_node}"),
        (Some(address), (short, full)) => format!(
            "# Kubernetes-managed hosts file.\n127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n{address}\t{}{short}\n",
            full.map(|full| full + "\t").unwrap_or_default()
        ),
    };

    if !pod.spec.host_aliases.is_empty() {
        file += "\n# Entries added by HostAliases.\n";
        file.extend(
            pod.spec
                .host_aliases
                .iter()
                .map(|alias| format!("{}\t{}\n", alias.ip, alias.hostnames.join("\t"))),
        );
    }

    file
}

/// `of_node` is the text of the node's resolv.conf. It also serves `ClusterFirst` while the cluster
/// has no DNS server.
pub(super) fn dns(pod: &Manifest, config: &Config, of_node: &str) -> Dns {
    let mut dns = Dns::default();
    for line in of_node.lines().filter(|_| pod.spec.dns_policy != "None") {
        let mut words = line
            .split(['#', ';'])
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .map(String::from);
        match words.next().as_deref() {
            Some("nameserver") => dns.servers.extend(words.next()),
            Some("search") => dns.searches = words.filter(|domain| domain != ".").collect(),
            Some("options") => dns.options.extend(words),
            _ => {}
        }
    }

    let policy = &*pod.spec.dns_policy;
    let prefers_cluster =
        policy == "ClusterFirstWithHostNet" || policy == "ClusterFirst" && !pod.spec.host_network;
    if prefers_cluster && !config.cluster_dns.is_empty() {
        let domain = &config.cluster_domain;
        dns.servers = config.cluster_dns.iter().map(ToString::to_string).collect();
        dns.searches.splice(
            ..0,
            [
                format!("{}.svc.{domain}", pod.metadata.namespace),
                format!("svc.{domain}"),
                domain.clone(),
            ],
        );
        dns.options = vec!["ndots:5".into()];
    }

    let added = &pod.spec.dns_config;
    for (list, more, most) in [
        (&mut dns.servers, &added.nameservers, 3),
        (&mut dns.searches, &added.searches, 32),
    ] {
        let mut seen = std::collections::HashSet::new();
        list.extend_from_slice(more);
        list.retain(|item| seen.insert(item.clone()));
        list.truncate(most);
    }

    for option in &added.options {
        dns.options
            .retain(|old| old.split(':').next() != Some(&option.name));
        let value = option.value.as_ref().filter(|value| !value.is_empty());
        dns.options.push(value.map_or_else(
            || option.name.clone(),
            |value| format!("{}:{value}", option.name),
        ));
    }

    // Given no settings at all, a runtime copies the node's file.
    if dns == Dns::default() {
        dns.servers.push("127.0.0.1".into());
    }
    dns
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_policy_chooses_the_servers_and_the_pod_adds_to_them() {
        let mut config = Config::new("", "");
        config.cluster_dns = vec![[10, 96, 0, 10].into()];

        let of_node = "1.2.3.4|lan|ndots:1";
        let first = "10.96.0.10|ns.svc.cluster.local svc.cluster.local cluster.local lan";
        let more = json!({"nameservers": ["1.2.3.4", "5.6.7.8"], "options": [{"name": "ndots", "value": "2"}, {"name": "edns0"}]});
        let cases = [
            (
                json!({"dnsPolicy": "ClusterFirst"}),
                format!("{first}|ndots:5"),
            ),
            (
                json!({"dnsPolicy": "ClusterFirst", "hostNetwork": true}),
                of_node.into(),
            ),
            (
                json!({"dnsPolicy": "ClusterFirstWithHostNet", "hostNetwork": true}),
                format!("{first}|ndots:5"),
            ),
            (
                json!({"dnsPolicy": "Default", "dnsConfig": more}),
                "1.2.3.4 5.6.7.8|lan|ndots:2 edns0".into(),
            ),
            (
                json!({"dnsPolicy": "None", "dnsConfig": {"nameservers": ["5.6.7.8"]}}),
                "5.6.7.8||".into(),
            ),
        ];

        for (spec, want) in cases {
            let pod =
                Manifest::read(&json!({"metadata": {"namespace": "ns"}, "spec": spec})).unwrap();
            let got = dns(
                &pod,
                &config,
                "# a\nnameserver 1.2.3.4\nsearch old\nsearch lan ; b\noptions ndots:1\n",
            );

            assert_eq!(
                [got.servers, got.searches, got.options]
                    .map(|list| list.join(" "))
                    .join("|"),
                want,
                "{spec}"
            );
        }
    }

    #[test]
    fn an_override_goes_before_the_hostname_and_the_subdomain() {
        let mut pod = Manifest::default();
        pod.spec.hostname = "own".into();
        pod.spec.subdomain = "sub".into();
        pod.spec.hostname_override = Some("other.example".into());

        assert_eq!(
            host_names(&pod, "cluster.local"),
            ("other.example".into(), None)
        );
    }
}
