//! An authority that lasts in a folder, and the certificates that it issues and renews.
//!
//! A renewal keeps the key. So what an authority signed stays good, and a server that reads its two files while one is
//! replaced never finds a pair that does not match.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use p256::pkcs8::{DecodePrivateKey, LineEnding};
use rcgen::{
    BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PKCS_ECDSA_P256_SHA256, PublicKeyData,
};
use x509_parser::pem::parse_x509_pem;
use x509_parser::prelude::X509Certificate;

use crate::{Error, Folder, Identity};

const YEAR: Duration = Duration::from_hours(365 * 24);
/// How far another machine's clock may lag.
const CLOCK_SKEW: Duration = Duration::from_hours(1);

/// Each has its own authority, so that a certificate for one opens neither of the others.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// The components' servers, and the API's users.
    Cluster,
    /// etcd's members and clients.
    Etcd,
    /// Proxies that may name the user in a header.
    FrontProxy,
}

/// How long a certificate lasts.
#[derive(Clone, Copy, Debug)]
pub struct Validity {
    /// From now to its expiry; a hundred years at most.
    pub lifetime: Duration,
    /// One that has less than this left is issued again.
    pub renew_before: Duration,
}

/// A certificate and its key, in PEM.
pub struct Credential {
    /// The public half.
    pub certificate: String,
    /// The private half.
    pub key: String,
}

/// Signs certificates.
pub struct Authority {
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
}

impl Purpose {
    /// The stem of its files, and whom its certificate names.
    fn names(self) -> (&'static str, Identity) {
        let (stem, name) = match self {
            Self::Cluster => ("ca", "skiff-ca"),
            Self::Etcd => ("etcd-ca", "skiff-etcd-ca"),
            Self::FrontProxy => ("front-proxy-ca", "skiff-front-proxy-ca"),
        };
        (stem, Identity::client(name, None))
    }
}

impl Validity {
    const AUTHORITY: Self = Self {
        lifetime: YEAR.saturating_mul(20),
        renew_before: YEAR.saturating_mul(10),
    };
    /// For what nothing renews. An authority that was just loaded outlasts it.
    const LONGEST: Self = Self {
        lifetime: Self::AUTHORITY.renew_before,
        renew_before: Duration::ZERO,
    };

    fn start(self, mut params: CertificateParams) -> CertificateParams {
        let now = rcgen::date_time_ymd(1970, 1, 1) + since_epoch();
        params.not_before = now - CLOCK_SKEW;
        params.not_after = now + self.lifetime.min(YEAR * 100);
        // The default comes from the key, which a renewal keeps.
        params.serial_number = Some(uuid::Uuid::new_v4().as_bytes().to_vec().into());
        params
    }

    fn holds(self, certificate: &X509Certificate) -> bool {
        let period = certificate.validity();
        let now = since_epoch();
        let [start, end] = [period.not_before, period.not_after]
            .map(|time| Duration::from_secs(time.timestamp().try_into().unwrap_or(0)));
        start <= now && now.saturating_add(self.renew_before) < end
    }
}

impl Authority {
    /// Reads it from `folder`. It is made if it is missing, and renewed in the second half of its twenty years.
    pub fn load_or_create(folder: &Folder, purpose: Purpose) -> Result<Self, Error> {
        let (stem, identity) = purpose.names();
        let file = format!("{stem}.crt");
        let damaged = |why| Error::Damaged(folder.path().join(&file), why);

        let stored = folder.read(&file)?;
        if stored.is_some() && folder.read(&format!("{stem}.key"))?.is_none() {
            return Err(damaged("its key is missing"));
        }

        let key = stored_key(folder, stem)?;
        if stored
            .as_ref()
            .is_some_and(|pem| !passes(pem, |certificate| is_for(certificate, &key)))
        {
            return Err(damaged("it is not a certificate for the key beside it"));
        }

        // Somebody else's authority is theirs to renew.
        let is_kept =
            |it: &X509Certificate| Validity::AUTHORITY.holds(it) || !identity.is_named_by(it);
        let certificate = match stored.filter(|pem| passes(pem, is_kept)) {
            Some(pem) => pem,
            None => self_signed(&identity, &key)?,
        };

        folder.write(&file, &certificate)?;
        Ok(Self {
            issuer: Issuer::from_ca_cert_pem(&certificate, key)?,
            certificate,
        })
    }

