//! A server's certificate, which follows its files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use skiff_callout::crypto_provider;
use tokio_rustls::TlsAcceptor;

use crate::Error;

/// The files are read at a handshake, if they were last read longer ago than this.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// A certificate chain and its private key.
#[derive(Clone, PartialEq)]
#[allow(missing_docs)]
pub struct KeyPair {
    pub certificate_pem: Vec<u8>,
    pub key_pem: Vec<u8>,
}

/// What a server shows.
#[derive(Clone)]
pub struct Certificate {
    /// What it starts with.
    pub pair: KeyPair,
    /// The files of the chain and of the key, if new connections are to get what they hold by then.
    pub files: Option<[PathBuf; 2]>,
}

impl From<KeyPair> for Certificate {
    fn from(pair: KeyPair) -> Self {
        Self { pair, files: None }
    }
}

struct Resolver {
    files: Option<[PathBuf; 2]>,
    state: Mutex<State>,
}

struct State {
    in_use: Arc<CertifiedKey>,
    last_read: Result<KeyPair, String>,
    read_at: Instant,
}

pub(crate) fn acceptor(
    certificate: Certificate,
    clients: Arc<dyn ClientCertVerifier>,
) -> Result<TlsAcceptor, Error> {
    let Certificate { pair, files } = certificate;
    let state = State {
        in_use: parse(&pair).map_err(Error::Certificate)?,
        last_read: Ok(pair),
        read_at: Instant::now(),
    };

    let builder = ServerConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions();
    let builder = builder
        .map_err(|why| Error::Certificate(why.to_string()))?
        .with_client_cert_verifier(clients);
    let mut config = builder.with_cert_resolver(Arc::new(Resolver {
        files,
        state: Mutex::new(state),
    }));
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}

fn parse(pair: &KeyPair) -> Result<Arc<CertifiedKey>, String> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&pair.certificate_pem)
        .collect::<Result<_, _>>()
        .map_err(|why| why.to_string())?;
    if chain.is_empty() {
        return Err("no PEM certificate found".into());
    }
    let key =
        PrivateKeyDer::from_pem_slice(&pair.key_pem).map_err(|_| "no PEM private key found")?;
    CertifiedKey::from_der(chain, key, &crypto_provider())
        .map(Arc::new)
        .map_err(|why| why.to_string())
}

impl ResolvesServerCert for Resolver {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        let mut state = self.state.lock();
        if let Some(files) = &self.files
            && state.read_at.elapsed() >= FRESH_FOR
        {
            state.reload(files);
        }
        Some(state.in_use.clone())
    }
}

impl State {
    fn reload(&mut self, files: &[PathBuf; 2]) {
        let found = read_pair(files);
        if found != self.last_read {
            match found.as_ref().map_err(Clone::clone).and_then(parse) {
                Ok(renewed) => self.in_use = renewed,
                // The two files are seldom replaced at the same instant.
                Err(why) => tracing::warn!(
                    "keeping the old serving certificate, as the new one is unusable: {why}"
                ),
            }
        }

        self.last_read = found;
        self.read_at = Instant::now();
    }
}

fn read_pair([chain, key]: &[PathBuf; 2]) -> Result<KeyPair, String> {
    let read = |path: &PathBuf| {
        std::fs::read(path).map_err(|why| format!("cannot read {}: {why}", path.display()))
    };
    Ok(KeyPair {
        certificate_pem: read(chain)?,
        key_pem: read(key)?,
    })
}

impl std::fmt::Debug for Resolver {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.files.fmt(out)
    }
}
