//! Finds the server that a kubeconfig names, and refuses a remote one that the user has not confirmed.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;

use http::Uri;
use kube::config::{KubeConfigOptions, Kubeconfig};
use skiff_runtime::{ClientOptions, ConnectError, Connection};

use crate::Error;
use crate::table::plain;

/// An apiserver that has not been dialled.
pub struct Target {
    kubeconfig: Kubeconfig,
    server: Uri,
    confirmed: bool,
}

impl Target {
    /// Without a `path`, looks where kubectl does. Sends nothing and runs no credential plugin.
    pub async fn read(path: Option<&Path>, context: Option<String>) -> Result<Self, Error> {
        let mut kubeconfig = skiff_runtime::read_kubeconfig(path)?;
        kubeconfig.current_context = context.or(kubeconfig.current_context);
        let config = kube::Config::from_custom_kubeconfig(kubeconfig.clone(), &KubeConfigOptions::default()).await;
        Ok(Self { kubeconfig, server: config.map_err(ConnectError::kubeconfig)?.cluster_url, confirmed: false })
    }

    /// The user agrees to load it, wherever it is.
    pub fn confirm(&mut self) {
        self.confirmed = true;
    }

    /// Without any credentials that the URL may hold.
    pub(crate) fn address(&self) -> String {
        let host = self.server.authority().and_then(|authority| authority.as_str().rsplit('@').next());
        let (scheme, path) = (self.server.scheme_str().unwrap_or_default(), self.server.path().trim_end_matches('/'));
        format!("{scheme}://{}{path}", host.unwrap_or_default())
    }

    pub(crate) fn is_on_loopback(&self) -> bool {
        is_loopback(&self.server)
    }

    /// The only way to the server. Each call gives sockets of its own.
    pub(crate) async fn connect(&self) -> Result<Connection, Error> {
        if !self.confirmed && !self.is_on_loopback() {
            return Err(Error::Unconfirmed(self.address()));
        }
        let options = ClientOptions { component: "skiff-bench", qps: None, burst: None };
        Ok(Connection::new(self.kubeconfig.clone(), options).await?)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let context = self.kubeconfig.current_context.as_deref().unwrap_or_default();
        write!(out, "{} (context {})", self.address(), plain(context))
    }
}

/// Judged by the text alone: a name that resolves to loopback now may not when it is dialled.
fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_addresses_and_localhost_need_no_confirmation() {
        for (url, expected) in [
            ("https://127.0.0.1:6443", true),
            ("https://127.8.9.1", true),
            ("https://[::1]:6443", true),
            ("https://[::ffff:127.0.0.1]", true),
            ("https://LocalHost:1/prefix", true),
            ("https://0.0.0.0:6443", false),
            ("https://192.0.2.1", false),
            ("https://localhost.invalid", false),
            ("https://127.0.0.1.invalid", false),
            ("https://127.0.0.1@cluster.invalid", false),
            ("/no/host", false),
        ] {
            assert_eq!(is_loopback(&url.parse().unwrap()), expected, "{url}");
        }
    }
}
