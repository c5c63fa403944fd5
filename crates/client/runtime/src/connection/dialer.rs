//! Opens one socket to the apiserver: through the proxy if there is one, and with TLS if the server has it.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, TryFutureExt};
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use skiff_clock::pipes::{self, Io};
use tokio_rustls::TlsConnector;
use tower::{BoxError, ServiceExt};

use crate::connection::credential::Certificate;
use crate::connection::kubeconfig::data_or_file;
use crate::connection::proxy::{Proxy, host, origin, port};
use crate::{ClientConfig, ConnectError};

pub(crate) struct Socket {
    pub(crate) io: Box<dyn Io>,
    pub(crate) is_http2: bool,
}

pub(crate) struct Dialer {
    /// With its port spelt out.
    server: Uri,
    server_name: ServerName<'static>,
    proxy: Option<Proxy>,
    /// `None` if neither the server nor the proxy speaks TLS.
    tls: Option<Tls>,
    timeout: Duration,
    is_default_server: bool,
}

struct Tls {
    to_server: TlsConnector,
    /// As in Go, a proxy is checked against the cluster's authorities. It is not offered HTTP/2.
    to_proxy: TlsConnector,
}

impl Dialer {
    pub(crate) fn new(
        config: &ClientConfig,
        certificate: Option<&Certificate>,
    ) -> Result<Self, ConnectError> {
        let unusable = || ConnectError::Server(config.server.to_string());
        let server_name = config
            .cluster
            .tls_server_name
            .as_deref()
            .unwrap_or(host(&config.server));
        let has_tls_proxy = config
            .proxy
            .as_ref()
            .is_some_and(|proxy| is_https(proxy.0.uri()));

        Ok(Self {
            server: with_port(&config.server).map_err(|_| unusable())?,
            server_name: server_name.to_owned().try_into().map_err(|_| unusable())?,
            proxy: config.proxy.clone(),
            tls: (config.has_tls() || has_tls_proxy)
                .then(|| Tls::new(config, certificate))
                .transpose()?,
            timeout: config.dial_timeout,
            is_default_server: config.is_default_server,
        })
    }

    /// `HOST:PORT`, and the proxy's, for messages.
    pub(crate) fn address(&self) -> String {
        let address = |url: &Uri| format!("{}:{}", url.host().unwrap_or_default(), port(url));
        match &self.proxy {
            Some(proxy) => format!(
                "{} through the proxy {}",
                address(&self.server),
                address(proxy.0.uri())
            ),
            None if self.is_default_server => {
                format!("{} (no kubeconfig names a cluster)", address(&self.server))
            }
            None => address(&self.server),
        }
    }

    /// Only TLS can agree on HTTP/2.
    pub(crate) fn may_find_http2(&self) -> bool {
        is_https(&self.server)
    }

    /// Whether the socket ends at the proxy. Plain HTTP is handed to an HTTP proxy request by request, with no tunnel.
    pub(crate) fn is_forwarded(&self) -> bool {
        !is_https(&self.server) && self.proxy.as_ref().is_some_and(|proxy| !proxy.is_socks())
    }

    /// The `Proxy-Authorization` that each forwarded request needs.
    pub(crate) fn forwarding_password(&self) -> Option<&HeaderValue> {
        self.proxy
            .as_ref()
            .filter(|_| self.is_forwarded())?
            .0
            .basic_auth()
    }

    pub(crate) async fn dial(&self) -> Result<Socket, BoxError> {
        tokio::time::timeout(self.timeout, self.connect())
            .await
            .map_err(|_| "the connection timed out")?
    }

    async fn connect(&self) -> Result<Socket, BoxError> {
        let io = match &self.proxy {
            None => connect_tcp(&self.server).await?,
            Some(proxy) if self.is_forwarded() => self.connect_to_proxy(proxy).await?,
            Some(proxy) => {
                tunnel(
                    self.connect_to_proxy(proxy).await?,
                    proxy,
                    self.server.clone(),
                )
                .await?
            }
        };
        let Some(tls) = self.tls.as_ref().filter(|_| is_https(&self.server)) else {
            return Ok(Socket {
                io,
                is_http2: false,
            });
        };

        let io = tls.to_server.connect(self.server_name.clone(), io).await?;
        let is_http2 = io.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok(Socket {
            io: Box::new(io),
            is_http2,
        })
    }

    async fn connect_to_proxy(&self, proxy: &Proxy) -> Result<Box<dyn Io>, BoxError> {
        let url = proxy.0.uri();
        let io = connect_tcp(&with_port(url)?).await?;
        match self.tls.as_ref().filter(|_| is_https(url)) {
            Some(tls) => Ok(Box::new(
                tls.to_proxy
                    .connect(host(url).to_owned().try_into()?, io)
                    .await?,
            )),
            None => Ok(io),
        }
    }
}

impl Tls {
    fn new(config: &ClientConfig, certificate: Option<&Certificate>) -> Result<Self, ConnectError> {
        let trust = skiff_callout::Credentials {
            ca_pem: authorities_pem(config)?,
            trusts_anyone: config.cluster.insecure_skip_tls_verify == Some(true),
            identity: certificate.map(|it| (it.chain_pem.clone(), it.key_pem.clone())),
            ..Default::default()
        };
        let to_proxy = skiff_callout::client_config(&trust).map_err(ConnectError::kubeconfig)?;

        let mut to_server = to_proxy.clone();
        to_server.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self {
            to_server: Arc::new(to_server).into(),
            to_proxy: Arc::new(to_proxy).into(),
        })
    }
}

/// Empty if the kubeconfig names none.
pub(crate) fn authorities_pem(config: &ClientConfig) -> Result<Vec<u8>, ConnectError> {
    let data = config.cluster.certificate_authority_data.as_deref();
    let file = config.cluster.certificate_authority.as_deref();
    Ok(data_or_file("certificate-authority", data, file)?.unwrap_or_default())
}

async fn connect_tcp(url: &Uri) -> Result<Box<dyn Io>, BoxError> {
    if let Some(pipe) = pipes::connect(host(url), port(url))? {
        return Ok(Box::new(pipe));
    }

    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    Ok(Box::new(connector.oneshot(url.clone()).await?.into_inner()))
}

/// Asks the proxy at the other end of `io` for a way to `server`.
fn tunnel(
    io: Box<dyn Io>,
    proxy: &Proxy,
    server: Uri,
) -> BoxFuture<'static, Result<Box<dyn Io>, BoxError>> {
    // hyper's handshakes want to dial the proxy themselves, so they get a connector that hands over the open socket.
    let socket = Arc::new(parking_lot::Mutex::new(Some(TokioIo::new(io))));
    let connector =
        tower::service_fn(move |_: Uri| ready(socket.lock().take().ok_or_else(already_used)));
    let url = proxy.0.uri().clone();

    if proxy.is_socks() {
        let mut socks = SocksV5::new(url, connector);
        if let Some((user, password)) = proxy.0.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }

        socks
            .oneshot(server)
            .map_ok(TokioIo::into_inner)
            .err_into()
            .boxed()
    } else {
        let mut tunnel = Tunnel::new(url, connector);
        if let Some(password) = proxy.0.basic_auth() {
            tunnel = tunnel.with_auth(password.clone());
        }

        tunnel
            .oneshot(server)
            .map_ok(TokioIo::into_inner)
            .err_into()
            .boxed()
    }
}

fn already_used() -> std::io::Error {
    std::io::Error::other("the socket to the proxy is used up")
}

fn is_https(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

fn with_port(url: &Uri) -> Result<Uri, http::uri::InvalidUri> {
    origin(url).parse()
}
