//! Finds kubeconfig files as kubectl does, and takes one context from them.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use kube::config::{AuthInfo, Cluster, Context, Kubeconfig};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use skiff_serving::InMemoryServer;

use crate::connection::error::{ConnectError, first_line};
use crate::connection::proxy::Proxy;

/// Where a pod finds its ServiceAccount's credentials.
const IN_CLUSTER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// Where kubectl goes when nothing names a server.
const DEFAULT_SERVER: &str = "http://localhost:8080";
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
    pub(crate) user_name: String,
    /// Those that it was read from, in the order in which they count.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) is_default_server: bool,
    pub(crate) keeps_to_loopback: bool,
    heeds_proxy_variables: bool,
    pub(crate) proxy: Option<Proxy>,
    pub(crate) dial_timeout: Duration,
    pub(crate) in_memory: Option<InMemoryServer>,
}

impl ClientConfig {
    /// Takes kubectl's `--kubeconfig` and `--context`, with its defaults and its proxy variables.
    pub fn like_kubectl(
        path: Option<&Path>,
        context: Option<String>,
    ) -> Result<Self, ConnectError> {
        let files = path.map_or_else(usual_files, |path| vec![path.into()]);
        let merge = |merged: Kubeconfig, path: &PathBuf| {
            merged
                .merge(read_file(path)?)
                .map_err(ConnectError::kubeconfig)
        };
        let mut kubeconfig = files.iter().try_fold(Kubeconfig::default(), merge)?;
        kubeconfig.current_context = context
            .filter(|name| !name.is_empty())
            .or(kubeconfig.current_context);

        let master = env::var("KUBERNETES_MASTER")
            .ok()
            .filter(|server| !server.is_empty());
        let mut config = Self::with_fallbacks(kubeconfig, in_cluster, master)?;
        config.files = files;
        config.dial_timeout = KUBECTL_DIAL_TIMEOUT;
        config.heeds_proxy_variables = true;
        config.proxy = config.choose_proxy()?;
        Ok(config)
    }

    /// Where the kubeconfig names no server, kubectl takes its pod's own cluster, then `master`, then its default.
    fn with_fallbacks(
        kubeconfig: Kubeconfig,
        in_cluster: impl FnOnce() -> Option<Kubeconfig>,
        master: Option<String>,
    ) -> Result<Self, ConnectError> {
        let mut choice = Choice::of(kubeconfig)?;
        if choice.cluster.server.is_some() {
            return choice.into_config();
        }
        if let Some(own) = in_cluster() {
            return Self::current(own);
        }

        let is_default_server = master.is_none();
        choice.cluster.server = Some(master.unwrap_or(DEFAULT_SERVER.into()));
        Ok(Self {
            is_default_server,
            ..choice.into_config()?
        })
    }

    /// The current context, and nothing from the environment.
    pub fn current(kubeconfig: Kubeconfig) -> Result<Self, ConnectError> {
        if kubeconfig.current_context.is_none() {
            return Err(ConnectError::kubeconfig("it has no current context"));
        }
        Choice::of(kubeconfig)?.into_config()
    }

    /// [`Self::current`] of a file.
    pub(crate) fn from_file(path: &Path) -> Result<Self, ConnectError> {
        Ok(Self {
            files: vec![path.into()],
            ..Self::current(read_file(path)?)?
        })
    }

    /// The way to another server: with the same authorities and the same rules for proxies, but as no user.
    pub(crate) fn for_server(&self, url: &str) -> Result<Self, ConnectError> {
        let (server, _) = parse_server(url)?;
        let mut other = Self {
            server,
            url_login: None,
            user: AuthInfo::default(),
            is_default_server: false,
            ..self.clone()
        };
        other.proxy = other.choose_proxy()?;

        // Plain HTTP is a proxy's, behind which the cluster may be anywhere.
        if other.keeps_to_loopback && !(other.is_on_loopback() && other.has_tls()) {
            return Err(ConnectError::NotOnLoopback);
        }
        Ok(other)
    }

    fn choose_proxy(&self) -> Result<Option<Proxy>, ConnectError> {
        match &self.cluster.proxy_url {
            Some(url) => Proxy::parse(url)
                .map(Some)
                .ok_or(ConnectError::Proxy("proxy-url")),
            None if self.heeds_proxy_variables => {
                Proxy::from_variables(&self.server, |name| env::var(name).ok())
            }
            None => Ok(None),
        }
    }

    /// Refuses redirects to any but `https://` servers on this machine.
    pub fn keep_to_loopback(&mut self) {
        self.keeps_to_loopback = true;
    }

