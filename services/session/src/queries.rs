//! Reading tasks and sessions.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Page, Problem,
    session::{GetSession, GetTask, GetTranscript, ListSessions, ListTasks, SessionSummary, Transcript},
    task::Task,
};

use crate::{Sessions, transcript};

pub(crate) async fn get_task(sessions: Arc<Sessions>, request: Request<GetTask>) -> Result<Task, Problem> {
    let id = &request.body.id;
    sessions.store.of(&request.context.org).task(id).await?.ok_or_else(|| Problem::not_found("task", id))
}

pub(crate) async fn list_tasks(sessions: Arc<Sessions>, request: Request<ListTasks>) -> Result<Page<Task>, Problem> {
    sessions.store.of(&request.context.org).tasks(&request.body).await
}

pub(crate) async fn get_session(
    sessions: Arc<Sessions>,
    request: Request<GetSession>,
) -> Result<SessionSummary, Problem> {
    sessions.store.of(&request.context.org).session(&request.body.id).await
}

pub(crate) async fn get_transcript(
    sessions: Arc<Sessions>,
    request: Request<GetTranscript>,
) -> Result<Transcript, Problem> {
    let session = sessions.store.of(&request.context.org).session(&request.body.id).await?;
    let log = sessions.bus.read_log(&session.id, 0).await?;
    Ok(transcript::of(session, log.entries))
}

pub(crate) async fn list_sessions(
    sessions: Arc<Sessions>,
    request: Request<ListSessions>,
) -> Result<Page<SessionSummary>, Problem> {
    sessions.store.of(&request.context.org).sessions(&request.body.page).await
}
