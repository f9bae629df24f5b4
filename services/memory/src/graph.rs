//! Editing the graph, and walking it.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Audience, Context, EdgeId, NodeId, OrgId, Page, Problem, Timestamp,
    graph::{ChangeEdge, ChangeNode, Edge, ListEdges, NewEdge, Node, NodeFields, NodeKind, RemoveEdge},
    memory::{Memory, MemorySource, MemoryStatus},
    text,
};

use crate::{
    Keeper,
    index::GraphIndex,
    memories::{by_person, chosen_ring},
    reach::memory_rings,
    store::Change,
    words::words,
};

const MAX_NAME_BYTES: usize = 120;
const HOPS: usize = 2;
const MAX_RELATED: usize = 20;
/// How many of a search's memories lend it their nodes.
const LEADING_MEMORIES: usize = 3;
/// The longest name, in words, that is looked for in a query, and how much of the query is looked in.
const NAME_WORDS: usize = 6;
const QUERY_WORDS: usize = 48;

fn node_id(org: &OrgId, words: &[String]) -> NodeId {
    NodeId::derive(&[org.as_str(), &words.join(" ")])
}

fn checked_name(what: &str, typed: &str) -> Result<(String, Vec<String>), Problem> {
    let name = text::escape_controls(&text::one_line(text::prefix(typed.trim(), 10 * MAX_NAME_BYTES)));
    let words = words(&name);
    let refusal =
        || Problem::invalid(format!("{what} needs a letter or a digit, and takes at most {MAX_NAME_BYTES} bytes"));
    (!words.is_empty() && name.len() <= MAX_NAME_BYTES).then_some((name, words)).ok_or_else(refusal)
}

fn relation(typed: &str) -> Result<String, Problem> {
    Ok(checked_name("a relation", typed)?.0.to_lowercase().replace([' ', '-'], "_"))
}

/// A node that the rings have already keeps its spelling, and its kind unless another is given.
async fn node(change: &mut Change<'_>, rings: &[Audience], fields: &NodeFields) -> Result<Node, Problem> {
    let (name, words) = checked_name("a name", &fields.name)?;
    let id = node_id(change.org(), &words);
    let edges = change.edges_at(rings, std::slice::from_ref(&id)).await?;
    let known = edges.into_iter().flat_map(|edge| [edge.from, edge.to]).find(|node| node.id == id);
    let known = known.unwrap_or(Node { id, name, kind: NodeKind::Thing });
    Ok(Node { kind: fields.kind.unwrap_or(known.kind), ..known })
}

async fn draft(change: &mut Change<'_>, new: &NewEdge, ring: &Audience, source: MemorySource) -> Result<Edge, Problem> {
    let rings = std::slice::from_ref(ring);
    Ok(Edge {
        id: EdgeId::generate(),
        from: node(change, rings, &new.from).await?,
        relation: relation(&new.relation)?,
        to: node(change, rings, &new.to).await?,
        status: MemoryStatus::Active,
        visibility: ring.clone(),
        source,
        memory_id: None,
        labels: Default::default(),
        created_at: Timestamp::now(),
    })
}

/// Adds an edge that lasts as long as its fact does, unless it is malformed.
pub(crate) async fn draw(change: &mut Change<'_>, fact: &Memory, new: &NewEdge) -> Result<(), Problem> {
    match draft(change, new, &fact.visibility, fact.source.clone()).await {
        Ok(edge) => {
            change
                .save_edge(&Edge {
                    status: fact.status,
                    memory_id: Some(fact.id.clone()),
                    labels: fact.labels.clone(),
                    ..edge
                })
                .await
        }
        Err(malformed) if malformed.code == schemas::Code::InvalidRequest => Ok(()),
        Err(problem) => Err(problem),
    }
}

fn is_same(one: &Edge, other: &Edge) -> bool {
    (&one.from.id, &one.relation, &one.to.id) == (&other.from.id, &other.relation, &other.to.id)
}

pub(crate) async fn add(keeper: Arc<Keeper>, request: Request<NewEdge>) -> Result<Edge, Problem> {
    let (context, new) = (&request.context, &request.body);
    let rings = [chosen_ring(context, new.workspace.as_ref())?];
    let mut change = keeper.store.of(&context.org).change().await?;
    let edge = draft(&mut change, new, &rings[0], by_person(context)).await?;
    let known = change.edges_at(&rings, std::slice::from_ref(&edge.from.id)).await?;
    if let Some(known) = known.into_iter().find(|known| known.memory_id.is_none() && is_same(known, &edge)) {
        return Ok(known);
    }
    change.save_edge(&edge).await?;
    change.commit().await.map(|()| edge)
}

pub(crate) async fn list(keeper: Arc<Keeper>, request: Request<ListEdges>) -> Result<Page<Edge>, Problem> {
    keeper.store.of(&request.context.org).list_edges(&memory_rings(&request.context), &request.body.page).await
}

