//! Finds kubeconfig files as kubectl does, and takes one context from them.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::proxy::Proxy;

/// Where a pod finds its ServiceAccount's credentials.
const IN_CLUSTER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// A component must soon try again, since another apiserver may be behind the same address.
const COMPONENT_DIAL_TIMEOUT: Duration = Duration::from_secs(5);
const KUBECTL_DIAL_TIMEOUT: Duration = Duration::from_secs(30);

/// One context of a kubeconfig: a cluster, a user, and the way there. Reading it sends nothing and runs no plugin.
#[derive(Clone)]
pub struct ClientConfig {
    /// The context's name.
    pub context: String,
    /// The namespace that is meant when none is named.
    pub namespace: String,
    pub(crate) server: Uri,
    /// The `Authorization` that a `USER:PASSWORD@` in the server's URL stands for.
    pub(crate) url_login: Option<HeaderValue>,
    pub(crate) cluster: Cluster,
    pub(crate) user: AuthInfo,
    pub(crate) proxy: Option<Proxy>,
    pub(crate) dial_timeout: Duration,
}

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
    /// A token file or a credential plugin failed.
    #[error("cannot get credentials: {0}")]
    Credentials(String),
}

impl ClientConfig {
    /// Takes kubectl's `--kubeconfig` and `--context`, with its defaults and its proxy variables.
    pub fn like_kubectl(path: Option<&Path>, context: Option<String>) -> Result<Self, ConnectError> {
        let mut kubeconfig = path.map_or_else(read_usual_files, read_file)?;
        kubeconfig.current_context = context.filter(|name| !name.is_empty()).or(kubeconfig.current_context);

        let mut config = Self::current(kubeconfig)?;
        config.dial_timeout = KUBECTL_DIAL_TIMEOUT;
        if config.proxy.is_none() {
            config.proxy = Proxy::from_variables(&config.server, |name| env::var(name).ok())?;
        }
        Ok(config)
    }

    /// The current context, and nothing from the environment.
    pub fn current(kubeconfig: Kubeconfig) -> Result<Self, ConnectError> {
        let Kubeconfig { current_context, contexts, clusters, auth_infos, .. } = kubeconfig;
        let name = current_context.ok_or_else(|| ConnectError::kubeconfig("it has no current context"))?;
        let context = contexts.into_iter().find(|it| it.name == name).and_then(|it| it.context);
        let context = context.ok_or_else(|| ConnectError::kubeconfig(format!("it has no context {name:?}")))?;
        let cluster = clusters.into_iter().find(|it| it.name == context.cluster).and_then(|it| it.cluster);
        let cluster =
            cluster.ok_or_else(|| ConnectError::kubeconfig(format!("it has no cluster {:?}", context.cluster)))?;
        let user = auth_infos.into_iter().find(|it| Some(&it.name) == context.user.as_ref());

        let server = cluster.server.as_deref().ok_or_else(|| ConnectError::kubeconfig("its cluster has no server"))?;
        let (server, url_login) = parse_server(server)?;
        let proxy = cluster.proxy_url.as_deref().map(|url| Proxy::parse(url).ok_or(ConnectError::Proxy("proxy-url")));

        Ok(Self {
            context: name,
            namespace: context.namespace.filter(|name| !name.is_empty()).unwrap_or("default".into()),
            server,
            url_login,
            proxy: proxy.transpose()?,
            cluster,
            user: user.and_then(|it| it.auth_info).unwrap_or_default(),
            dial_timeout: COMPONENT_DIAL_TIMEOUT,
        })
    }

    /// The apiserver's URL, without any password.
    pub fn server(&self) -> &Uri {
        &self.server
    }

    /// Whether both the server and any proxy are on this machine.
    pub fn is_on_loopback(&self) -> bool {
        crate::proxy::is_loopback(&self.server) && self.proxy.as_ref().is_none_or(Proxy::is_on_loopback)
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.server.scheme_str() == Some("https")
    }
}

impl ConnectError {
    /// Only the first line is kept: the rest may quote the file, and so a credential.
    pub(crate) fn kubeconfig(cause: impl ToString) -> Self {
        Self::Kubeconfig(cause.to_string().lines().next().unwrap_or_default().to_owned())
    }
}

