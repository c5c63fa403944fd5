//! What each of Kubernetes' signers is willing to sign.

use x509_parser::extensions::ParsedExtension;
use x509_parser::prelude::{FromDer, GeneralName, X509CertificationRequest, X509Error};

pub(super) use skiff_meta::well_known::APISERVER_CLIENT_SIGNER;

use super::Spec;

pub(super) const KUBELET_CLIENT: &str = "kubernetes.io/kube-apiserver-client-kubelet";
pub(super) const KUBELET_SERVING: &str = "kubernetes.io/kubelet-serving";
pub(super) const LEGACY: &str = "kubernetes.io/legacy-unknown";

/// The parts of a PKCS#10 request that go into a certificate. Its other extensions never do.
#[derive(Default)]
pub(super) struct ParsedRequest {
    /// In DER, like the key.
    pub(super) subject: Vec<u8>,
    pub(super) key: Vec<u8>,
    pub(super) common_name: String,
    organizations: Vec<String>,
    /// Each with its DER tag.
    pub(super) names: Vec<(u8, Vec<u8>)>,
}

const EMAIL: u8 = 0x81;
const DNS: u8 = 0x82;
const URI: u8 = 0x86;
const IP: u8 = 0x87;

/// Reads the request and holds it against its signer's rules.
pub(super) fn admit(spec: &Spec) -> Result<ParsedRequest, String> {
    let parsed =
        read(&spec.request).ok_or("the request is not a validly signed PKCS#10 request")?;
    violation(spec, &parsed).map_or(Ok(parsed), Err)
}

fn read(field: &str) -> Option<ParsedRequest> {
    let der = super::der_in(field)?;
    let (_, request) = X509CertificationRequest::from_der(&der).ok()?;

    // The apiserver has checked it too, and knows more algorithms.
    matches!(
        request.verify_signature(),
        Ok(()) | Err(X509Error::SignatureUnsupportedAlgorithm)
    )
    .then_some(())?;

    let names = request
        .requested_extensions()
        .into_iter()
        .flatten()
        .flat_map(|extension| match extension {
            ParsedExtension::SubjectAlternativeName(names) => &names.general_names[..],
            _ => &[],
        });
    let names = names.filter_map(|name| match name {
        GeneralName::RFC822Name(text) => Some((EMAIL, text.as_bytes().into())),
        GeneralName::DNSName(text) => Some((DNS, text.as_bytes().into())),
        GeneralName::URI(text) => Some((URI, text.as_bytes().into())),
        GeneralName::IPAddress(bytes) => Some((IP, bytes.to_vec())),
        _ => None,
    });

    let info = &request.certification_request_info;
    let texts =
        |values: &mut dyn Iterator<Item = &x509_parser::x509::AttributeTypeAndValue<'_>>| {
            values
                .map(|it| it.as_str().ok().map(String::from))
                .collect::<Option<Vec<_>>>()
        };

    // Readers differ in which of several common names they take, so a request may have only one.
    let mut common_names =
        texts(&mut info.subject.iter_common_name()).filter(|names| names.len() < 2)?;
    Some(ParsedRequest {
        subject: info.subject.as_raw().into(),
        key: info.subject_pki.raw.into(),
        common_name: common_names.pop().unwrap_or_default(),
        organizations: texts(&mut info.subject.iter_organization())?,
        names: names.collect(),
    })
}

fn violation(spec: &Spec, parsed: &ParsedRequest) -> Option<String> {
    let signer = spec.signer_name.as_str();
    let has = |usage: &str| spec.usages.iter().any(|given| given == usage);
    let purpose = if signer == KUBELET_SERVING {
        "server auth"
    } else {
        "client auth"
    };
    let odd = spec.usages.iter().find(|usage| {
        ![purpose, "digital signature", "key encipherment"].contains(&usage.as_str())
    });

    let has_name = |tags: &[u8]| parsed.names.iter().any(|(tag, _)| tags.contains(tag));
    Some(match (signer, odd) {
        (LEGACY, _) => return None,
        (_, Some(usage)) => format!("invalid usage for this signer: {usage}"),
        _ if !has(purpose) => format!("missing required usage: {purpose}"),
        (APISERVER_CLIENT_SIGNER, _) => return None,
        _ if !has("digital signature") => "missing required usage: digital signature".into(),
        _ if parsed.organizations != ["system:nodes"] => {
            "subject organization is not system:nodes".into()
        }
        _ if !parsed.common_name.starts_with("system:node:") => {
            "subject common name does not begin with system:node:".into()
        }
        _ if has_name(&[EMAIL, URI]) => "email and URI subjectAltNames are not allowed".into(),
        (KUBELET_CLIENT, _) if has_name(&[DNS, IP]) => {
            "DNS and IP subjectAltNames are not allowed".into()
        }
        (KUBELET_SERVING, _) if !has_name(&[DNS, IP]) => {
            "DNS or IP subjectAltName is required".into()
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_signer_keeps_to_its_purpose() {
        let client = "digital signature,client auth";
        let server = "digital signature,key encipherment,server auth";
        for (signer, usages, group, name, tags, accepted) in [
            (
                APISERVER_CLIENT_SIGNER,
                "client auth",
                "dev",
                "dana",
                &[DNS][..],
                true,
            ),
            (
                APISERVER_CLIENT_SIGNER,
                "client auth,cert sign",
                "dev",
                "dana",
                &[],
                false,
            ),
            (
                APISERVER_CLIENT_SIGNER,
                "digital signature",
                "dev",
                "dana",
                &[],
                false,
            ),
            (
                KUBELET_CLIENT,
                client,
                "system:nodes",
                "system:node:a",
                &[],
                true,
            ),
            (
                KUBELET_CLIENT,
                client,
                "system:masters",
                "system:node:a",
                &[],
                false,
            ),
            (KUBELET_CLIENT, client, "system:nodes", "admin", &[], false),
            (
                KUBELET_CLIENT,
                client,
                "system:nodes",
                "system:node:a",
                &[IP],
                false,
            ),
            (
                KUBELET_SERVING,
                server,
                "system:nodes",
                "system:node:a",
                &[IP],
                true,
            ),
            (
                KUBELET_SERVING,
                server,
                "system:nodes",
                "system:node:a",
                &[],
                false,
            ),
            (
                KUBELET_SERVING,
                server,
                "system:nodes",
                "system:node:a",
                &[DNS, URI],
                false,
            ),
        ] {
            let spec = Spec {
                signer_name: signer.into(),
                usages: usages.split(',').map(String::from).collect(),
                ..Spec::default()
            };
            let names = tags.iter().map(|tag| (*tag, Vec::new())).collect();
            let parsed = ParsedRequest {
                common_name: name.into(),
                organizations: vec![group.into()],
                names,
                ..ParsedRequest::default()
            };

            assert_eq!(
                violation(&spec, &parsed).is_none(),
                accepted,
                "{signer} {usages} {group} {name} {tags:?}"
            );
        }
    }
}
