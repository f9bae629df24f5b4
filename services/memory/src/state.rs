//! How memory stands for a caller, and the switches on it.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Code, Context, Problem,
    memory::{GetMemoryState, MemoryState, Reindex, SetLearning},
};
use serde::Serialize;

use crate::{Keeper, embedder};

pub(crate) async fn get(keeper: Arc<Keeper>, request: Request<GetMemoryState>) -> Result<MemoryState, Problem> {
    keeper.state(&request.context).await
}

pub(crate) async fn set_learning(keeper: Arc<Keeper>, request: Request<SetLearning>) -> Result<MemoryState, Problem> {
    let mut change = keeper.store.of(&request.context.org).change().await?;
    change.set_learning(&request.context.actor, request.body.learning).await?;
    change.commit().await?;
    keeper.state(&request.context).await
}

pub(crate) async fn reindex(keeper: Arc<Keeper>, request: Request<Reindex>) -> Result<MemoryState, Problem> {
    let mut change = keeper.store.of(&request.context.org).change().await?;
    change.start_indexes_over().await?;
    change.note(&request.context, "memory_reindexed", Vec::new()).await?;
    change.commit().await?;
    keeper.state(&request.context).await
}

impl Keeper {
    /// A service account may speak for many people, so it learns nothing until it asks to.
    pub(crate) async fn is_learning(&self, context: &Context) -> Result<bool, Problem> {
        if let Some(chosen) = self.store.of(&context.org).is_learning(&context.actor).await? {
            return Ok(chosen);
        }
        match self.clearances.of(&Context::new(context.org.clone(), context.actor.clone())).await {
            Err(gone) if matches!(gone.code, Code::Forbidden | Code::NotFound) => Ok(false),
            found => Ok(found?.access.is_person),
        }
    }

    async fn state(&self, context: &Context) -> Result<MemoryState, Problem> {
        let (settings, model) = (&self.config.memory, self.embedder.name());
        let unembedded = match model {
            Some(model) => self.store.of(&context.org).count_unembedded(model).await?,
            None => 0,
        };
        Ok(MemoryState {
            learning: self.is_learning(context).await?,
            observes: settings.observe,
            embedder: model.map(String::from),
            unembedded,
            vector_store: spelt(settings.vectors.store),
            graph_store: spelt(settings.graph.store),
            notice: model.is_none().then(|| embedder::MISSING.into()),
        })
    }
}

/// As the configuration has it.
fn spelt(store: impl Serialize) -> String {
    serde_json::json!(store).as_str().unwrap_or_default().into()
}