/// The URL without its login, and the login. As for kubectl, a bare `HOST:PORT` means plain HTTP.
fn parse_server(text: &str) -> Result<(Uri, Option<HeaderValue>), ConnectError> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));

    let text = format!("{scheme}://{address}{path}");
    let is_usable =
        |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some_and(|it| !it.is_empty());
    let url = text.parse().ok().filter(is_usable).ok_or(ConnectError::Server(text))?;
    if login.is_empty() {
        return Ok((url, None));
    }

    let login = BASE64_STANDARD.encode(percent_decode_str(login).collect::<Vec<_>>());
    let mut header = HeaderValue::try_from(format!("Basic {login}")).map_err(ConnectError::kubeconfig)?;
    header.set_sensitive(true);
    Ok((url, Some(header)))
}

/// Merges the files of `$KUBECONFIG`, or takes `~/.kube/config`. In a pod that has none, it is the pod's own cluster.
fn read_usual_files() -> Result<Kubeconfig, ConnectError> {
    let paths: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };

    let mut files = paths.iter().filter(|path| path.exists());
    let Some(first) = files.next() else {
        let names = paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(" or ");
        return in_cluster().ok_or_else(|| ConnectError::kubeconfig(format!("there is no file {names}")));
    };
    files.try_fold(read_file(first)?, |merged, path| merged.merge(read_file(path)?).map_err(ConnectError::kubeconfig))
}

fn in_cluster() -> Option<Kubeconfig> {
    let host = env::var("KUBERNETES_SERVICE_HOST").ok()?;
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let server = format!("https://{host}:{}", env::var("KUBERNETES_SERVICE_PORT").ok()?);
    let folder = Path::new(IN_CLUSTER);
    let token = Some(folder.join("token")).filter(|token| token.exists())?;
    let namespace = skiff_files::read_text(&folder.join("namespace")).unwrap_or_default();

    let name = "in-cluster";
    serde_json::from_value(json!({
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace.trim()}}],
        "clusters": [{"name": name, "cluster": {"server": server, "certificate-authority": folder.join("ca.crt")}}],
        "users": [{"name": name, "user": {"tokenFile": token}}],
    }))
    .ok()
}

pub(crate) fn read_file(path: &Path) -> Result<Kubeconfig, ConnectError> {
    let blame = |why: &dyn std::fmt::Display| ConnectError::kubeconfig(format!("{}: {why}", path.display()));
    let text = skiff_files::read_text(path).map_err(|why| blame(&why))?;
    let kubeconfig = Kubeconfig::from_yaml(&text).map_err(|why| blame(&why))?;
    normalize(&kubeconfig, path.parent().unwrap_or(path)).map_err(|why| blame(&why))
}

/// Drops the empty settings that Go programs write for absent ones, and takes relative paths from `folder`.
fn normalize(kubeconfig: &Kubeconfig, folder: &Path) -> serde_json::Result<Kubeconfig> {
    let drop_empty = |section: &mut Value| {
        section.as_object_mut().into_iter().for_each(|settings| settings.retain(|_, value| *value != ""));
    };
    let resolve = |setting: Option<&mut Value>| {
        if let Some(Value::String(path)) = setting {
            *path = folder.join(&path).to_string_lossy().into();
        }
    };

    let mut whole = serde_json::to_value(kubeconfig)?;
    drop_empty(&mut whole);
    for (list, field) in [("clusters", "cluster"), ("users", "user")] {
        let entries = whole.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for section in entries.filter_map(|entry| entry.get_mut(field)) {
            drop_empty(section);
            for setting in ["certificate-authority", "client-certificate", "client-key", "tokenFile"] {
                resolve(section.get_mut(setting));
            }
            // A bare name is looked for on PATH.
            resolve(section.pointer_mut("/exec/command").filter(|it| it.as_str().is_some_and(|it| it.contains('/'))));
        }
    }
    serde_json::from_value(whole)
}

/// What the setting `NAME-data` holds, or else the file that `NAME` names.
pub(crate) fn data_or_file(
    name: &str,
    data: Option<&str>,
    file: Option<&str>,
) -> Result<Option<Vec<u8>>, ConnectError> {
    let bytes = match (data, file) {
        // `base64` wraps its lines, and Go's decoder skips line ends.
        (Some(data), _) => BASE64_STANDARD
            .decode(data.split_whitespace().collect::<String>())
            .map_err(|_| format!("{name}-data is not base64")),
        (None, Some(file)) => std::fs::read(file).map_err(|why| format!("cannot read the {name} {file}: {why}")),
        (None, None) => return Ok(None),
    };
    bytes.map(Some).map_err(ConnectError::Kubeconfig)
}
