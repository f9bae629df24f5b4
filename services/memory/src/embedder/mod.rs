//! Turning texts into vectors: here, or through a provider's model if the configuration names one.

mod download;
mod local;

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context as _, ensure};
use bus::Bus;
use kit::config::Config;
use schemas::{Context, Problem, embeddings::Embed, perimeter::Labels};
use tokio::sync::OnceCell;

pub use self::download::fetch_embedder;
use self::local::Local;

pub(crate) const MISSING: &str =
    "Search goes by words alone, since there is no embedder. `chancery memory fetch-embedder` gets it.";

pub(crate) enum Embedder {
    Local { folder: Option<PathBuf>, name: OnceLock<String>, loaded: Arc<OnceCell<Arc<Local>>> },
    Provider { bus: Bus, model: String, name: String },
}

/// The name that a provider's vectors are stored under, if a provider makes them.
pub(crate) fn provider_name(config: &Config) -> anyhow::Result<Option<String>> {
    let Some(name) = &config.memory.embedder else { return Ok(None) };
    ensure!(config.memory.embedder_folder.is_none(), "[memory]: give `embedder` or `embedder_folder`, not both");
    let model = config.models.get(name).filter(|model| model.embeddings);
    let model = model.with_context(|| {
        format!("[memory]: `embedder` must name a model with `embeddings = true`, and {name:?} is none")
    })?;
    let size = model.dimensions.map(|dimensions| format!("@{dimensions}")).unwrap_or_default();
    Ok(Some(format!("{name}:{}{size}", model.model.as_deref().unwrap_or_default())))
}

impl Embedder {
    pub(crate) fn new(config: &Config, bus: &Bus) -> anyhow::Result<Self> {
        Ok(match provider_name(config)?.zip(config.memory.embedder.clone()) {
            Some((name, model)) => Self::Provider { bus: bus.clone(), model, name },
            None => {
                let folder = config.memory.embedder_folder.clone().or_else(|| download::usual_folder().ok());
                Self::Local { folder, name: OnceLock::new(), loaded: Arc::default() }
            }
        })
    }

    /// What its vectors are stored under. There is nothing until the local model's files have come.
    pub(crate) fn name(&self) -> Option<&str> {
        match self {
            Self::Provider { name, .. } => Some(name),
            Self::Local { name, .. } if name.get().is_some() => name.get().map(String::as_str),
            Self::Local { folder, name, .. } => {
                let found = local::name_of(folder.as_ref()?).ok()?;
                Some(name.get_or_init(|| found))
            }
        }
    }

    /// Each has length 1.
    pub(crate) async fn embed(
        &self,
        context: &Context,
        texts: Vec<String>,
        labels: &Labels,
    ) -> Result<Vec<Vec<f32>>, Problem> {
        let mut vectors = match self {
            Self::Provider { bus, model, .. } => {
                let request = Embed { model: Some(model.clone()), texts, dimensions: None, labels: labels.clone() };
                bus.call(&context.without_access(), &request, Duration::ZERO).await?.vectors
            }
            Self::Local { folder, loaded, .. } => {
                let (folder, loaded) = (folder.clone().unwrap_or_default(), loaded.clone());
                // In a task of its own, so that a search which gives up does not undo the loading.
                let work = tokio::spawn(async move {
                    let load = async || tokio::task::spawn_blocking(move || Local::load(&folder).map(Arc::new)).await?;
                    let model = loaded.get_or_try_init(load).await?.clone();
                    tokio::task::spawn_blocking(move || texts.iter().map(|text| model.embed(text)).collect()).await?
                });
                let done: anyhow::Result<_> = work.await.map_err(Problem::internal)?;
                done.map_err(|error| Problem::internal(format!("the local embedder failed: {error:#}")))?
            }
        };
        for vector in &mut vectors {
            let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
            vector.iter_mut().for_each(|value| *value /= length);
        }
        Ok(vectors)
    }
}
