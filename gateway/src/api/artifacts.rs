//! Files: those that people attach to tasks, and those that tools make.

use axum::Json;
use schemars::JsonSchema;
use schemas::{
    ArtifactId, Page, PageRequest, SessionId, TaskId,
    artifact::{
        Artifact, DeleteArtifact, GetArtifact, ListArtifacts, MAX_ARTIFACT_BYTES, ReadArtifact, TaskArtifact,
        UploadArtifact,
    },
};
use serde::Deserialize;

use crate::{
    body::FileBody,
    caller::Caller,
    download::Download,
    failure::{Failure, Reply},
    params::{Id, Params},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct UploadQuery {
    /// The file's name. Its extension decides the media type.
    name: Option<String>,
    /// Such as `confidential`. A session that is given the file has it too.
    label: Option<String>,
}

pub(super) async fn upload_artifact(
    caller: Caller,
    Params(UploadQuery { name, label }): Params<UploadQuery>,
    FileBody(content): FileBody<MAX_ARTIFACT_BYTES>,
) -> Reply<Artifact> {
    caller
        .relay(&UploadArtifact { ticket: caller.gateway.ticket(), name: name.unwrap_or_default(), content, label })
        .await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ArtifactFilter {
    task_id: Option<TaskId>,
    session_id: Option<SessionId>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

pub(super) async fn list_artifacts(
    caller: Caller,
    Params(ArtifactFilter { task_id, session_id, cursor }): Params<ArtifactFilter>,
) -> Reply<Page<TaskArtifact>> {
    caller.relay(&ListArtifacts { task_id, session_id, page: PageRequest { cursor } }).await
}

pub(super) async fn get_artifact(caller: Caller, Id(id): Id<ArtifactId>) -> Reply<Artifact> {
    caller.relay(&GetArtifact { id }).await
}

pub(super) async fn get_content(caller: Caller, Id(id): Id<ArtifactId>) -> Result<Download, Failure> {
    let artifact = caller.ask(&GetArtifact { id: id.clone() }).await?;
    let read = move |cursor| {
        let (caller, id) = (caller.clone(), id.clone());
        async move { caller.ask(&ReadArtifact { id, cursor }).await }
    };
    Ok(Download::start(artifact, read).await?)
}

pub(super) async fn delete_artifact(caller: Caller, Id(id): Id<ArtifactId>) -> Reply<Artifact> {
    let artifact = caller.ask(&GetArtifact { id: id.clone() }).await?;
    caller.ask(&DeleteArtifact { id }).await?;
    Ok(Json(artifact))
}
