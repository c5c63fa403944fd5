//! The `kube-apiserver` entry: `skiff apiserver`, on the `etcd` entry's folder and with what the environment adds.

use anyhow::{Result, anyhow};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use skiff_apiserver::{Backend, Config, Fsync, Server};
use tokio_util::sync::CancellationToken;

use super::components::Components;
use super::etcd;
use crate::commands::apiserver::Flags;
use crate::flags::boolean;

const FAULTS: &str = "SKIFF_ENABLE_FAULTS";

/// Calls `accepted` once the server runs.
pub(crate) async fn run(
    flags: Flags,
    stop: CancellationToken,
    accepted: impl FnOnce(),
) -> Result<()> {
    let mut config = flags.into_config()?;
    if let Some(text) = std::env::var(FAULTS).ok().filter(|text| !text.is_empty()) {
        config.enable_faults |=
            boolean(&text).map_err(|advice| anyhow!("{FAULTS} is {text:?}; {advice}"))?;
    }
    let components = Components::from_environment(&mut config)?;

    let start = async {
        find_store(&mut config).await;
        Server::start(config).await
    };
    let Some(server) = stop.run_until_cancelled(start).await.transpose()? else {
        return Ok(());
    };

    accepted();
    crate::flags::release::log_inert_gates(server.release());
    tracing::info!("ready at https://{}", server.address());
    let outcome = match components {
        Some(components) => {
            components
                .run(server.address(), server.release(), &stop)
                .await
        }
        None => {
            stop.cancelled().await;
            Ok(())
        }
    };
    server.stop().await;
    outcome
}

async fn find_store(config: &mut Config) {
    if let Backend::Etcd(wanted) = &config.store
        && let [url] = &wanted.endpoints[..]
        && let Some((folder, fsync)) = etcd::store_of(url).await
    {
        if fsync == Fsync::Never {
            tracing::info!(
                "writes will not wait for the disk, because etcd was given --unsafe-no-fsync"
            );
        }

        // Each prefix is a cluster of its own.
        let prefix =
            utf8_percent_encode(wanted.prefix.trim_matches('/'), NON_ALPHANUMERIC).to_string();
        config.store = Backend::Embedded {
            directory: folder.join(prefix),
            fsync,
        };
    }
}
