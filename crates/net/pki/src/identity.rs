//! Whom a certificate names, and what it may be used for.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::net::IpAddr;

use rcgen::{
    CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, KeyUsagePurpose,
};
use x509_parser::prelude::{GeneralName, X509Certificate};

/// One with hosts is a server's.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The common name, which Kubernetes takes as the user.
    pub name: Cow<'static, str>,
    group: Option<&'static str>,
    hosts: Vec<String>,
    is_client: bool,
}

impl Identity {
    /// May do anything.
    pub const ADMINISTRATOR: Self = Self::client("skiff-admin", Some("system:masters"));
    /// The controllers.
    pub const CONTROLLER: Self = Self::client("system:kube-controller-manager", None);
    /// The scheduler.
    pub const SCHEDULER: Self = Self::client("system:kube-scheduler", None);
    /// The simulated nodes.
    pub const KUBELET: Self = Self::client("skiff:kubelet", None);
    /// Writes what simulated programs would have, which can be anything.
    pub const STAND_IN: Self = Self::client("skiff:stand-in", Some("system:masters"));
    /// The apiserver, towards kubelets.
    pub const KUBELET_CLIENT: Self = Self::client("skiff:apiserver", None);
    /// The apiserver, towards extension servers.
    pub const FRONT_PROXY: Self = Self::client("front-proxy-client", None);

    pub(crate) const fn client(name: &'static str, group: Option<&'static str>) -> Self {
        Self {
            name: Cow::Borrowed(name),
            group,
            hosts: Vec::new(),
            is_client: true,
        }
    }

    /// The kubelet of one real node.
    pub fn node(name: &str) -> Self {
        Self {
            name: format!("system:node:{name}").into(),
            ..Self::client("", Some("system:nodes"))
        }
    }

    /// A server on loopback and under `hosts`, which are DNS names or IP addresses.
    pub fn server(name: &'static str, hosts: impl IntoIterator<Item = String>) -> Self {
        let hosts = hosts
            .into_iter()
            .chain(["localhost", "127.0.0.1"].map(String::from));
        let canonical = |host: String| {
            host.parse::<IpAddr>()
                .map_or(host, |address| address.to_string())
        };
        let hosts: BTreeSet<_> = hosts.map(canonical).collect();
        Self {
            name: name.into(),
            group: None,
            hosts: hosts.into_iter().collect(),
            is_client: false,
        }
    }

    pub(crate) fn also_client(self) -> Self {
        Self {
            is_client: true,
            ..self
        }
    }

    pub(crate) fn params(&self) -> Result<CertificateParams, rcgen::Error> {
        let mut params = CertificateParams::new(self.hosts.clone())?;
        params.distinguished_name = DistinguishedName::new();
        if let Some(group) = self.group {
            params
                .distinguished_name
                .push(DnType::OrganizationName, group);
        }
        params
            .distinguished_name
            .push(DnType::CommonName, &*self.name);

        params.key_usages.push(KeyUsagePurpose::DigitalSignature);
        params
            .extended_key_usages
            .extend((!self.hosts.is_empty()).then_some(ExtendedKeyUsagePurpose::ServerAuth));
        params.extended_key_usages.extend(
            self.is_client
                .then_some(ExtendedKeyUsagePurpose::ClientAuth),
        );
        params.use_authority_key_identifier_extension = true;
        Ok(params)
    }

    pub(crate) fn is_named_by(&self, certificate: &X509Certificate) -> bool {
        let subject = certificate
            .subject()
            .iter_attributes()
            .filter_map(|attribute| attribute.as_str().ok());
        let alternatives = certificate.subject_alternative_name().ok().flatten();
        let hosts = alternatives
            .iter()
            .flat_map(|names| &names.value.general_names)
            .filter_map(|name| match *name {
                GeneralName::DNSName(host) => Some(host.to_owned()),
                GeneralName::IPAddress(bytes) => {
                    let four = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
                    Some(
                        four.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from))
                            .ok()?
                            .to_string(),
                    )
                }
                _ => None,
            });

        subject.eq(self.group.into_iter().chain([&*self.name]))
            && hosts.eq(self.hosts.iter().cloned())
    }
}
