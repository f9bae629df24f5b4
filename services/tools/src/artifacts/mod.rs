//! Files that belong to tasks. Rows say what there is and which tasks hold it; an object store has the content.

mod content;
pub(crate) mod endpoints;
mod overflow;
mod remote;
mod sweep;

use std::{path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
use content::Content;
use schemas::{
    ArtifactId, Code, Context, Digest, Problem, TaskId, Timestamp,
    artifact::{self, Artifact, ListArtifacts, MAX_NAME_BYTES},
    perimeter::Labels,
    text,
};

use crate::{
    membrane::AdmittedCall,
    store::{Holder, Store},
};

/// How long a write or a read outlasts an outage of either store.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_PER_TASK: usize = 1000;

/// Clones share it. A tool reaches only the artifacts of its call's session.
#[derive(Clone)]
pub(crate) struct Artifacts(Arc<Stores>);

struct Stores {
    rows: Store,
    content: Content,
    /// What one task may hold.
    task_bytes: u64,
    keep: Option<Duration>,
    /// Where the content shares a disk with accepted work, and the megabytes that are kept free for that.
    reserve: Option<(PathBuf, u64)>,
}

impl Artifacts {
    pub(crate) fn open(service: &kit::Service, rows: Store) -> anyhow::Result<Self> {
        let settings = &service.config.artifacts;
        let task_bytes = u64::from(settings.megabytes_per_task.get()) << 20;
        let remote = remote::open(settings)?;
        let reserve = (remote.is_none() && !service.is_clustered())
            .then(|| (service.data_dir().into(), service.config.limits.min_free_disk_megabytes.into()));
        let content = Content { remote, jetstream: Some(service.bus.clone()) };
        let keep = settings.keep_days.map(|days| sweep::DAY * days.get());
        Ok(Self(Arc::new(Stores { rows, content, task_bytes, keep, reserve })))
    }

    /// Stores a file for the call's task. Put what it returns in `ToolOutput::artifacts`: the model is then told of
    /// it, and the receipt covers it. Any name will do, as it is made safe. Another attempt that saves the same name
    /// and content gets the same artifact.
    pub(crate) async fn save(
        &self,
        call: &AdmittedCall,
        name: &str,
        content: impl Into<Bytes>,
    ) -> Result<Artifact, Problem> {
        let (context, content) = (call.context(), content.into());
        let artifact = describe(call.id().as_str(), name, &content, call.perimeter().labels()).await?;
        let holder = Holder { session: call.session_id(), task: call.task_id(), call: Some(call.id()) };
        let keep = || async {
            self.check_room(context, holder.task, std::slice::from_ref(&artifact)).await?;
            self.put(context, &artifact, &content).await?;
            self.0.rows.of(context).give(&holder, std::slice::from_ref(&artifact), Timestamp::now()).await
        };
        bus::retry(PATIENCE, keep).await?;
        Ok(artifact)
    }

    /// Reads one of the session's artifacts, attachments included, by its id or else the newest of that name.
    pub(crate) async fn read(&self, call: &AdmittedCall, id_or_name: &str) -> Result<(Artifact, Bytes), Problem> {
        let org = &call.context().org;
        let read = || async {
            let found = self.0.rows.of(call.context()).find_in_session(call.session_id(), id_or_name).await?;
            let artifact = found.ok_or_else(|| {
                let wanted = text::preview(id_or_name, MAX_NAME_BYTES);
                Problem::new(Code::NotFound, format!("this conversation has no artifact {wanted:?}"))
            })?;
            let content = self.0.content.get(org, &artifact).await?;
            if digest(&content).await? != artifact.digest {
                return Err(Problem::internal(format!("the content of {} does not match its digest", artifact.id)));
            }
            call.perimeter().note_read(&artifact.labels);
            Ok((artifact, content))
        };
        bus::retry(PATIENCE, read).await
    }

    /// The newest page of what [`Self::read`] can reach.
    pub(crate) async fn list(&self, call: &AdmittedCall) -> Result<Vec<Artifact>, Problem> {
        let filter = ListArtifacts { session_id: Some(call.session_id().clone()), ..ListArtifacts::default() };
        let page = self.0.rows.of(call.context()).list(&filter).await?;
        Ok(page.items.into_iter().map(|held| held.artifact).collect())
    }

    /// The row comes first, so that content which a crash leaves behind is found and erased.
    async fn put(&self, context: &Context, artifact: &Artifact, content: &Bytes) -> Result<(), Problem> {
        if let Some((disk, reserve)) = &self.0.reserve
            && kit::files::free_megabytes(disk).is_ok_and(|free| free.saturating_sub(artifact.size >> 20) < *reserve)
        {
            let detail = "the disk has no room for the artifact above `limits.min_free_disk_megabytes`";
            return Err(Problem::new(Code::Overloaded, detail));
        }
        self.0.rows.of(context).announce(artifact, Timestamp::now()).await?;
        self.0.content.put(&context.org, artifact, content).await
    }

    /// Calls that run side by side can each pass this, so a task may overshoot by what they save at that moment.
    async fn check_room(&self, context: &Context, task: &TaskId, more: &[Artifact]) -> Result<(), Problem> {
        let mut held = self.0.rows.of(context).held_by(task).await?;
        held.retain(|old| more.iter().all(|new| new.id != old.id));
        let (count, bytes) = (held.len() + more.len(), held.iter().chain(more).map(|one| one.size).sum::<u64>());
        if count <= MAX_PER_TASK && bytes <= self.0.task_bytes {
            return Ok(());
        }
        let megabytes = self.0.task_bytes >> 20;
        let limit = format!("{MAX_PER_TASK} artifacts and {megabytes} MiB (`artifacts.megabytes_per_task`)");
        Err(Problem::new(Code::TooLarge, format!("a task may hold at most {limit}")))
    }
}

/// Checks the settings of artifacts. An error names the one to mend.
pub fn check_artifacts(config: &kit::config::Config) -> anyhow::Result<()> {
    remote::open(&config.artifacts).map(drop)
}

/// The id follows from the content, so no id ever names two.
async fn describe(source: &str, name: &str, content: &Bytes, labels: Labels) -> Result<Artifact, Problem> {
    let (name, size) = (artifact::file_name(name), content.len() as u64);
    artifact::check_size(&name, size)?;
    let digest = digest(content).await?;
    Ok(Artifact {
        id: ArtifactId::derive(&[source, &name, &digest.to_string()]),
        media_type: mime_guess::from_path(&name).first_or_octet_stream().essence_str().into(),
        name,
        size,
        digest,
        labels,
    })
}

/// Off the runtime's threads, which have leases to renew.
async fn digest(content: &Bytes) -> Result<Digest, Problem> {
    let content = content.clone();
    tokio::task::spawn_blocking(move || Digest::of(content)).await.map_err(Problem::internal)
}

#[cfg(test)]
impl Artifacts {
    /// With its rows in `directory`, room for 8 MiB in a task, and 30 days to keep them.
    pub(crate) fn in_memory(directory: &std::path::Path) -> Self {
        let open = async {
            let database = kit::sql::Database::sqlite(&directory.join("tools.sqlite")).await.unwrap();
            database.migrate(crate::store::MIGRATIONS).await.unwrap();
            Store(database)
        };
        // On a thread of its own, since the caller may be on a runtime whose clock is paused. The runtime lives on,
        // to take the connection back.
        static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> =
            std::sync::LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
        let rows = std::thread::scope(|scope| scope.spawn(|| RUNTIME.block_on(open)).join().unwrap());
        let content = Content { remote: Some(Box::new(object_store::memory::InMemory::new())), jetstream: None };
        Self(Arc::new(Stores { rows, content, task_bytes: 8 << 20, keep: Some(sweep::DAY * 30), reserve: None }))
    }
}
