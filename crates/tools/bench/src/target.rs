//! Finds the server that a kubeconfig names, and refuses a remote one that the user has not confirmed.

use std::fmt;
use std::path::Path;

use skiff_runtime::{ClientConfig, ClientOptions, Connection};

use crate::Error;
use crate::table::plain;

/// An apiserver that has not been dialled.
pub struct Target {
    config: ClientConfig,
    confirmed: bool,
}

impl Target {
    /// Without a `path`, looks where kubectl does. Sends nothing and runs no credential plugin.
    pub fn read(path: Option<&Path>, context: Option<String>) -> Result<Self, Error> {
        Ok(Self {
            config: ClientConfig::like_kubectl(path, context)?,
            confirmed: false,
        })
    }

    /// The user agrees to load it, wherever it is.
    pub fn confirm(&mut self) {
        self.confirmed = true;
    }

    /// Without any credentials that the URL may hold.
    pub(crate) fn address(&self) -> String {
        self.config
            .server()
            .to_string()
            .trim_end_matches('/')
            .into()
    }

    pub(crate) fn is_on_loopback(&self) -> bool {
        self.config.is_on_loopback()
    }

    /// The only way to the server.
    pub(crate) async fn connect(&self) -> Result<Connection, Error> {
        if !self.confirmed && !self.is_on_loopback() {
            return Err(Error::Unconfirmed(self.address()));
        }
        // No apiserver speaks plain HTTP, so this is a proxy, and the cluster may be anywhere.
        if !self.confirmed && self.config.server().scheme_str() == Some("http") {
            return Err(Error::UnconfirmedProxy(self.address()));
        }

        let mut config = self.config.clone();
        if !self.confirmed {
            config.keep_to_loopback();
        }
        let options = ClientOptions {
            component: "skiff-bench",
            qps: None,
            burst: None,
        };
        Ok(Connection::from_config(config, options).await?)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{} (context {})",
            self.address(),
            plain(&self.config.context)
        )
    }
}
