//! Measures what floods, stalled watchers and large requests do to an apiserver.

mod crowd;
mod growth;
mod leftovers;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use http::{Request, Response};
use skiff_runtime::{Body, Connection};

use crate::plane::Plane;
use crate::signals::Signals;

const JSON: &str = "application/json";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The skiff binary.
    #[arg(long, default_value = "target/release/skiff")]
    skiff: PathBuf,
    /// Each gets a new apiserver.
    #[arg(default_values = ["flood", "stall", "growth", "leftovers"])]
    parts: Vec<Part>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// One user lists 10,000 Pods again and again, while a lease is renewed and health is checked.
    Flood,
    /// 1,000 watchers never read.
    Stall,
    /// Requests of many shapes, each at a usual size and at ten and a hundred times that.
    Growth,
    /// Definitions and Pods are deleted, and readers of large objects stall.
    Leftovers,
}

/// What was measured, the figure, and what that must stay under.
type Row = (String, f64, f64);

pub(crate) async fn run(options: &Options) -> Result<()> {
    let measure = async {
        let mut rows = Vec::new();
        for part in &options.parts {
            let plane = Plane::apiserver_alone(&options.skiff).await?;
            let account = r#"{"metadata": {"name": "default"}}"#;
            call(
                &plane.admin,
                "POST /api/v1/namespaces/default/serviceaccounts",
                JSON,
                account,
            )
            .await?;

            rows.extend(match part {
                Part::Flood => crowd::flood(&plane).await?,
                Part::Stall => crowd::stall(&plane).await?,
                Part::Growth => growth::measure(&plane).await?,
                Part::Leftovers => leftovers::measure(&plane).await?,
            });
        }

        crate::targets::judge(&rows)
    };
    Signals::catch()?.unless(measure).await
}

/// `request` is a method and a URL.
async fn send(
    link: &Connection,
    request: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Result<Response<Body>> {
    let (method, url) = request.split_once(' ').unwrap_or_default();
    let head = headers
        .iter()
        .fold(Request::builder(), |head, (name, value)| {
            head.header(*name, *value)
        });
    Ok(link
        .raw(head.method(method).uri(url).body(body.to_owned().into())?)
        .await?)
}

/// A request that must succeed.
async fn call(link: &Connection, request: &str, content_type: &str, body: &str) -> Result<()> {
    let response = send(link, request, &[("content-type", content_type)], body).await?;
    let status = response.status();
    let answer = response.into_body().read_all().await?;
    ensure!(
        status.is_success(),
        "{request:.80}: {:.400}",
        String::from_utf8_lossy(&answer)
    );
    Ok(())
}
