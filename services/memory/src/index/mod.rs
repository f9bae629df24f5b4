//! The stores that vectors and the graph are searched in. Each follows the SQL rows, and holds ids and no text.

mod follow;
mod pgvector;
mod qdrant;
mod resident;
#[cfg(feature = "surrealdb")]
mod surreal;

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, bail, ensure};
use async_trait::async_trait;
use kit::{
    config::{self, GraphStore, MemoryStore, VectorStore, read_secret},
    sql::Database,
};
use schemas::{Audience, EdgeId, NodeId, OrgId, Problem};
use secrecy::SecretString;

pub use self::{pgvector::Pgvector, resident::Resident};
use crate::store::Store;

/// How long an outside store has to answer.
const PATIENCE: Duration = Duration::from_secs(5);

/// Changes in order, each after its revision.
pub(crate) type Revised<T> = Vec<(i64, T)>;

pub struct VectorChange {
    pub entry: i64,
    pub org: OrgId,
    pub shelf: String,
    /// Of length 1. There is none for an entry that has been removed.
    pub vector: Option<Vec<f32>>,
}

#[async_trait]
pub trait VectorIndex: Send + Sync {
    /// The entries of these shelves that are nearest to `query`, nearest first, each with its cosine.
    async fn nearest(
        &self,
        org: &OrgId,
        shelves: &[String],
        query: &Probe,
        limit: usize,
    ) -> Result<Vec<(i64, f32)>, Problem>;
}

/// A query's vector, of length 1.
pub struct Probe {
    pub model: String,
    pub vector: Vec<f32>,
}

pub(crate) struct Link {
    pub(crate) edge: EdgeId,
    pub(crate) from: NodeId,
    pub(crate) to: NodeId,
}

#[cfg_attr(not(feature = "surrealdb"), expect(dead_code, reason = "only an outside graph store reads them"))]
pub(crate) enum LinkChange {
    Put { org: OrgId, ring: Audience, link: Link },
    Removed(EdgeId),
}

#[async_trait]
pub(crate) trait GraphIndex: Send + Sync {
    /// The edges of these rings that start or end at any of the nodes, newest first.
    async fn touching(
        &self,
        org: &OrgId,
        rings: &[Audience],
        nodes: &[NodeId],
        limit: usize,
    ) -> Result<Vec<Link>, Problem>;
}

/// An index outside this process, which one replica at a time keeps up to date. Each step is safe to repeat.
#[async_trait]
pub trait Mirror<Change>: Send + Sync {
    /// False if it has never been written to, or has been wiped.
    async fn is_filled(&self) -> Result<bool, Problem>;
    async fn clear(&self) -> Result<(), Problem>;
    async fn apply(&self, changes: &[Change]) -> Result<(), Problem>;
}

pub(crate) struct Indexes {
    pub(crate) vectors: Arc<dyn VectorIndex>,
    pub(crate) graph: Arc<dyn GraphIndex>,
    pub(crate) resident: Option<Arc<Resident>>,
    /// Each with words that change when its settings do.
    vector_mirror: Option<(String, Arc<dyn Mirror<VectorChange>>)>,
    graph_mirror: Option<(String, Arc<dyn Mirror<LinkChange>>)>,
}

impl Indexes {
    /// It connects to nothing yet, so the service starts while an outside store is down.
    pub(crate) fn new(settings: &config::Memory, store: &Store, own: Option<&Database>) -> anyhow::Result<Self> {
        let (resident, graph) = (Arc::new(Resident::new(store.clone())), Arc::new(store.clone()));
        let mut indexes = Self {
            vectors: resident.clone(),
            graph,
            resident: Some(resident),
            vector_mirror: None,
            graph_mirror: None,
        };
        let vectors = &settings.vectors;
        match (vectors.store, Server::of("vectors", vectors)?) {
            (VectorStore::Sql, _) => {}
            (VectorStore::Qdrant, server) => {
                indexes.keep_vectors_in(qdrant::Qdrant::new(&server.context(NO_QDRANT)?)?, vectors)
            }
            (store, server) => {
                let is_approximate = store == VectorStore::PgvectorHnsw;
                let index = match server {
                    Some(server) => Pgvector::at(server.with_login(), is_approximate),
                    None => Pgvector::within(own.context(NO_POSTGRES)?.clone(), is_approximate),
                };
                indexes.keep_vectors_in(index, vectors);
            }
        }
        #[cfg(feature = "surrealdb")]
        if let Some(server) = Server::of("graph", &settings.graph)? {
            let index = Arc::new(surreal::Surreal::new(server));
            indexes.graph = index.clone();
            indexes.graph_mirror = Some((target(&settings.graph), index));
        }
        Ok(indexes)
    }

