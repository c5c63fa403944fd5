//! Who may see the live picture, and its pages: the whole, one node and one pod.

use http::header::{self, HeaderName, HeaderValue};
use http::request::Parts;
use http::uri::Authority;
use http::{Response, StatusCode};
use percent_encoding::percent_decode_str;

use super::Live;
use crate::html::{self, escaped};
use crate::picture::page::{self, Links, STYLE};
use crate::{Scope, Subject, why};

/// The pages have no script, so the browser is told to load the picture again.
const REFRESH_SECONDS: &str = "3";

impl Live {
    /// Answers a request that has come in on loopback.
    pub async fn answer(&self, request: &Parts) -> Response<String> {
        let mut response = self.route(request).await;

        let policy = format!("{}; frame-ancestors 'none'", html::POLICY);
        for (name, value) in [
            (header::CONTENT_SECURITY_POLICY, policy.as_str()),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-store"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ] {
            set(&mut response, name, value);
        }
        response
    }

    async fn route(&self, request: &Parts) -> Response<String> {
        if !is_for_loopback(request) {
            return refusal(StatusCode::FORBIDDEN, "use 127.0.0.1 or localhost");
        }

        let steps: Vec<_> = request.uri.path().split('/').skip(1).collect();
        let steps = match &steps[..] {
            [secret, rest @ ..] if is_same(secret, &self.secret) => rest,
            _ => return refusal(StatusCode::NOT_FOUND, "use the URL that skiff view printed"),
        };
        if !matches!(request.method.as_str(), "GET" | "HEAD") {
            let mut response = refusal(StatusCode::METHOD_NOT_ALLOWED, "this page only reads");
            set(&mut response, header::ALLOW, "GET, HEAD");
            return response;
        }

        let page = match steps {
            [] => Some(self.redirect()),
            [""] => Some(self.whole(request.uri.query() == Some("paused"))),
            ["node", name] => self.node(name).await,
            ["pod", namespace, name] => self.pod(namespace, name).await,
            _ => None,
        };
        page.unwrap_or_else(|| refusal(StatusCode::NOT_FOUND, "there is no such page"))
    }

    /// Without its last slash, the path would lead the page's links astray.
    fn redirect(&self) -> Response<String> {
        let mut response = refusal(StatusCode::FOUND, "the URL ends with a slash");
        set(&mut response, header::LOCATION, &self.path());
        response
    }

    fn whole(&self, is_paused: bool) -> Response<String> {
        let switch = match is_paused {
            true => "Paused. <a href=\"./\">Resume</a>",
            false => "Live. <a href=\"?paused\">Pause</a>",
        };
        let body = format!(
            "<p class=\"note\">{switch}. Click a pod or a node to ask why.</p>\n{}",
            page::body(&[self.picture()], Links::Under("")),
        );

        let title = format!("Cluster {}", self.tracker.cluster.context);
        let mut response = document(&title, &body);
        if !is_paused {
            set(&mut response, header::REFRESH, REFRESH_SECONDS);
        }
        response
    }

    async fn node(&self, name: &str) -> Option<Response<String>> {
        let name = decoded(name)?;
        let picture = self.tracker.picture(self.tracker.cluster.now());
        let node = picture.nodes.iter().find(|node| node.name == name);

        let resources = picture.headroom.resources();
        let card = node.map(|node| page::card(node, &resources, usize::MAX, Links::Under("../")));
        let body = back("../") + &self.why("node", "", &name).await + &card.unwrap_or_default();
        Some(document(&format!("node/{name}"), &body))
    }

    async fn pod(&self, namespace: &str, name: &str) -> Option<Response<String>> {
        let namespace = decoded(namespace)?;
        let name = decoded(name)?;
        let body = back("../../") + &self.why("pod", &namespace, &name).await;
        Some(document(&format!("pod/{name} -n {namespace}"), &body))
    }

    /// What `skiff why` says of an object, or why it says nothing.
    async fn why(&self, kind: &str, namespace: &str, name: &str) -> String {
        let mut cluster = self.tracker.cluster.clone();
        cluster.namespace = namespace.into();

        match why(&cluster, Scope::Object(&Subject::new(kind, name))).await {
            Ok(diagnosis) => html::diagnosis(&diagnosis),
            Err(error) => format!("<pre>{}</pre>\n", escaped(&error.to_string())),
        }
    }
}

/// A web site can point a name of its own at 127.0.0.1, and its scripts may then read the answers.
/// Any port will do, because a tunnel changes it.
fn is_for_loopback(request: &Parts) -> bool {
    let host = request.headers.get(header::HOST);
    let host = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
    host.is_some_and(|it| matches!(it.host(), "127.0.0.1" | "localhost" | "[::1]"))
}

/// Takes as long wherever the first difference is.
fn is_same(given: &str, secret: &str) -> bool {
    let pairs = given.bytes().zip(secret.bytes());
    given.len() == secret.len() && pairs.fold(0, |bits, (one, other)| bits | (one ^ other)) == 0
}

/// A name in a path, unless it would lead elsewhere in the apiserver's.
fn decoded(step: &str) -> Option<String> {
    let name = percent_decode_str(step).decode_utf8().ok()?;
    (!matches!(&*name, "" | "." | "..") && !name.contains('/')).then(|| name.into())
}

fn back(root: &str) -> String {
    format!("<p class=\"note\"><a href=\"{root}\">Back to the cluster</a></p>\n")
}

fn document(title: &str, body: &str) -> Response<String> {
    let mut response = Response::new(html::document(title, STYLE, body));
    set(
        &mut response,
        header::CONTENT_TYPE,
        "text/html; charset=utf-8",
    );
    response
}

fn refusal(code: StatusCode, advice: &str) -> Response<String> {
    let mut response = Response::new(format!("{code}: {advice}\n"));
    *response.status_mut() = code;
    set(
        &mut response,
        header::CONTENT_TYPE,
        "text/plain; charset=utf-8",
    );
    response
}

fn set(response: &mut Response<String>, name: HeaderName, value: &str) {
    let value = HeaderValue::from_str(value).expect("no header has text from outside");
    response.headers_mut().insert(name, value);
}