    /// The apiserver's URL, without any password.
    pub fn server(&self) -> &Uri {
        &self.server
    }

    /// Whether both the server and any proxy are on this machine.
    pub fn is_on_loopback(&self) -> bool {
        crate::connection::proxy::is_loopback(&self.server)
            && self.proxy.as_ref().is_none_or(Proxy::is_on_loopback)
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.server.scheme_str() == Some("https")
    }
}

/// What the current context names. Each part is empty if there is none.
struct Choice {
    name: String,
    context: Context,
    cluster: Cluster,
    user: AuthInfo,
}

impl Choice {
    fn of(kubeconfig: Kubeconfig) -> Result<Self, ConnectError> {
        let Kubeconfig {
            current_context,
            contexts,
            clusters,
            auth_infos,
            ..
        } = kubeconfig;
        let find = |name: &String| {
            let context = contexts
                .into_iter()
                .find(|it| it.name == *name)
                .and_then(|it| it.context);
            context.ok_or_else(|| ConnectError::kubeconfig(format!("it has no context {name:?}")))
        };
        let context = current_context
            .as_ref()
            .map(find)
            .transpose()?
            .unwrap_or_default();

        let cluster = clusters
            .into_iter()
            .find(|it| it.name == context.cluster)
            .and_then(|it| it.cluster);
        let user = auth_infos
            .into_iter()
            .find(|it| Some(&it.name) == context.user.as_ref())
            .and_then(|it| it.auth_info);
        Ok(Self {
            name: current_context.unwrap_or_default(),
            context,
            cluster: cluster.unwrap_or_default(),
            user: user.unwrap_or_default(),
        })
    }

    fn into_config(self) -> Result<ClientConfig, ConnectError> {
        let Self {
            name,
            context,
            cluster,
            user,
        } = self;
        let lacks_server = || {
            ConnectError::kubeconfig(format!(
                "its cluster {:?} is missing or has no server",
                context.cluster
            ))
        };
        let (server, url_login) =
            parse_server(cluster.server.as_deref().ok_or_else(lacks_server)?)?;

        let mut config = ClientConfig {
            context: name,
            namespace: context
                .namespace
                .filter(|name| !name.is_empty())
                .unwrap_or("default".into()),
            server,
            url_login,
            cluster,
            user,
            user_name: context.user.unwrap_or_default(),
            files: Vec::new(),
            is_default_server: false,
            keeps_to_loopback: false,
            heeds_proxy_variables: false,
            proxy: None,
            dial_timeout: COMPONENT_DIAL_TIMEOUT,
            in_memory: None,
        };
        config.proxy = config.choose_proxy()?;
        Ok(config)
    }
}

/// The URL without its login, and the login. As for kubectl, a bare `HOST:PORT` means plain HTTP.
fn parse_server(text: &str) -> Result<(Uri, Option<HeaderValue>), ConnectError> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));

    let text = format!("{scheme}://{address}{path}");
    let is_usable = |url: &Uri| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.host().is_some_and(|it| !it.is_empty())
    };
    let url = text
        .parse()
        .ok()
        .filter(is_usable)
        .ok_or(ConnectError::Server(text))?;
    if login.is_empty() {
        return Ok((url, None));
    }

    let login = BASE64_STANDARD.encode(percent_decode_str(login).collect::<Vec<_>>());
    let mut header =
        HeaderValue::try_from(format!("Basic {login}")).map_err(ConnectError::kubeconfig)?;
    header.set_sensitive(true);
    Ok((url, Some(header)))
}

/// The files of `$KUBECONFIG`, or else `~/.kube/config`, as far as they exist.
fn usual_files() -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => env::home_dir()
            .map(|home| home.join(".kube/config"))
            .into_iter()
            .collect(),
    };
    paths.retain(|path| path.exists());
    paths
}

