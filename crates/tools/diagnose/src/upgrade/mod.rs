//! `skiff upgrade-check`: what a newer release makes of objects that an older one takes.
//!
//! Each object is sent to an empty apiserver of each release as a dry run (`server.rs`), and the two answers are
//! compared (`findings.rs`). Only namespaces and definitions are stored, since other objects cannot do without them.

mod findings;
mod input;
mod report;
mod server;

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use skiff_release::Version;
use skiff_runtime::{ApiError, Connection};

pub use self::input::Input;
pub use self::report::UpgradeReport;
use self::server::Server;

const CONCURRENCY: usize = 16;

/// Both servers must be empty, and call no webhook.
pub async fn upgrade_check(
    from: (Version, Connection),
    to: (Version, Connection),
    inputs: &[Input],
) -> Result<UpgradeReport, ApiError> {
    let mut report = UpgradeReport::new(from.0, to.0);
    let older = Server::new(from);
    let newer = Server::new(to);

    let namespaces: BTreeSet<_> = inputs.iter().map(Input::namespace).collect();
    let check = async |input| {
        let (old, new) = tokio::try_join!(older.dry_run(input), newer.dry_run(input))?;
        Ok::<_, ApiError>(findings::compare(input, (older.version, old), new))
    };

    // These come first, while their names are free.
    let mut found = vec![Vec::new(); inputs.len()];
    for (index, input) in inputs.iter().enumerate() {
        if input.is_needed_by_others() {
            found[index] = check(input).await?;
        }
    }
    tokio::try_join!(
        older.store(inputs, &namespaces),
        newer.store(inputs, &namespaces)
    )?;

    let others = inputs.iter().enumerate();
    let mut answers = stream::iter(others.filter(|(_, input)| !input.is_needed_by_others()))
        .map(async |(index, input)| Ok::<_, ApiError>((index, check(input).await?)))
        .buffer_unordered(CONCURRENCY)
        .boxed_local();
    while let Some((index, findings)) = answers.try_next().await? {
        found[index] = findings;
    }

    for (input, findings) in inputs.iter().zip(found) {
        report.add(input, findings);
    }
    Ok(report)
}
