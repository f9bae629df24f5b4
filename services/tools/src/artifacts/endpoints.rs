//! What other services ask about artifacts.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Code, Page, Problem, Timestamp,
    artifact::{
        Artifact, AttachArtifacts, DeleteArtifact, GetArtifact, ListArtifacts, Piece, ReadArtifact, TaskArtifact,
        UploadArtifact,
    },
    erasure::EraseArtifacts,
    fork::InheritArtifacts,
    perimeter::Labels,
};

use super::describe;
use crate::{Tools, store::Holder};

pub(crate) async fn upload(tools: Arc<Tools>, request: Request<UploadArtifact>) -> Result<Artifact, Problem> {
    let UploadArtifact { ticket, name, content, label } = &request.body;
    let mut labels = Labels::new();
    if let Some(label) = label {
        labels.insert(tools.guards.of(&request.context.org).await?.label(label)?);
    }
    let artifact = describe(ticket, name, content, labels).await?;
    tools.artifacts.put(&request.context, &artifact, content).await?;
    Ok(artifact)
}

pub(crate) async fn attach(tools: Arc<Tools>, request: Request<AttachArtifacts>) -> Result<Vec<Artifact>, Problem> {
    let (context, AttachArtifacts { session_id, task_id, ids, check_only }) = (&request.context, &request.body);
    let (rows, mut attached) = (tools.artifacts.0.rows.of(context), Vec::<Artifact>::new());
    for id in ids {
        if attached.iter().all(|earlier| earlier.id != *id) {
            // A task that is delivered again must pass again, even if its file has been erased since.
            attached.push(match rows.once_held(task_id, id).await? {
                Some(artifact) => artifact,
                None => rows.artifact(id).await?,
            });
        }
    }
    if *check_only {
        tools.artifacts.check_room(context, task_id, &attached).await?;
    } else {
        rows.give(&Holder { session: session_id, task: task_id, call: None }, &attached, Timestamp::now()).await?;
    }
    Ok(attached)
}

pub(crate) async fn inherit(tools: Arc<Tools>, request: Request<InheritArtifacts>) -> Result<(), Problem> {
    let InheritArtifacts { from, to, without } = &request.body;
    tools.artifacts.0.rows.of(&request.context).inherit(from, to, without).await
}

pub(crate) async fn list(tools: Arc<Tools>, request: Request<ListArtifacts>) -> Result<Page<TaskArtifact>, Problem> {
    tools.artifacts.0.rows.of(&request.context).list(&request.body).await
}

pub(crate) async fn get(tools: Arc<Tools>, request: Request<GetArtifact>) -> Result<Artifact, Problem> {
    tools.artifacts.0.rows.of(&request.context).artifact(&request.body.id).await
}

pub(crate) async fn read(tools: Arc<Tools>, request: Request<ReadArtifact>) -> Result<Piece, Problem> {
    if request.context.circles().is_some() {
        tools.artifacts.0.rows.of(&request.context).artifact(&request.body.id).await?;
    }
    tools.artifacts.0.content.piece(&request.context.org, &request.body.id, request.body.cursor).await
}

pub(crate) async fn erase(tools: Arc<Tools>, request: Request<EraseArtifacts>) -> Result<(), Problem> {
    tools.artifacts.0.rows.of(&request.context).release(&request.body.session_id, &request.body.tasks).await?;
    tools.artifacts.erase_condemned().await
}

pub(crate) async fn delete(tools: Arc<Tools>, request: Request<DeleteArtifact>) -> Result<(), Problem> {
    let (rows, id) = (tools.artifacts.0.rows.of(&request.context), &request.body.id);
    if !rows.is_callers(id).await? {
        return match rows.artifact(id).await {
            Ok(_) => Err(Problem::forbidden(format!("{id} was only shown to you, so you cannot erase it"))),
            Err(unseen) if unseen.code == Code::NotFound => Ok(()),
            Err(problem) => Err(problem),
        };
    }
    tools.guards.of(&request.context.org).await?.require_no_hold()?;
    tools.artifacts.erase(&request.context.org, &request.body.id).await
}