    fn keep_vectors_in(
        &mut self,
        index: impl VectorIndex + Mirror<VectorChange> + 'static,
        settings: &MemoryStore<VectorStore>,
    ) {
        let index = Arc::new(index);
        (self.vectors, self.resident) = (index.clone(), None);
        self.vector_mirror = Some((target(settings), index));
    }
}

const NO_QDRANT: &str = "[memory.vectors]: `qdrant` needs a `url`, such as http://HOST:6334";
const NO_POSTGRES: &str =
    "[memory.vectors]: pgvector needs a `url`, since this installation's stores are not in PostgreSQL";

/// Checks all that needs no store.
pub(crate) fn check(settings: &config::Memory) -> anyhow::Result<()> {
    let (vectors, graph) = (Server::of("vectors", &settings.vectors)?, Server::of("graph", &settings.graph)?);
    let scheme = |server: &Option<Server>| server.as_ref().map(|server| server.url.scheme().to_owned());
    match (settings.vectors.store, scheme(&vectors).as_deref()) {
        (VectorStore::Sql, Some(_)) => {
            bail!("[memory.vectors]: a `url` needs a `store`: pgvector, pgvector-hnsw or qdrant")
        }
        (VectorStore::Qdrant, scheme) => ensure!(matches!(scheme, Some("http" | "https")), NO_QDRANT),
        (_, scheme) => ensure!(
            matches!(scheme, None | Some("postgres" | "postgresql")),
            "[memory.vectors]: `url` must be postgres://HOST/DATABASE"
        ),
    }
    match (settings.graph.store, scheme(&graph).as_deref()) {
        (GraphStore::Sql, scheme) => ensure!(scheme.is_none(), "[memory.graph]: a `url` needs `store = \"surrealdb\"`"),
        _ if !cfg!(feature = "surrealdb") => {
            bail!("[memory.graph]: this build was made without the feature `surrealdb`")
        }
        (_, scheme) => ensure!(
            matches!(scheme, Some("ws" | "wss")),
            "[memory.graph]: `surrealdb` needs a `url`, such as ws://HOST:8000"
        ),
    }
    Ok(())
}

fn target<Kind: Default + std::fmt::Debug>(settings: &MemoryStore<Kind>) -> String {
    schemas::Digest::of(format!("{:?} {:?} {:?}", settings.store, settings.url, settings.name)).to_string()
}

struct Server {
    url: reqwest::Url,
    name: String,
    user: Option<String>,
    secret: Option<SecretString>,
}

impl Server {
    fn of<Kind: Default>(table: &str, settings: &MemoryStore<Kind>) -> anyhow::Result<Option<Self>> {
        let read = |url: &String| {
            let url = reqwest::Url::parse(url).context("`url` is not valid")?;
            ensure!(url.password().is_none(), "`url` takes no password: give `secret_env` or `secret_file`");
            let secret = read_secret(
                "secret",
                settings.secret_env.as_deref(),
                settings.secret_file.as_deref(),
                &config::variable,
            )?;
            Ok(Self {
                url,
                name: settings.name.clone().unwrap_or_else(|| "chancery".into()),
                user: settings.user.clone(),
                secret,
            })
        };
        settings.url.as_ref().map(read).transpose().with_context(|| format!("[memory.{table}]"))
    }

    fn with_login(mut self) -> SecretString {
        let password = self.secret.as_ref().map(secrecy::ExposeSecret::expose_secret);
        let login = [("user", self.user.as_deref()), ("password", password)];
        self.url.query_pairs_mut().extend_pairs(login.into_iter().filter_map(|(name, value)| Some((name, value?))));
        String::from(self.url).into()
    }
}

/// What an outside store, which all organisations share, keeps a shelf under.
fn key(org: &OrgId, shelf: &str) -> String {
    format!("{org} {shelf}")
}

fn outage(store: &str, cause: impl std::fmt::Display) -> Problem {
    Problem::unavailable(format!("{store} cannot be used: {cause:#}"))
}
