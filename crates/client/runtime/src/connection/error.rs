//! Why there is no connection.

/// Why a kubeconfig cannot be used, in one line.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// The file is missing, malformed or incomplete.
    #[error("cannot use the kubeconfig: {0}; pass one that works with `kubectl --kubeconfig`")]
    Kubeconfig(String),
    /// The server is not given as an `https://` or `http://` address.
    #[error("the kubeconfig's server is {0:?}; change it to the apiserver's https:// address")]
    Server(String),
    /// The setting of this name holds no usable proxy. Its text is left out, since it may hold a password.
    #[error("{0} is no http://, https:// or socks5:// address of a proxy")]
    Proxy(&'static str),
    /// A redirect leads off this machine, where [`ClientConfig::keep_to_loopback`] forbids that.
    #[error("it is not on this machine, and nobody has confirmed that it may be reached")]
    NotOnLoopback,
    /// A token file, a credential plugin or the renewal of a token failed.
    #[error("cannot get credentials: {0}")]
    Credentials(String),
}

impl ConnectError {
    pub(crate) fn kubeconfig(cause: impl ToString) -> Self {
        Self::Kubeconfig(first_line(cause))
    }
}

/// The rest of a parser's complaint may quote the file, and so a credential.
pub(super) fn first_line(cause: impl ToString) -> String {
    cause
        .to_string()
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned()
}
