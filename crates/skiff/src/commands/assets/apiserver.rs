//! The `kube-apiserver` entry: `skiff apiserver`, on the `etcd` entry's folder and with what the environment adds.

use anyhow::{Result, anyhow};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use skiff_apiserver::{AuthorizationMode, Backend, Config, Fsync, Server};
use skiff_clock::Mode;
use tokio_util::sync::CancellationToken;

use super::components::Components;
use super::etcd;
use crate::commands::apiserver::Flags;
use crate::flags::boolean;

const FAULTS: &str = "SKIFF_ENABLE_FAULTS";
const CLOCK: &str = "SKIFF_ENABLE_CLOCK";

/// How the entry's time passes, which decides what runtime it gets.
pub(crate) fn clock_mode() -> Result<Mode> {
    Ok(if switch(CLOCK)? {
        Mode::Stepped
    } else {
        Mode::Real
    })
}

fn switch(variable: &str) -> Result<bool> {
    match std::env::var(variable).unwrap_or_default().as_str() {
        "" => Ok(false),
        text => boolean(text).map_err(|advice| anyhow!("{variable} is {text:?}; {advice}")),
    }
}

/// Calls `accepted` once the server runs.
pub(crate) async fn run(
    flags: Flags,
    stop: CancellationToken,
    accepted: impl FnOnce(),
) -> Result<()> {
    let mut config = flags.into_config()?;
    config.enable_faults |= switch(FAULTS)?;

    let is_webhook = |mode: &AuthorizationMode| matches!(mode, AuthorizationMode::Webhook(_));
    let may_ask_webhook =
        config.authorization_file.is_some() || config.authorization.iter().any(is_webhook);
    // The one thread of such a cluster cannot block until a webhook has answered.
    anyhow::ensure!(
        !(skiff_clock::is_enabled() && may_ask_webhook),
        "{CLOCK} cannot be combined with an authorization webhook or --authorization-config"
    );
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
