//! Reading tasks and sessions.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Page, Problem, Timestamp,
    session::{
        BrowseTasks, GetSession, GetTask, GetTranscript, ListSessions, ListTasks, SessionSummary, TaskRow, Transcript,
    },
    task::Task,
    timeline::{Activity, GetActivity, GetTimeline, Timeline},
};

use crate::{Sessions, timeline, transcript};

pub(crate) async fn get_task(sessions: Arc<Sessions>, request: Request<GetTask>) -> Result<Task, Problem> {
    let id = &request.body.id;
    sessions.store.seen_by(&request.context).task(id).await?.ok_or_else(|| Problem::not_found("task", id))
}

pub(crate) async fn list_tasks(sessions: Arc<Sessions>, request: Request<ListTasks>) -> Result<Page<Task>, Problem> {
    sessions.store.seen_by(&request.context).tasks(&request.body).await
}

pub(crate) async fn browse_tasks(
    sessions: Arc<Sessions>,
    request: Request<BrowseTasks>,
) -> Result<Page<TaskRow>, Problem> {
    sessions.store.seen_by(&request.context).task_rows(&request.body.filter).await
}

pub(crate) async fn get_timeline(sessions: Arc<Sessions>, request: Request<GetTimeline>) -> Result<Timeline, Problem> {
    let (task, title) = sessions.store.seen_by(&request.context).titled_task(&request.body.id).await?;
    let log = sessions.log_of(&task).await?;
    Ok(timeline::of(task, title, log, Timestamp::now()))
}

pub(crate) async fn get_activity(sessions: Arc<Sessions>, request: Request<GetActivity>) -> Result<Activity, Problem> {
    sessions.store.seen_by(&request.context).activity(request.body.span, Timestamp::now()).await
}

pub(crate) async fn get_session(
    sessions: Arc<Sessions>,
    request: Request<GetSession>,
) -> Result<SessionSummary, Problem> {
    sessions.store.seen_by(&request.context).session(&request.body.id).await
}

pub(crate) async fn get_transcript(
    sessions: Arc<Sessions>,
    request: Request<GetTranscript>,
) -> Result<Transcript, Problem> {
    let session = sessions.store.seen_by(&request.context).session(&request.body.id).await?;
    let log = sessions.bus.read_log(&session.id, 0).await?;
    Ok(transcript::of(session, log.entries))
}

pub(crate) async fn list_sessions(
    sessions: Arc<Sessions>,
    request: Request<ListSessions>,
) -> Result<Page<SessionSummary>, Problem> {
    sessions.store.seen_by(&request.context).sessions(&request.body).await
}
