//! Turns a cluster's options and keys into the settings of each component.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use skiff_apiserver::{Config, FrontProxyConfig, ServiceAccountConfig};
use skiff_controller::{Authority, ClusterCidr, Selection, Signers, SigningKey};
use skiff_kubelet_stub::Imported;
use skiff_pki::Identity;
use skiff_release::Release;
use skiff_runtime::Connection;

use crate::data_dir::{DataDir, key_pair};
use crate::error::Error;
use crate::options::Options;

/// Room for 32,768 nodes, apart from the addresses of Services and of simulated nodes.
const POD_RANGE: &str = "10.128.0.0/9";

pub(crate) fn apiserver(options: &Options, data_dir: &DataDir) -> Result<Config, Error> {
    let advertised = options.specific_address().or(options.node_ip());
    let serving = Identity::server("kube-apiserver", apiserver_hosts(options, advertised));
    let mut config = Config::new(
        (options.bind_address, options.port).into(),
        data_dir.backend(),
        key_pair(data_dir.authority.issue(&serving)?),
    );
    config.advertise_address = advertised;
    config.release = skiff_release::Settings {
        version: crate::options::version_or_variable(options.kubernetes_version)?,
        feature_gates: options.feature_gates.clone(),
        runtime_config: options.runtime_config.clone(),
    };

    config.client_ca_pem = Some(data_dir.authority.certificate().into());
    config.service_accounts = Some(service_accounts(data_dir));
    config.front_proxy = Some(front_proxy(data_dir));
    config.proxy_client = Some(key_pair(
        data_dir.front_proxy.issue(&Identity::FRONT_PROXY)?,
    ));

    config.kubelets.client = Some(key_pair(
        data_dir.authority.issue(&Identity::KUBELET_CLIENT)?,
    ));
    config.kubelets.ca_pem = config.client_ca_pem.clone();
    config.kubelets.address_types = ["InternalIP", "ExternalIP", "Hostname"]
        .map(Into::into)
        .into();

    // Without it a node could make itself a pod that names any Secret, and the Node authorizer would hand that over.
    config.admission.enable.push("NodeRestriction".into());
    config.allow_privileged = true;
    config.service_ranges = "10.96.0.0/12".parse().into_iter().collect();
    config.shutdown_timeout = Duration::from_millis(200);

    config.service_routes = options.service_routes.clone();
    config.snapshot = options.snapshot.clone();
    config.journal = options.journal;
    config.tracks_pod_fields = !options.lean;
    config.admission.mounts_tokens_by_default = !options.omits_tokens;
    config.enable_faults = options.enable_faults;
    Ok(config)
}

/// Pods know the apiserver by its Service.
fn apiserver_hosts(options: &Options, advertised: Option<IpAddr>) -> Vec<String> {
    let real_node = options.real_node.as_ref();
    let domain = real_node.map_or("cluster.local", |node| &node.cluster_domain);

    let mut hosts = Vec::from(
        [
            "10.96.0.1",
            "kubernetes",
            "kubernetes.default",
            "kubernetes.default.svc",
        ]
        .map(String::from),
    );
    hosts.push(format!("kubernetes.default.svc.{domain}"));
    hosts.extend(advertised.map(|address| address.to_string()));
    hosts
}

fn service_accounts(data_dir: &DataDir) -> ServiceAccountConfig {
    let key = data_dir.token_key.clone().into_bytes();
    ServiceAccountConfig {
        issuers: vec!["https://kubernetes.default.svc.cluster.local".into()],
        audiences: Vec::new(),
        verification_pems: vec![key.clone()],
        signing_key_pem: key,
        max_expiration: None,
        key_set_url: None,
    }
}

fn front_proxy(data_dir: &DataDir) -> FrontProxyConfig {
    FrontProxyConfig {
        ca_pem: data_dir.front_proxy.certificate().into(),
        allowed_names: vec![Identity::FRONT_PROXY.name.into()],
        username_headers: vec!["X-Remote-User".into()],
        uid_headers: vec!["X-Remote-Uid".into()],
        group_headers: vec!["X-Remote-Group".into()],
        extra_prefixes: vec!["X-Remote-Extra-".into()],
    }
}

pub(crate) fn controller(
    controllers: Selection,
    release: Release,
    data_dir: &DataDir,
) -> Result<skiff_controller::Options, Error> {
    let certificate = data_dir.authority.certificate();
    let key = SigningKey::from_pem(data_dir.authority.key().as_bytes())?;

    let mut controller = skiff_controller::Options::default();
    controller.release = release;
    controller.controllers = controllers;
    controller.root_ca_pem = Some(certificate.into());
    controller.token_key = Some(SigningKey::from_pem(data_dir.token_key.as_bytes())?);
    controller.signers = Signers::all(Some(Authority::new(certificate.as_bytes(), key)?));

    let pods = POD_RANGE.parse().map_err(Error::component)?;
    controller.node_cidrs.cluster = vec![ClusterCidr::new(pods, None).map_err(Error::component)?];
    Ok(controller)
}

/// Its port asks the apiserver about callers through `connection`.
pub(crate) fn kubelet(
    options: &Options,
    release: Release,
    data_dir: &DataDir,
    connection: &Connection,
) -> Result<skiff_kubelet_stub::Options, Error> {
    let address = options.node_ip().unwrap_or(Ipv4Addr::LOCALHOST.into());
    let serving = Identity::server("kubelet", [address.to_string()]);
    let port = skiff_runtime::port::Config {
        bind: (address, 0).into(),
        certificate: key_pair(data_dir.authority.issue(&serving)?).into(),
        client_ca_pem: Some(data_dir.authority.certificate().into()),
        authentication: connection.clone(),
        authorization: connection.clone(),
        open_paths: Vec::new(),
    };

    let imported = if options.nodes_besides_imported {
        Imported::Besides
    } else {
        Imported::Instead
    };
    Ok(skiff_kubelet_stub::Options {
        release,
        nodes: options.nodes,
        profile: options.profile.clone(),
        imported,
        real_node: options.real_node.clone(),
        routed_services: options.service_routes.keys().cloned().collect(),
        port: Some(port),
        ..Default::default()
    })
}

/// Put together here, since kube's loader would take a proxy from the environment, and fail on a malformed one.
pub(crate) fn client(
    url: &str,
    kubeconfig: &str,
    authorities: &[Vec<u8>],
) -> Result<kube::Config, Error> {
    let mut kubeconfig =
        kube::config::Kubeconfig::from_yaml(kubeconfig).map_err(Error::component)?;
    let user = kubeconfig.auth_infos.pop();

    let mut config = kube::Config::new(url.parse().map_err(Error::component)?);
    config.root_cert = Some(authorities.into());
    config.auth_info = user.and_then(|user| user.auth_info).unwrap_or_default();
    Ok(config)
}
