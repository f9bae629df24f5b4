//! Forking, retrying and exporting, for `chancery sessions` and `chancery chat`.

use std::{
    io::{self, IsTerminal, Write},
    path::Path,
};

use anyhow::{Context, Result};
use reqwest::Method;
use schemas::{
    SessionId,
    fork::{NewFork, NewRetry},
    session::SessionSummary,
    task::Task,
    text::escape_controls,
};

use super::{api::Api, follow::Follower, screen, sessions};

#[derive(Clone, Copy, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ExportFormat {
    Markdown,
    Json,
}

impl ExportFormat {
    pub(super) fn of(file: Option<&Path>) -> Self {
        let is_json = file.and_then(Path::extension).is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        if is_json { Self::Json } else { Self::Markdown }
    }
}

pub(super) async fn fork(api: &Api, id: &SessionId, fork: &NewFork) -> Result<SessionSummary> {
    api.post_once(&format!("/v1/sessions/{id}/fork"), fork).await
}

pub(super) async fn retry(follower: &Follower<'_>, id: &SessionId, retry: &NewRetry) -> Result<Task> {
    let last_event_id = sessions::transcript(follower.api, id).await?.last_event_id;
    let task: Task = follower.api.post_once(&format!("/v1/sessions/{id}/retry"), retry).await?;
    if task.session_id == *id {
        return follower.resume(task, last_event_id).await;
    }
    screen::note(screen::DIM, format_args!("Answering in session {}.", task.session_id));
    follower.resume(task, 0).await
}

/// Without a file, to standard output. A file appears only once it is whole, and never in place of another.
pub(super) async fn export(api: &Api, id: &SessionId, format: ExportFormat, file: Option<&Path>) -> Result<()> {
    let path = format!("/v1/sessions/{id}/export");
    let mut response = api.open(Method::GET, &path, |request| request.query(&[("format", format)])).await?;
    let mut copy = async |to: &mut dyn Write| -> Result<()> {
        while let Some(piece) = response.chunk().await.context("the export broke off")? {
            to.write_all(&piece)?;
        }
        Ok(to.flush()?)
    };
    match file {
        Some(file) => {
            let unwritable = || format!("cannot write {}", file.display());
            let folder = std::path::absolute(file)?.with_file_name("");
            let mut draft = tempfile::NamedTempFile::new_in(folder).with_context(unwritable)?;
            copy(&mut draft).await?;
            draft.persist_noclobber(file).map(drop).map_err(|failure| failure.error).with_context(unwritable)
        }
        None if io::stdout().is_terminal() => {
            let mut whole = Vec::new();
            copy(&mut whole).await?;
            Ok(screen::print(&escape_controls(&String::from_utf8_lossy(&whole)))?)
        }
        None => copy(&mut io::stdout()).await,
    }
}
