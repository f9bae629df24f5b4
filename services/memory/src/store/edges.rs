//! The graph's edges, which are also its default index.

use async_trait::async_trait;
use kit::{
    params, sql,
    sql::{Json, Param, Row, Statement},
};
use schemas::{
    Audience, EdgeId, NodeId, OrgId, Page, PageRequest, Problem, graph::Edge, memory::Memory, page::PAGE_SIZE,
    text::fold,
};

use super::{Change, Job, OrgStore, Store, vectors::CHANGES_AT_ONCE};
use crate::index::{GraphIndex, Link, LinkChange, Revised};

/// A removed edge leaves its id behind with no `body`, for an outside index to follow.
pub(super) const MIGRATION: &str = "
CREATE TABLE edges (
    org TEXT NOT NULL, id TEXT NOT NULL, revision BIGINT NOT NULL, in_use BIGINT NOT NULL, ring TEXT, from_node TEXT,
    to_node TEXT, author TEXT, memory_id TEXT, created_at BIGINT, body TEXT, PRIMARY KEY (org, id));
CREATE INDEX edges_by_revision ON edges (revision);
CREATE INDEX edges_by_time ON edges (org, ring, created_at, id);
CREATE INDEX edges_from ON edges (from_node);
CREATE INDEX edges_to ON edges (to_node);
CREATE INDEX edges_by_memory ON edges (org, memory_id)";

const SELECT: &str = "SELECT body FROM edges";

fn seen(org: &OrgId, rings: &[Audience]) -> Statement {
    sql!("SELECT body FROM edges WHERE org = $1", org).among("AND ring", rings)
}

/// The expression, here and below, keeps SQLite from reading all of the rings' edges.
pub(super) fn by_ids(select: Statement, org: &OrgId, rings: &[Audience], ids: &[EdgeId]) -> Statement {
    select.and("WHERE org = ?", params![org]).among("AND ring || ''", rings).among("AND id", ids)
}

pub(super) fn by_nodes(select: Statement, org: &OrgId, rings: &[Audience], nodes: &[NodeId]) -> Statement {
    at(select.and("WHERE org || '' = ?", params![org]).among("AND ring", rings), nodes)
}

fn at(select: Statement, nodes: &[NodeId]) -> Statement {
    select.among("AND (from_node", nodes).among("OR to_node", nodes).and(")", params![])
}

fn link(row: &Row) -> Result<Link, Problem> {
    Ok(Link { edge: row.parse("id")?, from: row.parse("from_node")?, to: row.parse("to_node")? })
}

#[async_trait]
impl GraphIndex for Store {
    async fn touching(
        &self,
        org: &OrgId,
        rings: &[Audience],
        nodes: &[NodeId],
        limit: usize,
    ) -> Result<Vec<Link>, Problem> {
        let select = sql!("SELECT id, from_node, to_node FROM edges WHERE org || '' = $1 AND in_use = 1", org)
            .among("AND ring", rings);
        self.database
            .fetch_all(at(select, nodes).and("ORDER BY id DESC LIMIT ?", params![limit]))
            .await?
            .iter()
            .map(link)
            .collect()
    }
}

impl Store {
    pub(crate) async fn link_changes(&self, after: i64) -> Result<Revised<LinkChange>, Problem> {
        let select = sql!("SELECT * FROM edges WHERE revision > $1 ORDER BY revision LIMIT $2", after, CHANGES_AT_ONCE);
        let read = |row: &Row| {
            let change = match row.integer::<i64>("in_use")? {
                0 => LinkChange::Removed(row.parse("id")?),
                _ => LinkChange::Put { org: row.parse("org")?, ring: row.parse("ring")?, link: link(row)? },
            };
            Ok((row.integer("revision")?, change))
        };
        self.database.fetch_all(select).await?.iter().map(read).collect()
    }

    pub(crate) async fn has_links(&self) -> Result<bool, Problem> {
        Ok(self.count(sql!("SELECT in_use AS n FROM edges WHERE in_use = 1 LIMIT 1")).await? > 0)
    }
}

