//! Holds measured figures to their targets.
#![allow(clippy::print_stdout)]

use anyhow::{Result, ensure};

/// Each row is what was measured, the figure, and what that must stay under.
pub(crate) fn judge(rows: &[(String, f64, f64)]) -> Result<()> {
    for (what, figure, most) in rows {
        println!(
            "{what:80} {figure:8.2}  {} {most}",
            if figure < most { "under" } else { "NOT UNDER" }
        );
    }
    ensure!(
        rows.iter().all(|(_, figure, most)| figure < most),
        "a target was missed"
    );
    Ok(())
}
