//! The bytes of artifacts: in JetStream, or in a bucket that the configuration names.

use bus::{Bus, PIECE_BYTES};
use bytes::{Bytes, BytesMut};
use object_store::{ObjectStore, ObjectStoreExt, path::Path};
use schemas::{
    ArtifactId, OrgId, Problem,
    artifact::{Artifact, Piece},
    subject::ARTIFACTS_BUCKET,
};

/// New content goes to `remote` if there is one. What JetStream held before that stays readable.
pub(super) struct Content {
    pub(super) remote: Option<Box<dyn ObjectStore>>,
    pub(super) jetstream: Option<Bus>,
}

impl Content {
    /// Durable when it returns, and safe to repeat.
    pub(super) async fn put(&self, org: &OrgId, artifact: &Artifact, content: &Bytes) -> Result<(), Problem> {
        let key = key(org, &artifact.id);
        match (&self.remote, &self.jetstream) {
            (Some(remote), _) => remote.put(&Path::from(key), content.clone().into()).await.map(drop).map_err(problem),
            (None, Some(bus)) => bus.object(ARTIFACTS_BUCKET, &key).put(content, artifact.digest).await,
            (None, None) => Err(Problem::internal("there is no store for artifacts")),
        }
    }

    /// Never empty, so a reader always gets nearer to the end.
    pub(super) async fn piece(&self, org: &OrgId, id: &ArtifactId, cursor: u64) -> Result<Piece, Problem> {
        let (key, mut piece) = (key(org, id), None);
        if let Some(remote) = &self.remote {
            piece = match remote.get_range(&Path::from(&*key), cursor..cursor.saturating_add(PIECE_BYTES as u64)).await
            {
                Ok(content) => Some(Piece { next: cursor + content.len() as u64, content }),
                Err(object_store::Error::NotFound { .. }) => None,
                Err(error) => return Err(problem(error)),
            };
        }
        if let (None, Some(bus)) = (&piece, &self.jetstream) {
            piece = bus.object(ARTIFACTS_BUCKET, &key).piece(cursor).await?;
        }
        let missing = || Problem::internal(format!("the content of {id} is missing from the store of artifacts"));
        piece.filter(|piece| !piece.content.is_empty()).ok_or_else(missing)
    }

    pub(super) async fn get(&self, org: &OrgId, artifact: &Artifact) -> Result<Bytes, Problem> {
        let size = usize::try_from(artifact.size).map_err(Problem::internal)?;
        let (mut whole, mut cursor) = (BytesMut::with_capacity(size), 0);
        while whole.len() < size {
            let Piece { content, next } = self.piece(org, &artifact.id, cursor).await?;
            whole.extend_from_slice(&content);
            cursor = next;
        }
        Ok(whole.freeze())
    }

    pub(super) async fn erase(&self, org: &OrgId, id: &ArtifactId) -> Result<(), Problem> {
        let key = key(org, id);
        if let Some(remote) = &self.remote {
            match remote.delete(&Path::from(&*key)).await {
                Ok(()) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(problem(error)),
            }
        }
        match &self.jetstream {
            Some(bus) => bus.object(ARTIFACTS_BUCKET, &key).erase().await,
            None => Ok(()),
        }
    }
}

fn key(org: &OrgId, id: &ArtifactId) -> String {
    format!("{org}/{id}")
}

/// The library's message has the bucket's address, so it goes to the log and not to a model or a client.
fn problem(error: object_store::Error) -> Problem {
    use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};

    tracing::warn!(%error, "the store of artifacts failed a request");
    match error {
        NotFound { .. } | PermissionDenied { .. } | Unauthenticated { .. } => {
            Problem::internal("the store of artifacts refused: check the bucket and the key under `[artifacts]`")
        }
        _ => Problem::unavailable("the store of artifacts is not answering; the log of `tools` has the cause"),
    }
}
