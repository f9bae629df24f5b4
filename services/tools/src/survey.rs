//! What a watched folder holds.

use std::{ops::ControlFlow, sync::Arc};

use anyhow::{Context as _, ensure};
use bus::Request;
use schemas::{
    Problem,
    schedules::{FolderSurvey, Stamps, SurveyFolder},
};

use crate::{
    Tools,
    files::{Files, Kind},
};

const MAX_FILES: usize = 20_000;

pub(crate) async fn folder(tools: Arc<Tools>, request: Request<SurveyFolder>) -> Result<FolderSurvey, Problem> {
    let there = tools.places.at(request.context.place()).await?;
    let (guard, SurveyFolder { path, setting }) = (tools.guards.of(&request.context.org).await?, request.body);
    let reached = guard.folders(&setting).filter(|(folder, _)| there.files.reaches(Some(&path), folder));
    let labels = reached.map(|(_, label)| label.clone()).collect();
    let stamps = stamps(&there.files, path).await.map_err(|error| Problem::invalid(format!("{error:#}")))?;
    Ok(FolderSurvey { stamps, labels })
}

/// Hidden files and editors' lock files are left out.
async fn stamps(files: &Files, path: String) -> anyhow::Result<Stamps> {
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
