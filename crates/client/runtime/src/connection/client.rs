//! The layers that a request passes on its way to a socket: the server's URL, redirects and credentials.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::Full;
use kube::client::ConfigExt;
use kube::config::AuthInfo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder};

use super::credentials::Credentials;
use super::dialer::authorities_pem;
use super::error::ConnectError;
use super::kubeconfig::ClientConfig;
use super::redirects::OtherServers;
use super::transport::{Body, Transport};
use crate::ApiError;

pub(super) type Service = BoxCloneSyncService<Request<Full<Bytes>>, Response<Body>, BoxError>;

/// Who connects, and to what.
pub(super) struct Client {
    config: Arc<ClientConfig>,
    credentials: Arc<Credentials>,
    user_agent: HeaderValue,
    pub(super) authorities: Vec<Vec<u8>>,
}

impl Client {
    pub(super) async fn new(config: ClientConfig, component: &str) -> Result<Self, ConnectError> {
        let user_agent = format!("{component}/v{} skiff", env!("CARGO_PKG_VERSION"));
        let authorities = authorities_pem(&config)?;
        let authorities = CertificateDer::pem_slice_iter(&authorities).map_while(Result::ok);

        Ok(Self {
            authorities: authorities.map(|der| der.to_vec()).collect(),
            credentials: Credentials::new(&config).await?.into(),
            config: config.into(),
            user_agent: user_agent.try_into().map_err(ConnectError::kubeconfig)?,
        })
    }

    /// kube's layers add the server's URL, impersonation and a password, over sockets of our own.
    pub(super) async fn service(&self) -> Result<Service, ConnectError> {
        let mut settings = kube::Config::new(self.config.server.clone());
        settings.headers.push((USER_AGENT, self.user_agent.clone()));
        settings.auth_info = AuthInfo {
            token: None,
            token_file: None,
            exec: None,
            ..self.config.user.clone()
        };
        settings
            .auth_info
            .auth_provider
            .take_if(|provider| provider.name == "oidc");
        let password = if self.config.has_tls() {
            settings.auth_layer()
        } else {
            Ok(None)
        };

        let credentials = self.credentials.clone();
        let certificate = credentials.latest().await.certificate;
        let transport = Transport::new(self.config.clone(), certificate)?;
        let sender = Arc::new(Sender {
            credentials,
            transport,
            others: OtherServers::new(self.config.clone()),
        });

        let service = ServiceBuilder::new()
            .layer(settings.base_uri_layer())
            .option_layer(password.map_err(ConnectError::kubeconfig)?)
            .layer(
                settings
                    .extra_headers_layer()
                    .map_err(ConnectError::kubeconfig)?,
            )
            .service_fn(move |request| sender.clone().send(request));
        Ok(Service::new(service))
    }
}

/// What lies below kube's layers.
struct Sender {
    credentials: Arc<Credentials>,
    transport: Transport,
    others: OtherServers,
}

impl Sender {
    async fn send(
        self: Arc<Self>,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Body>, BoxError> {
        Ok(self
            .others
            .follow(request, |request| self.send_with_credentials(request))
            .await?)
    }

    async fn send_with_credentials(
        &self,
        mut request: Request<Full<Bytes>>,
    ) -> Result<Response<Body>, ApiError> {
        let credential = self
            .credentials
            .current()
            .await
            .map_err(ApiError::Credentials)?;
        if let Some(authorization) = &credential.authorization {
            request
                .headers_mut()
                .insert(AUTHORIZATION, authorization.clone());
        }

        let response = self
            .transport
            .send(request, &credential.certificate)
            .await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.credentials.refused(&credential).await;
        }
        Ok(response)
    }
}
