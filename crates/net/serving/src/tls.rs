//! A server's handshakes, with a certificate that follows its files.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{NamedGroup, ServerConfig};
use skiff_callout::crypto_provider;
use skiff_clock::pipes::Io;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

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

/// Does the server's part of handshakes.
#[derive(Clone)]
pub(crate) struct Acceptor {
    /// Without P-384. rustls picks that curve whenever a client knows it, which costs a round trip and most of a
    /// handshake's time. Go's servers pick it last.
    usual: Arc<ServerConfig>,
    with_every_curve: Arc<ServerConfig>,
}

impl Acceptor {
    pub(crate) fn new(
        certificate: Certificate,
        clients: Arc<dyn ClientCertVerifier>,
    ) -> Result<Self, Error> {
        let Certificate { pair, files } = certificate;
        let state = Mutex::new(State {
            in_use: parse(&pair).map_err(Error::Certificate)?,
            last_read: Ok(pair),
            read_at: Instant::now(),
        });
        let resolver = Arc::new(Resolver { files, state });

        let config = |provider| {
            let mut config = ServerConfig::builder_with_provider(provider)
                .with_safe_default_protocol_versions()
                .map_err(|why| Error::Certificate(why.to_string()))?
                .with_client_cert_verifier(clients.clone())
                .with_cert_resolver(resolver.clone());
            config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
            // As Go does.
            config.ignore_client_order = true;
            config.send_tls13_tickets = 1;
            Ok::<_, Error>(Arc::new(config))
        };

        let mut usual = Arc::unwrap_or_clone(crypto_provider());
        usual.kx_groups.retain(|it| is_fast(&it.name()));
        Ok(Self {
            usual: config(Arc::new(usual))?,
            with_every_curve: config(crypto_provider())?,
        })
    }

    pub(crate) async fn accept(self, socket: Box<dyn Io>) -> io::Result<TlsStream<Box<dyn Io>>> {
        let start = LazyConfigAcceptor::new(Default::default(), socket).await?;
        let offered = start.client_hello().named_groups().unwrap_or_default();

        let config = if offered.iter().any(is_fast) {
            self.usual
        } else {
            self.with_every_curve
        };
        start.into_stream(config).await
    }
}

fn is_fast(curve: &NamedGroup) -> bool {
    matches!(curve, NamedGroup::X25519 | NamedGroup::secp256r1)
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
