//! Calls a URL as client-go does: with a cleaned path, through redirects, and again when the server asks for that.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{Method, Request, Response, StatusCode};
use tokio::time::error::Elapsed;

use crate::{Address, Credentials, Endpoint, Error, MAX_REDIRECTS, Redirect, failure, urls};

const MAX_RETRIES: usize = 10;

/// A request that can be sent more than once.
#[derive(Clone)]
struct Call {
    method: Method,
    /// A path and a query.
    target: String,
    body: Bytes,
}

impl Endpoint {
    /// The body of a successful GET. `timeout` covers everything from connecting to the last byte.
    pub async fn get(&self, timeout: Duration) -> Result<Bytes, Error> {
        let target = self
            .url
            .path_and_query()
            .map_or("/", |target| target.as_str());
        let call = Call {
            method: Method::GET,
            target: target.into(),
            body: Bytes::new(),
        };

        let response =
            tokio::time::timeout(timeout, self.follow_redirects(call, &self.address)).await;
        successful_body(response, |why| self.failed("Get", target, why))
    }

    /// Posts JSON, to `instead` if that is given, and returns the body of a successful reply.
    pub async fn post(
        &self,
        body: Bytes,
        instead: Option<&Address>,
        timeout: Duration,
    ) -> Result<Bytes, Error> {
        let call = Call {
            method: Method::POST,
            target: self.post_target(timeout),
            body,
        };
        let address = instead.unwrap_or(&self.address);

        // A watch may be waiting for a conversion.
        let _hold = skiff_clock::hold();
        let response = tokio::time::timeout(timeout, self.retry_when_asked(call, address)).await;
        successful_body(response, |why| self.failed_post(timeout, why))
    }

    /// The error of a [`post`](Self::post) that got no answer.
    pub fn failed_post(&self, timeout: Duration, why: impl Display) -> Error {
        self.failed("Post", &self.post_target(timeout), why)
    }

    fn failed(&self, verb: &str, target: &str, why: impl Display) -> Error {
        let scheme = self.url.scheme_str().unwrap_or_default();
        let authority = self
            .url
            .authority()
            .map_or("", |authority| authority.as_str());
        Error::Transport(format!(r#"{verb} "{scheme}://{authority}{target}": {why}"#))
    }

    fn post_target(&self, timeout: Duration) -> String {
        format!(
            "{}?timeout={}s",
            urls::clean_path(self.url.path()),
            timeout.as_secs()
        )
    }

    async fn retry_when_asked(
        &self,
        call: Call,
        address: &Address,
    ) -> Result<Response<Bytes>, Error> {
        for _ in 0..MAX_RETRIES {
            let response = self.follow_redirects(call.clone(), address).await?;
            match retry_after(&response) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return Ok(response),
            }
        }
        self.follow_redirects(call, address).await
    }

    async fn follow_redirects(
        &self,
        mut call: Call,
        address: &Address,
    ) -> Result<Response<Bytes>, Error> {
        let mut elsewhere: Option<Endpoint> = None;

        for _ in 0..MAX_REDIRECTS {
            let endpoint = elsewhere.as_ref().unwrap_or(self);
            let address = elsewhere.as_ref().map_or(address, Endpoint::address);
            let response = endpoint
                .exchange(address, || endpoint.request(&call))
                .await?;
            let Some(Redirect { url, keeps_request }) =
                Redirect::of(&response, &endpoint.url, &call.target)?
            else {
                return Ok(response);
            };

            call.target = url
                .path_and_query()
                .map_or("/", |target| target.as_str())
                .into();
            if !keeps_request {
                call.method = Method::GET;
                call.body = Bytes::new();
            }

            // The token is for the configured server alone.
            let is_home =
                url.scheme() == self.url.scheme() && url.authority() == self.url.authority();
            let credentials = || Credentials {
                token: None,
                ..Credentials::clone(&self.credentials)
            };
            elsewhere = if is_home {
                None
            } else {
                Some(Endpoint::new(&url.to_string(), &credentials())?)
            };
        }
        Err(Error::Transport(format!(
            "stopped after {MAX_REDIRECTS} redirects"
        )))
    }

    fn request(&self, call: &Call) -> Result<Request<Bytes>, Error> {
        let mut request = Request::builder()
            .method(&call.method)
            .uri(&call.target)
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json, */*")
            .header(USER_AGENT, "kube-apiserver");
        if let Some(token) = &self.credentials.token {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        request
            .body(call.body.clone())
            .map_err(|error| Error::Configuration(error.to_string()))
    }
}

/// A refusal without the header is final, and so is one that gives a date.
fn retry_after(response: &Response<Bytes>) -> Option<Duration> {
    let seconds = response
        .headers()
        .get(RETRY_AFTER)?
        .to_str()
        .ok()?
        .parse()
        .ok()?;
    let status = response.status();
    (status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error())
        .then(|| Duration::from_secs(seconds))
}

fn successful_body(
    outcome: Result<Result<Response<Bytes>, Error>, Elapsed>,
    failed: impl Fn(String) -> Error,
) -> Result<Bytes, Error> {
    let response = outcome.map_err(|_| failed("context deadline exceeded".into()))?;
    let response = response.map_err(|why| failed(why.to_string()))?;

    match response.status().as_u16() {
        200..=206 => Ok(response.into_body()),
        _ => Err(Error::Http(response.status(), failure::refusal(&response))),
    }
}
