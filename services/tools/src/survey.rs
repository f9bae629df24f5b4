//! What a watched folder holds.

use std::ops::ControlFlow;

use anyhow::{Context as _, ensure};
use schemas::schedules::Stamps;

use crate::files::{Files, Kind};

const MAX_FILES: usize = 20_000;

/// Hidden files and editors' lock files are left out.
pub(crate) async fn stamps(files: &Files, path: String) -> anyhow::Result<Stamps> {
    let work = files.look(move |visit| {
        let mut stamps = Stamps::new();
        let walked = visit.walk(&visit.locate(&path)?, usize::MAX, |entry| {
            let mut names = entry.relative.iter().map(|name| name.to_string_lossy());
            let is_passing = names.any(|name| name.starts_with('.') || name.starts_with("~$") || name.ends_with('~'));
            if entry.kind == Kind::File && !is_passing {
                stamps.extend(entry.stamp().map(|stamp| (entry.shown(), stamp)));
            }
            if stamps.len() > MAX_FILES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        walked.with_context(|| format!("cannot list {path:?}"))?;
        ensure!(stamps.len() <= MAX_FILES, "{path:?} has more than {MAX_FILES} files; watch a part of it");
        Ok(stamps)
    });
    work.await
}
