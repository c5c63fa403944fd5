//! `skiff view`, and `skiff status`, which is its short form.

use std::io::Write;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use skiff_diagnose::Cluster;
use skiff_diagnose::picture::{Live, Tracker};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::flags::target::Running;
use crate::plain_http::{self, Answer};
use crate::terminal::{Output, print, style};

#[derive(clap::Args)]
pub(crate) struct ViewFlags {
    /// The port on 127.0.0.1; 0 takes any free one.
    #[arg(long, default_value_t = 0)]
    port: u16,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(crate) struct StatusFlags {
    #[command(flatten)]
    target: Target,
    /// The form of the output.
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Output,
}

#[derive(clap::Args)]
struct Target {
    #[command(flatten)]
    cluster: Running,
    /// The namespace to show if you may not list the pods of all [default: the context's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
}

impl Target {
    async fn connect(self) -> Result<Cluster> {
        self.cluster.connect(self.namespace).await
    }
}

pub(crate) async fn view(flags: ViewFlags, stop: CancellationToken) -> Result<()> {
    stop.run_until_cancelled(serve(flags))
        .await
        .unwrap_or(Ok(()))
}

async fn serve(flags: ViewFlags) -> Result<()> {
    let port = flags.port;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .map_err(|error| anyhow!("cannot listen on port {port}: {error}; choose another --port"))?;

    let cluster = flags.target.connect().await?;
    let live = Arc::new(Live::start(&cluster).await?);
    print(&format!(
        "http://{}{}\n",
        listener.local_addr()?,
        live.path()
    ))?;
    let _ = writeln!(
        std::io::stderr(),
        "Open this URL in a browser, and keep it to yourself. Ctrl-C stops."
    );

    let pages = live.clone();
    let handler = move |request| -> Answer {
        let pages = pages.clone();
        Box::pin(async move { pages.answer(&request).await.map(Into::into) })
    };
    tokio::join!(
        live.follow(),
        plain_http::serve(listener, Arc::new(handler))
    );
    Ok(())
}

pub(crate) async fn status(flags: StatusFlags, stop: CancellationToken) -> Result<()> {
    let look = async {
        let cluster = flags.target.connect().await?;
        let tracker = Tracker::start(&cluster).await?;

        let mut picture = tracker.picture(cluster.now());
        picture.explain(&tracker.diagnose().await?);
        anyhow::Ok(picture)
    };
    let picture = stop
        .run_until_cancelled(look)
        .await
        .context("interrupted")??;

    Ok(print(&match flags.output {
        Output::Json => picture.json(),
        Output::Text => picture.text(style()),
    })?)
}