    /// A new one, which is kept nowhere.
    pub fn create(purpose: Purpose) -> Result<Self, Error> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let certificate = self_signed(&purpose.names().1, &key)?;
        Ok(Self {
            issuer: Issuer::from_ca_cert_pem(&certificate, key)?,
            certificate,
        })
    }

    /// What those who trust it are given, in PEM.
    pub fn certificate(&self) -> &str {
        &self.certificate
    }

    /// In PEM, for the controller that signs approved requests.
    pub fn key(&self) -> String {
        self.issuer.key().serialize_pem()
    }

    /// A new key, and a certificate that lasts ten years.
    pub fn issue(&self, identity: &Identity) -> Result<Credential, Error> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        Ok(Credential {
            certificate: self.sign(identity, &key, Validity::LONGEST)?,
            key: key.serialize_pem(),
        })
    }

    /// `STEM.crt` and `STEM.key`. The certificate is issued again if it is near its expiry or no longer fits.
    pub(crate) fn keep_issued(
        &self,
        folder: &Folder,
        stem: &str,
        identity: &Identity,
        validity: Validity,
    ) -> Result<Credential, Error> {
        let key = stored_key(folder, stem)?;
        let file = format!("{stem}.crt");

        let fits = |it: &X509Certificate| {
            let is_signed = passes(&self.certificate, |own| {
                it.verify_signature(Some(own.public_key())).is_ok()
            });
            is_signed && is_for(it, &key) && identity.is_named_by(it) && validity.holds(it)
        };

        let stored = folder.read(&file)?.filter(|pem| passes(pem, fits));
        let certificate = stored.map_or_else(|| self.sign(identity, &key, validity), Ok)?;
        folder.write(&file, &certificate)?;
        Ok(Credential {
            certificate,
            key: key.serialize_pem(),
        })
    }

    /// A kubeconfig that holds all it needs.
    pub fn kubeconfig(&self, url: &str, user: &str, client: &Credential) -> String {
        let [authority, certificate, key] = [
            &self.certificate,
            &client.certificate,
            &as_sec1(&client.key),
        ]
        .map(|pem| BASE64_STANDARD.encode(pem));
        format!(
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
        )
    }

    fn sign(
        &self,
        identity: &Identity,
        key: &KeyPair,
        validity: Validity,
    ) -> Result<String, Error> {
        Ok(validity
            .start(identity.params()?)
            .signed_by(key, &self.issuer)?
            .pem())
    }
}

/// The key that signs service-account tokens, in PEM. It must outlive a restart, as they do.
pub fn token_key(folder: &Folder) -> Result<String, Error> {
    Ok(stored_key(folder, "service-account")?.serialize_pem())
}

/// A key in PEM, which is kept nowhere.
pub fn new_key() -> Result<String, Error> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?.serialize_pem())
}

/// fabric8 takes every PKCS #8 key for an RSA key, so a kubeconfig has an EC key in the form that kubeadm writes.
fn as_sec1(pkcs8: &str) -> String {
    let key = p256::SecretKey::from_pkcs8_pem(pkcs8).ok();
    key.and_then(|key| key.to_sec1_pem(LineEnding::LF).ok())
        .map_or_else(|| pkcs8.to_owned(), |pem| pem.to_string())
}

fn self_signed(identity: &Identity, key: &KeyPair) -> Result<String, Error> {
    let mut params = Validity::AUTHORITY.start(identity.params()?);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages.push(KeyUsagePurpose::KeyCertSign);
    params.extended_key_usages.clear();
    Ok(params.self_signed(key)?.pem())
}

fn stored_key(folder: &Folder, stem: &str) -> Result<KeyPair, Error> {
    let file = format!("{stem}.key");
    let pem = match folder.read(&file)? {
        Some(pem) => pem,
        None => new_key()?,
    };
    KeyPair::from_pem(&pem)
        .map_err(|_| Error::Damaged(folder.path().join(&file), "it is not a PKCS #8 key in PEM"))
        .and_then(|key| folder.write(&file, &pem).map(|_| key))
}

/// False for text that is no certificate.
fn passes(pem: &str, test: impl FnOnce(&X509Certificate) -> bool) -> bool {
    parse_x509_pem(pem.as_bytes())
        .is_ok_and(|(_, pem)| pem.parse_x509().is_ok_and(|certificate| test(&certificate)))
}

fn is_for(certificate: &X509Certificate, key: &KeyPair) -> bool {
    certificate.public_key().subject_public_key.data == key.der_bytes()
}

fn since_epoch() -> Duration {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
}