impl OrgStore<'_> {
    pub(crate) async fn list_edges(self, rings: &[Audience], page: &PageRequest) -> Result<Page<Edge>, Problem> {
        let (time, id) = page.before()?;
        let stretch = "AND (created_at, id) < (?, ?) ORDER BY created_at DESC, id DESC LIMIT ?";
        let edges = self.store.bodies(seen(self.org, rings).and(stretch, params![time, id, PAGE_SIZE + 1])).await?;
        Ok(Page::newest_first(edges, |edge: &Edge| (edge.created_at, edge.id.as_str())))
    }

    /// In the order of `ids`.
    pub(crate) async fn edges(self, rings: &[Audience], ids: &[EdgeId]) -> Result<Vec<Edge>, Problem> {
        let mut edges: Vec<Edge> = self.store.bodies(by_ids(sql!(SELECT), self.org, rings, ids)).await?;
        edges.sort_by_key(|edge| ids.iter().position(|id| *id == edge.id));
        Ok(edges)
    }

    pub(crate) async fn edges_of(self, memories: &[&Memory]) -> Result<Vec<Edge>, Problem> {
        let select = sql!("SELECT body FROM edges WHERE org = $1", self.org);
        self.store.bodies(select.among("AND memory_id", memories.iter().map(|memory| &memory.id))).await
    }
}

impl Change<'_> {
    pub(crate) async fn edge(&mut self, rings: &[Audience], id: &EdgeId) -> Result<Edge, Problem> {
        let found = self.bodies(seen(self.org, rings).and("AND id = ?", params![id])).await?.pop();
        found.ok_or_else(|| Problem::not_found("edge", id))
    }

    pub(crate) async fn edges_at(&mut self, rings: &[Audience], nodes: &[NodeId]) -> Result<Vec<Edge>, Problem> {
        self.bodies(by_nodes(sql!(SELECT), self.org, rings, nodes)).await
    }

    pub(crate) async fn save_edge(&mut self, edge: &Edge) -> Result<(), Problem> {
        let revision = self.numbers(1).await?.start;
        let mut row = params![
            self.org,
            &edge.id,
            revision,
            edge.status.is_in_use(),
            &edge.visibility,
            &edge.from.id,
            &edge.to.id
        ];
        row.extend(params![&edge.source.author, edge.memory_id.as_ref(), edge.created_at, Json(edge)]);
        let replace = "ON CONFLICT (org, id) DO UPDATE SET revision = excluded.revision, in_use = excluded.in_use,
                       from_node = excluded.from_node, to_node = excluded.to_node, body = excluded.body";
        self.run(sql!("INSERT INTO edges VALUES").rows([row]).and(replace, params![])).await?;
        self.queue(&Job::Follow).await
    }

    pub(crate) async fn remove_edge(&mut self, id: &EdgeId) -> Result<(), Problem> {
        let blank =
            "UPDATE edges SET revision = $1, in_use = 0, ring = NULL, from_node = NULL, to_node = NULL, author = NULL,
                     memory_id = NULL, created_at = NULL, body = NULL WHERE org = $2 AND id = $3";
        let revision = self.numbers(1).await?.start;
        self.run(sql!(blank, revision, self.org, id)).await?;
        self.queue(&Job::Follow).await
    }

    pub(super) async fn remove_edges(&mut self, clause: &'static str, params: Vec<Param>) -> Result<(), Problem> {
        for row in
            self.tx.fetch_all(sql!("SELECT id FROM edges WHERE org = $1 AND", self.org).and(clause, params)).await?
        {
            self.remove_edge(&row.parse("id")?).await?;
        }
        Ok(())
    }

    /// A memory's edges take its status and its labels. One goes if a name in it has been edited out of the memory.
    pub(super) async fn align_edges(&mut self, before: &Memory, after: &Memory) -> Result<(), Problem> {
        let (old, new) = (fold(&before.text), fold(&after.text));
        let select = sql!("SELECT body FROM edges WHERE org = $1 AND memory_id = $2", self.org, &after.id);
        for edge in self.bodies::<Edge>(select).await? {
            if [&edge.from, &edge.to]
                .map(|node| fold(&node.name))
                .iter()
                .any(|name| old.contains(name) && !new.contains(name))
            {
                self.remove_edge(&edge.id).await?;
            } else {
                self.save_edge(&Edge { status: after.status, labels: after.labels.clone(), ..edge }).await?;
            }
        }
        Ok(())
    }
}