pub(crate) async fn change(keeper: Arc<Keeper>, request: Request<ChangeEdge>) -> Result<Edge, Problem> {
    let mut change = keeper.store.of(&request.context.org).change().await?;
    let edge = change.edge(&memory_rings(&request.context), &request.body.id).await?;
    let edge = Edge { relation: relation(&request.body.relation)?, ..edge };
    change.save_edge(&edge).await?;
    change.commit().await.map(|()| edge)
}

pub(crate) async fn remove(keeper: Arc<Keeper>, request: Request<RemoveEdge>) -> Result<Edge, Problem> {
    keeper.guards.of(&request.context.org).await?.require_no_hold()?;
    let mut change = keeper.store.of(&request.context.org).change().await?;
    let edge = change.edge(&memory_rings(&request.context), &request.body.id).await?;
    change.remove_edge(&edge.id).await?;
    change.commit().await.map(|()| edge)
}

pub(crate) async fn change_node(keeper: Arc<Keeper>, request: Request<ChangeNode>) -> Result<Node, Problem> {
    let (context, ChangeNode { id, fields }) = (&request.context, request.body);
    let (name, words) = checked_name("a name", &fields.name)?;
    let mut change = keeper.store.of(&context.org).change().await?;
    let ids = [id, node_id(&context.org, &words)];
    let edges = change.edges_at(&memory_rings(context), &ids).await?;
    let kind_of = |id: &NodeId| {
        edges.iter().flat_map(|edge| [&edge.from, &edge.to]).find(|node| node.id == *id).map(|node| node.kind)
    };
    let renamed = kind_of(&ids[0]).ok_or_else(|| Problem::not_found("node", &ids[0]))?;
    let new = Node { id: ids[1].clone(), name, kind: fields.kind.unwrap_or(merged_kind(renamed, kind_of(&ids[1]))) };
    for mut edge in edges {
        let ends = [&mut edge.from, &mut edge.to].into_iter();
        ends.filter(|node| ids.contains(&node.id)).for_each(|node| node.clone_from(&new));
        change.save_edge(&edge).await?;
    }
    change.commit().await.map(|()| new)
}

/// A node that has the name already keeps its kind, unless that is only the default.
fn merged_kind(renamed: NodeKind, namesake: Option<NodeKind>) -> NodeKind {
    namesake.filter(|&kind| kind != NodeKind::Thing).unwrap_or(renamed)
}

impl Keeper {
    /// The edges within two hops of the nodes that a query names, and of those of its best memories.
    pub(crate) async fn related(
        &self,
        context: &Context,
        query: &str,
        memories: &[Memory],
    ) -> Result<Vec<Edge>, Problem> {
        let (org, rings, mut words) = (&context.org, memory_rings(context), words(query));
        let store = self.store.of(org);
        words.truncate(QUERY_WORDS);
        let mut seeds: Vec<_> =
            (1..=NAME_WORDS).flat_map(|length| words.windows(length)).map(|name| node_id(org, name)).collect();
        let leading = store.edges_of(&Vec::from_iter(memories.iter().take(LEADING_MEMORIES))).await?;
        seeds.extend(leading.into_iter().flat_map(|edge| [edge.from.id, edge.to.id]));

        let ids = match walk(&*self.indexes.graph, org, &rings, seeds.clone()).await {
            Err(problem) => {
                tracing::warn!(%problem, "the graph is walked in the SQL rows");
                walk(&self.store, org, &rings, seeds).await?
            }
            Ok(ids) => ids,
        };
        let mut related: Vec<Edge> = Vec::new();
        for edge in store.edges(&rings, &ids).await? {
            if edge.status.is_in_use() && !related.iter().any(|known| is_same(known, &edge)) {
                related.push(edge);
            }
        }
        Ok(related)
    }
}

async fn walk(
    graph: &dyn GraphIndex,
    org: &OrgId,
    rings: &[Audience],
    mut nodes: Vec<NodeId>,
) -> Result<Vec<EdgeId>, Problem> {
    let mut edges = Vec::new();
    for _ in 0..HOPS {
        for link in graph.touching(org, rings, &nodes, MAX_RELATED + edges.len()).await? {
            if edges.len() < MAX_RELATED && !edges.contains(&link.edge) {
                edges.push(link.edge);
                nodes.extend([link.from, link.to]);
            }
        }
    }
    Ok(edges)
}

#[cfg(test)]
mod tests {
    use schemas::graph::NodeKind::{Person, Project, Thing};

    use super::merged_kind;

    #[test]
    fn a_merge_loses_no_kind_to_the_default() {
        assert_eq!(merged_kind(Thing, Some(Project)), Project);
        assert_eq!(merged_kind(Project, Some(Thing)), Project);
        assert_eq!(merged_kind(Person, Some(Project)), Project);
        assert_eq!(merged_kind(Person, None), Person);
    }
}
