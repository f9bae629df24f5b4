//! The graph in SurrealDB, as relations between the ids of nodes.

use async_trait::async_trait;
use schemas::{Audience, NodeId, OrgId, Problem};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use surrealdb::{
    engine::any::{self, Any},
    opt::auth::Root,
};
use tokio::{sync::Mutex, time::timeout};

use super::{GraphIndex, Link, LinkChange, Mirror, PATIENCE, Server, outage};

const DEFINE: &str = "
DEFINE TABLE IF NOT EXISTS node;
DEFINE TABLE IF NOT EXISTS link TYPE RELATION IN node OUT node;
DEFINE INDEX IF NOT EXISTS link_in ON link FIELDS in;
DEFINE INDEX IF NOT EXISTS link_out ON link FIELDS out;";
const APPLY: &str = "
BEGIN;
FOR $edge IN $edges { DELETE type::record('link', $edge); };
INSERT RELATION INTO link $links.map(|$it| {
    id: type::record('link', $it.edge), in: type::record('node', $it.from), out: type::record('node', $it.to), ring: $it.ring
}) RETURN NONE;
COMMIT;";
const TOUCHING: &str = "
LET $ends = $nodes.map(|$node| type::record('node', $node));
SELECT record::id(id) AS edge, record::id(in) AS start, record::id(out) AS finish FROM link
WHERE (in IN $ends OR out IN $ends) AND ring IN $rings ORDER BY edge DESC LIMIT $limit;";

pub(super) struct Surreal {
    server: Server,
    /// Dropped after any failure, since a sign-in lapses and a server may come back empty.
    connection: Mutex<Option<surrealdb::Surreal<Any>>>,
}

impl Surreal {
    pub(super) fn new(server: Server) -> Self {
        Self { server, connection: Mutex::default() }
    }

    async fn connect(&self) -> surrealdb::Result<surrealdb::Surreal<Any>> {
        let Server { url, name, user, secret } = &self.server;
        let client = any::connect(url.as_str()).await?;
        if let Some(password) = secret {
            let username = user.clone().unwrap_or_else(|| "root".into());
            client.signin(Root { username, password: password.expose_secret().into() }).await?;
        }
        client.use_ns(name).use_db(name).await?;
        client.query(DEFINE).await?.check()?;
        Ok(client)
    }

    /// The rows of the last statement, if `wanted`.
    async fn run(&self, statements: &'static str, variables: Value, wanted: bool) -> Result<Vec<Value>, Problem> {
        let work = async {
            let known = self.connection.lock().await.clone();
            let client = match known {
                Some(client) => client,
                None => {
                    let client = self.connect().await?;
                    self.connection.lock().await.insert(client).clone()
                }
            };
            let mut results = client.query(statements).bind(variables).await?.check()?;
            if wanted { results.take(results.num_statements() - 1) } else { Ok(Vec::new()) }
        };
        let cause = match timeout(PATIENCE, work).await {
            Ok(Ok(rows)) => return Ok(rows),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it does not answer".into(),
        };
        self.connection.lock().await.take();
        Err(outage("SurrealDB", cause))
    }
}

#[async_trait]
impl GraphIndex for Surreal {
    async fn touching(
        &self,
        org: &OrgId,
        rings: &[Audience],
        nodes: &[NodeId],
        limit: usize,
    ) -> Result<Vec<Link>, Problem> {
        let rings = Vec::from_iter(rings.iter().map(|ring| format!("{org} {ring}")));
        let rows = self.run(TOUCHING, json!({"nodes": nodes, "rings": rings, "limit": limit}), true).await?;
        let link = |row: &Value| {
            let id = |name: &str| row[name].as_str().unwrap_or_default();
            Ok(Link { edge: id("edge").parse()?, from: id("start").parse()?, to: id("finish").parse()? })
        };
        rows.iter().map(link).collect()
    }
}

#[async_trait]
impl Mirror<LinkChange> for Surreal {
    async fn is_filled(&self) -> Result<bool, Problem> {
        Ok(!self.run("SELECT ring FROM link LIMIT 1", json!({}), true).await?.is_empty())
    }

    async fn clear(&self) -> Result<(), Problem> {
        self.run("DELETE link RETURN NONE", json!({}), false).await.map(drop)
    }

    async fn apply(&self, changes: &[LinkChange]) -> Result<(), Problem> {
        let (mut edges, mut links) = (Vec::new(), Vec::new());
        for change in changes {
            match change {
                LinkChange::Removed(edge) => edges.push(edge),
                LinkChange::Put { org, ring, link: Link { edge, from, to } } => {
                    edges.push(edge);
                    links.push(json!({"edge": edge, "from": from, "to": to, "ring": format!("{org} {ring}")}));
                }
            }
        }
        self.run(APPLY, json!({"edges": edges, "links": links}), false).await.map(drop)
    }
}
