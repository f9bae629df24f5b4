//! What other services ask about artifacts.

use std::sync::Arc;

use bus::{Bus, Request};
use guard::Guards;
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

use super::{Artifacts, describe};
use crate::store::Holder;

impl Artifacts {
    pub(crate) async fn serve(&self, bus: &Bus, guards: Arc<Guards>) -> Result<(), Problem> {
        let artifacts = Arc::new(self.clone());
        let guarded = Arc::new((self.clone(), guards.clone()));
        bus.serve(&guarded, upload).await?;
        bus.serve(&artifacts, attach).await?;
        bus.serve(&artifacts, inherit).await?;
        bus.serve(&artifacts, list).await?;
        bus.serve(&artifacts, get).await?;
        bus.serve(&artifacts, read).await?;
        bus.serve(&guarded, delete).await?;
        bus.serve(&artifacts, erase).await?;
        tokio::spawn(self.clone().sweep_now_and_then(guards));
        Ok(())
    }
}

type Guarded = Arc<(Artifacts, Arc<Guards>)>;

async fn upload(guarded: Guarded, request: Request<UploadArtifact>) -> Result<Artifact, Problem> {
    let ((artifacts, guards), UploadArtifact { ticket, name, content, label }) = (&*guarded, &request.body);
    let mut labels = Labels::new();
    if let Some(label) = label {
        labels.insert(guards.of(&request.context.org).await?.label(label)?);
    }
    let artifact = describe(ticket, name, content, labels).await?;
    artifacts.put(&request.context, &artifact, content).await?;
    Ok(artifact)
}

async fn attach(artifacts: Arc<Artifacts>, request: Request<AttachArtifacts>) -> Result<Vec<Artifact>, Problem> {
    let (context, AttachArtifacts { session_id, task_id, ids, check_only }) = (&request.context, &request.body);
    let (rows, mut attached) = (artifacts.0.rows.of(context), Vec::<Artifact>::new());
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
        artifacts.check_room(context, task_id, &attached).await?;
    } else {
        rows.give(&Holder { session: session_id, task: task_id, call: None }, &attached, Timestamp::now()).await?;
    }
    Ok(attached)
}

async fn inherit(artifacts: Arc<Artifacts>, request: Request<InheritArtifacts>) -> Result<(), Problem> {
    let InheritArtifacts { from, to, without } = &request.body;
    artifacts.0.rows.of(&request.context).inherit(from, to, without).await
}

async fn list(artifacts: Arc<Artifacts>, request: Request<ListArtifacts>) -> Result<Page<TaskArtifact>, Problem> {
    artifacts.0.rows.of(&request.context).list(&request.body).await
}

async fn get(artifacts: Arc<Artifacts>, request: Request<GetArtifact>) -> Result<Artifact, Problem> {
    artifacts.0.rows.of(&request.context).artifact(&request.body.id).await
}

async fn read(artifacts: Arc<Artifacts>, request: Request<ReadArtifact>) -> Result<Piece, Problem> {
    if request.context.circles().is_some() {
        artifacts.0.rows.of(&request.context).artifact(&request.body.id).await?;
    }
    artifacts.0.content.piece(&request.context.org, &request.body.id, request.body.cursor).await
}

async fn erase(artifacts: Arc<Artifacts>, request: Request<EraseArtifacts>) -> Result<(), Problem> {
    artifacts.0.rows.of(&request.context).release(&request.body.session_id, &request.body.tasks).await?;
    artifacts.erase_condemned().await
}

async fn delete(guarded: Guarded, request: Request<DeleteArtifact>) -> Result<(), Problem> {
    let (artifacts, guards) = &*guarded;
    let (rows, id) = (artifacts.0.rows.of(&request.context), &request.body.id);
    if !rows.is_callers(id).await? {
        return match rows.artifact(id).await {
            Ok(_) => Err(Problem::forbidden(format!("{id} was only shown to you, so you cannot erase it"))),
            Err(unseen) if unseen.code == Code::NotFound => Ok(()),
            Err(problem) => Err(problem),
        };
    }
    guards.of(&request.context.org).await?.require_no_hold()?;
    artifacts.erase(&request.context.org, &request.body.id).await
}
