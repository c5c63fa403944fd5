//! The flags of the port that the controller, the scheduler and the kubelet each have.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::Result;
use skiff_runtime::port::Config;
use skiff_runtime::{ClientOptions, Connection};

use crate::flags::read_optional;
use crate::flags::serving_certificate;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    /// The port for health, metrics and a kubelet's logs and streams; 0 for none [default: 10257 for the controller, 10259 for the scheduler, 10250 for the kubelet]
    #[arg(long, value_name = "PORT")]
    secure_port: Option<u16>,
    /// The address to listen on.
    #[arg(long, default_value = "0.0.0.0", value_name = "IP")]
    bind_address: IpAddr,
    /// The port's certificate chain, in PEM [default: a self-signed one]
    #[arg(long, requires = "tls_private_key_file", value_name = "FILE")]
    tls_cert_file: Option<PathBuf>,
    /// Its private key.
    #[arg(long, requires = "tls_cert_file", value_name = "FILE")]
    tls_private_key_file: Option<PathBuf>,
    /// The authorities whose client certificates authenticate there.
    #[arg(long, value_name = "FILE")]
    client_ca_file: Option<PathBuf>,
    /// Where bearer tokens are reviewed [default: --kubeconfig]
    #[arg(long, value_name = "FILE")]
    authentication_kubeconfig: Option<PathBuf>,
    /// Where access is reviewed [default: --kubeconfig]
    #[arg(long, value_name = "FILE")]
    authorization_kubeconfig: Option<PathBuf>,
    /// The paths that anybody may read.
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "/healthz,/readyz,/livez",
        value_name = "PATHS"
    )]
    authorization_always_allow_paths: Vec<String>,
}

impl Flags {
    /// `None` if there is to be no port.
    pub(crate) async fn config(
        &self,
        default_port: u16,
        options: ClientOptions,
        connection: &Connection,
    ) -> Result<Option<Config>> {
        let port @ 1.. = self.secure_port.unwrap_or(default_port) else {
            return Ok(None);
        };

        let certificate = match self
            .tls_cert_file
            .as_ref()
            .zip(self.tls_private_key_file.as_ref())
        {
            Some((chain, key)) => serving_certificate::from_files(chain, key)?,
            None => serving_certificate::self_signed([self.bind_address].into_iter())?.into(),
        };
        let reviewer = async |kubeconfig: &Option<PathBuf>| match kubeconfig {
            Some(path) => Connection::from_kubeconfig(path, options).await,
            None => Ok(connection.clone()),
        };

        Ok(Some(Config {
            bind: (self.bind_address, port).into(),
            certificate,
            client_ca_pem: read_optional("client-ca-file", self.client_ca_file.as_deref())?,
            authentication: reviewer(&self.authentication_kubeconfig).await?,
            authorization: reviewer(&self.authorization_kubeconfig).await?,
            open_paths: self.authorization_always_allow_paths.clone(),
        }))
    }
}
