//! The cluster's certificate authority. It lasts across restarts; what it issues is made anew at each start.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};

use crate::Error;
use crate::folder::Folder;

const CA_CERTIFICATE: &str = "pki/ca.crt";
const CA_KEY: &str = "pki/ca.key";
const TOKEN_KEY: &str = "pki/service-account.key";

pub(crate) struct Authority {
    pem: String,
    issuer: Issuer<'static, KeyPair>,
}

impl From<rcgen::Error> for Error {
    fn from(error: rcgen::Error) -> Self {
        Error::Certificates(error.to_string())
    }
}

impl From<skiff_controller::BadKey> for Error {
    fn from(error: skiff_controller::BadKey) -> Self {
        Error::Certificates(error.to_string())
    }
}

impl Authority {
    pub(crate) fn load_or_create(folder: &Folder) -> Result<Self, Error> {
        let key = KeyPair::from_pem(&stored_key(folder, CA_KEY)?)?;
        let pem = match folder.read(CA_CERTIFICATE)? {
            Some(pem) => pem,
            None => {
                let mut params = subject(Vec::new(), "skiff-ca", None)?;
                params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
                params.key_usages.push(KeyUsagePurpose::KeyCertSign);
                let pem = params.self_signed(&key)?.pem();
                folder.write(CA_CERTIFICATE, &pem)?;
                pem
            }
        };
        Ok(Self { issuer: Issuer::from_ca_cert_pem(&pem, key)?, pem })
    }

    pub(crate) fn pem(&self) -> &str {
        &self.pem
    }

    /// For the controller that signs approved requests.
    pub(crate) fn signer(&self) -> Result<skiff_controller::Authority, Error> {
        let key = skiff_controller::SigningKey::from_pem(self.issuer.key().serialize_pem().as_bytes())?;
        Ok(skiff_controller::Authority::new(self.pem.as_bytes(), key)?)
    }

    pub(crate) fn serving(&self) -> Result<skiff_apiserver::KeyPair, Error> {
        let params = subject(["127.0.0.1", "localhost"].map(String::from).into(), "kube-apiserver", None)?;
        self.issue(params, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// A kubeconfig with a new client certificate for `user`.
    pub(crate) fn kubeconfig(&self, url: &str, user: &str, group: Option<&str>) -> Result<String, Error> {
        let client = self.issue(subject(Vec::new(), user, group)?, ExtendedKeyUsagePurpose::ClientAuth)?;
        let [authority, certificate, key] =
            [self.pem.as_bytes(), &client.certificate_pem, &client.key_pem].map(|pem| BASE64_STANDARD.encode(pem));
        Ok(format!(
            "apiVersion: v1
kind: Config
current-context: skiff
contexts:
- name: skiff
  context: {{cluster: skiff, user: {user:?}}}
clusters:
- name: skiff
  cluster:
    server: {url}
    certificate-authority-data: {authority}
users:
- name: {user:?}
  user:
    client-certificate-data: {certificate}
    client-key-data: {key}
"
        ))
    }

    fn issue(
        &self,
        mut params: CertificateParams,
        usage: ExtendedKeyUsagePurpose,
    ) -> Result<skiff_apiserver::KeyPair, Error> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        params.extended_key_usages.push(usage);
        params.use_authority_key_identifier_extension = true;
        Ok(skiff_apiserver::KeyPair {
            certificate_pem: params.signed_by(&key, &self.issuer)?.pem().into(),
            key_pem: key.serialize_pem().into(),
        })
    }
}

/// The key that signs service-account tokens, which must outlive a restart as they do.
pub(crate) fn token_key(folder: &Folder) -> Result<String, Error> {
    stored_key(folder, TOKEN_KEY)
}

fn stored_key(folder: &Folder, name: &str) -> Result<String, Error> {
    if let Some(pem) = folder.read(name)? {
        return Ok(pem);
    }
    let pem = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?.serialize_pem();
    folder.write(name, &pem)?;
    Ok(pem)
}

fn subject(hosts: Vec<String>, name: &str, organization: Option<&str>) -> Result<CertificateParams, Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    if let Some(organization) = organization {
        params.distinguished_name.push(DnType::OrganizationName, organization);
    }
    params.distinguished_name.push(DnType::CommonName, name);
    params.key_usages.push(KeyUsagePurpose::DigitalSignature);
    Ok(params)
}