fn in_cluster() -> Option<Kubeconfig> {
    let host = env::var("KUBERNETES_SERVICE_HOST").ok()?;
    let host = if host.contains(':') {
        format!("[{host}]")
    } else {
        host
    };
    let server = format!(
        "https://{host}:{}",
        env::var("KUBERNETES_SERVICE_PORT").ok()?
    );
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

fn read_file(path: &Path) -> Result<Kubeconfig, ConnectError> {
    let kubeconfig = read_as_written(path).map_err(ConnectError::Kubeconfig)?;
    let normal = normalize(&kubeconfig, path.parent().unwrap_or(path));
    normal.map_err(|why| ConnectError::kubeconfig(format!("{}: {why}", path.display())))
}

/// With its relative paths and its empty settings.
pub(crate) fn read_as_written(path: &Path) -> Result<Kubeconfig, String> {
    let blame = |why: &dyn std::fmt::Display| first_line(format_args!("{}: {why}", path.display()));
    let text = skiff_files::read_text(path).map_err(|why| blame(&why))?;
    Kubeconfig::from_yaml(&text).map_err(|why| blame(&why))
}

/// Drops the empty settings that Go programs write for absent ones, and takes relative paths from `folder`.
fn normalize(kubeconfig: &Kubeconfig, folder: &Path) -> serde_json::Result<Kubeconfig> {
    let drop_empty = |section: &mut Value| {
        if let Some(settings) = section.as_object_mut() {
            settings.retain(|_, value| *value != "");
        }
    };
    let resolve = |setting: Option<&mut Value>| {
        if let Some(Value::String(path)) = setting {
            *path = folder.join(&path).to_string_lossy().into();
        }
    };

    let mut whole = serde_json::to_value(kubeconfig)?;
    drop_empty(&mut whole);

    for (list, field) in [("clusters", "cluster"), ("users", "user")] {
        let entries = whole
            .get_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();

        for section in entries.filter_map(|entry| entry.get_mut(field)) {
            drop_empty(section);
            for setting in [
                "certificate-authority",
                "client-certificate",
                "client-key",
                "tokenFile",
            ] {
                resolve(section.get_mut(setting));
            }

            // A bare name is looked for on PATH.
            let command = section.pointer_mut("/exec/command");
            resolve(command.filter(|it| it.as_str().is_some_and(|it| it.contains('/'))));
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
        (None, Some(file)) => {
            std::fs::read(file).map_err(|why| format!("cannot read the {name} {file}: {why}"))
        }
        (None, None) => return Ok(None),
    };
    bytes.map(Some).map_err(ConnectError::Kubeconfig)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn naming(server: &str) -> String {
        format!(
            "{{current-context: a, contexts: [{{name: a, context: {{cluster: a}}}}], \
             clusters: [{{name: a, cluster: {{server: '{server}'}}}}]}}"
        )
    }

    fn parse(text: &str) -> Kubeconfig {
        Kubeconfig::from_yaml(text).unwrap()
    }

    #[test]
    fn the_server_is_the_kubeconfigs_then_the_pods_then_the_variables_then_the_default() {
        let named = naming("https://named.test");
        let unchosen = named.replace("current-context: a, ", "");
        let dangling = named.replace("{cluster: a}", "{cluster: b}");
        let cases = [
            (&*named, true, Some("master.test"), "https://named.test/"),
            ("{}", true, Some("master.test"), "https://pod.test/"),
            (
                "{}",
                false,
                Some("master.test:81"),
                "http://master.test:81/",
            ),
            (
                &unchosen,
                false,
                Some("https://master.test"),
                "https://master.test/",
            ),
            (&dangling, false, None, "http://localhost:8080/"),
            ("{}", false, None, "http://localhost:8080/"),
            ("{current-context: a}", true, Some("master.test"), "refused"),
        ];
        for (text, is_in_pod, master, want) in cases {
            let in_cluster = || is_in_pod.then(|| parse(&naming("https://pod.test")));
            let config =
                ClientConfig::with_fallbacks(parse(text), in_cluster, master.map(Into::into));
            assert_eq!(
                config.map_or("refused".into(), |config| config.server.to_string()),
                want,
                "{text}"
            );
        }
    }

    #[test]
    fn a_failure_to_reach_the_default_server_says_why_it_was_tried() {
        let config = ClientConfig::with_fallbacks(Kubeconfig::default(), || None, None).unwrap();
        let address = crate::connection::dialer::Dialer::new(&config, None)
            .unwrap()
            .address();
        assert_eq!(address, "localhost:8080 (no kubeconfig names a cluster)");
    }

    #[test]
    fn a_client_that_keeps_to_loopback_has_no_way_to_other_machines() {
        let mut config = ClientConfig::current(parse(&naming("https://127.0.0.1:1"))).unwrap();
        let has_way = |config: &ClientConfig| {
            [
                "https://localhost:2",
                "http://localhost:2",
                "https://a.test",
            ]
            .map(|url| config.for_server(url).is_ok())
        };
        assert_eq!(has_way(&config), [true; 3]);
        config.keep_to_loopback();
        assert_eq!(has_way(&config), [true, false, false]);
    }
}
