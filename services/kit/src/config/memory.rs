//! The settings of memory and knowledge. `memory` checks them.

use std::{num::NonZeroU32, path::PathBuf};

use schemas::CollectionId;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Memory {
    /// Whether a model is asked for facts after each turn, and to merge what overflows.
    pub observe: bool,
    /// The model that does so. Unset, it is the one that the task asked for.
    pub model: Option<String>,
    /// A model with `embeddings = true`, in place of the local one.
    pub embedder: Option<String>,
    /// Holds the local embedder's files, in place of the user's cache.
    pub embedder_folder: Option<PathBuf>,
    pub vectors: MemoryStore<VectorStore>,
    pub graph: MemoryStore<GraphStore>,
    pub folders: Vec<WatchedFolder>,
    /// The pause between two looks at those folders.
    pub watch_seconds: NonZeroU32,
}

impl Default for Memory {
    fn default() -> Self {
        let (model, embedder, embedder_folder, vectors, graph, folders) = Default::default();
        Self { observe: true, model, embedder, embedder_folder, vectors, graph, folders, watch_seconds: positive!(30) }
    }
}

/// Where an index is kept.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MemoryStore<Kind: Default> {
    pub store: Kind,
    pub url: Option<String>,
    /// Qdrant's collection, or SurrealDB's namespace and database.
    pub name: Option<String>,
    pub user: Option<String>,
    /// A password, or Qdrant's API key.
    pub secret_env: Option<String>,
    pub secret_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VectorStore {
    #[default]
    #[serde(alias = "sqlite")]
    Sql,
    Pgvector,
    PgvectorHnsw,
    Qdrant,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GraphStore {
    #[default]
    Sql,
    Surrealdb,
}

/// A folder whose files a collection of the `default` organisation follows.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WatchedFolder {
    pub path: PathBuf,
    /// If there is none of this name, it is made private to the owner.
    pub collection: CollectionId,
}
