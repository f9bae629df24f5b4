//! The jobs that keep vectors and indexes current, and retire what is no longer used.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use schemas::{
    Code, Context, OrgId, Problem, Timestamp,
    memory::{Memory, MemoryStatus},
    perimeter::Labels,
};
use tokio::time::{sleep, timeout};

use crate::{
    Keeper, PATIENCE,
    jobs::Again,
    store::{Body, Job},
};

const EMBEDDED_AT_ONCE: usize = 16;
const GLANCE: Duration = Duration::from_secs(5);
/// How soon an outside store that has been wiped is noticed.
const RECHECK: Duration = Duration::from_secs(15);
const DAY: Duration = Duration::from_hours(24);
/// After so many days unused, one status becomes another.
const AGEING: [(MemoryStatus, u32, MemoryStatus); 3] = [
    (MemoryStatus::Active, 30, MemoryStatus::Stale),
    (MemoryStatus::Stale, 90, MemoryStatus::Archived),
    (MemoryStatus::Proposed, 90, MemoryStatus::Archived),
];

impl Keeper {
    /// Queues what lacks this embedder's vectors, as after a change of model. It also drops what other replicas forget.
    pub(crate) async fn tend_vectors(self: Arc<Self>) {
        let mut queued = Vec::new();
        loop {
            let tend = async {
                let Some(model) = self.embedder.name() else { return Ok(()) };
                let lacking = self.store.orgs_lacking(model).await?;
                for org in lacking.iter().filter(|org| !queued.contains(*org)) {
                    let mut change = self.store.of(org).change().await?;
                    change.queue(&Job::Embed).await?;
                    change.commit().await?;
                }
                queued = lacking;
                self.refresh_resident().await
            };
            if let Err(problem) = tend.await {
                tracing::warn!(%problem, "the vectors are not tended");
            }
            sleep(GLANCE).await;
        }
    }

    async fn refresh_resident(&self) -> Result<(), Problem> {
        match &self.indexes.resident {
            Some(resident) => resident.refresh().await,
            None => Ok(()),
        }
    }

    /// So that the next search finds it by its meaning. If this fails, its job does it.
    pub(crate) async fn embed_now(&self, org: &OrgId, memory: &Memory) {
        let _ = timeout(2 * PATIENCE, self.embed(org, Some(memory.id.as_str()))).await;
    }

    /// One batch, so that organisations take turns.
    pub(crate) async fn embed_some(&self, org: &OrgId) -> Result<Again, Problem> {
        Ok(self.embed(org, None).await?.then_some(Duration::ZERO))
    }

    /// Returns whether there was anything to do.
    async fn embed(&self, org: &OrgId, source: Option<&str>) -> Result<bool, Problem> {
        let (store, context) = (self.store.of(org), Context::system(org.clone()));
        let Some(model) = self.embedder.name() else { return Ok(false) };
        let mut batches: BTreeMap<Labels, (Vec<i64>, Vec<String>)> = BTreeMap::new();
        let waiting = store.unembedded(model, source, EMBEDDED_AT_ONCE).await?;
        for (entry, body) in &waiting {
            let labels = match body {
                Body::Memory { labels, .. } => labels.clone(),
                Body::Passage(passage) => {
                    // One that has just been removed has taken its label with it.
                    let Some(collection) = store.collection(&passage.collection).await? else { continue };
                    passage.labels.iter().cloned().chain(collection.label).collect()
                }
                Body::Turn(turn) => turn.labels.clone(),
            };
            let (entries, texts) = batches.entry(labels).or_default();
            entries.push(*entry);
            texts.push(body.text());
        }
        for (labels, (entries, texts)) in &batches {
            let mut vectors = self.unless_refused(&context, texts, labels).await?;
            if vectors.len() > 1 && vectors.contains(&None) {
                // One text may have been refused for all of them.
                vectors.clear();
                for text in texts.chunks(1) {
                    vectors.extend(self.unless_refused(&context, text, labels).await?);
                }
            }
            let mut change = store.change().await?;
            change.put_vectors(model, entries.iter().copied().zip(vectors).collect()).await?;
            change.commit().await?;
        }
        Ok(!waiting.is_empty())
    }

    /// What policy keeps from a provider gets no vector, and is found by its words.
    async fn unless_refused(
        &self,
        context: &Context,
        texts: &[String],
        labels: &Labels,
    ) -> Result<Vec<Option<Vec<f32>>>, Problem> {
        match self.embedder.embed(context, texts.to_vec(), labels).await {
            Err(refusal)
                if matches!(
                    refusal.code,
                    Code::BlockedContent | Code::ModelForbidden | Code::NeedsLeave | Code::ContextOverflow
                ) =>
            {
                Ok(vec![None; texts.len()])
            }
            embedded => Ok(embedded?.into_iter().map(Some).collect()),
        }
    }

    pub(crate) async fn follow(&self) -> Result<Again, Problem> {
        self.refresh_resident().await?;
        self.indexes.follow(&self.store, self.embedder.name()).await?;
        Ok(self.indexes.has_mirrors().then_some(RECHECK))
    }

    pub(crate) async fn sweep(&self) -> Result<Again, Problem> {
        while self.store.sweep().await? {}
        Ok(None)
    }

    pub(crate) async fn curate(&self) -> Result<Again, Problem> {
        for (status, days, next) in AGEING {
            let since = Timestamp::now() - DAY * days;
            while let unused @ [_, ..] = &*self.store.unused(status, since).await? {
                for (org, id) in unused {
                    let mut change = self.store.of(org).change().await?;
                    if let Some(memory) =
                        change.memory(id).await?.filter(|memory| memory.status == status && memory.used_at < since)
                    {
                        change.save_memory(&Memory { status: next, ..memory }).await?;
                    }
                    change.commit().await?;
                }
            }
        }
        self.store.remove_stray_files(Timestamp::now() - DAY).await?;
        self.store.remove_replies(Timestamp::now() - DAY * 90).await?;
        Ok(Some(DAY))
    }
}
