//! `chancery graph`.

use anyhow::{Context as _, Result};
use reqwest::Method;
use schemas::{
    EdgeId, GroupId,
    graph::{Edge, NewEdge, Node, NodeFields, NodeKind},
    text::fold,
};
use serde_json::json;

use super::{
    api::Api,
    one_of,
    screen::line,
    table::{self, Cell},
};

const EDGES: &str = "/v1/graph/edges";

pub(crate) type Args = super::Actions<Action>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the edges, newest first
    List,
    /// Relate two things
    Link {
        from: String,
        relation: String,
        to: String,
        /// Share it with this workspace
        #[arg(long, short, value_name = "ID")]
        workspace: Option<GroupId>,
    },
    /// Change an edge's relation
    Relate { id: EdgeId, relation: String },
    /// Remove an edge
    Unlink { id: EdgeId },
    /// Rename a node, or say what kind it is. Giving it another's name merges the two
    Node {
        name: String,
        #[arg(long, value_name = "NAME")]
        rename: Option<String>,
        #[arg(long, ignore_case = true, value_parser = one_of::<NodeKind>(NodeKind::NAMES))]
        kind: Option<NodeKind>,
    },
}

pub(super) async fn run(Args { action, format }: Args, api: &Api) -> Result<()> {
    let told = |word: &str, edge: Edge| format.print(&edge, || format!("{word} {} ({})\n", line(&edge), edge.id));
    match action.unwrap_or(Action::List) {
        Action::List => {
            let edges: Vec<Edge> = api.list(EDGES, &[], None).await?;
            table::print(&edges, format.json, "No edges.", ["ID", "FROM", "RELATION", "TO", "STATUS", "BY"], |it| {
                [
                    it.id.to_string(),
                    it.from.name.clone(),
                    it.relation.clone(),
                    it.to.name.clone(),
                    it.status.to_string(),
                    it.source.by.to_string(),
                ]
                .map(Cell::new)
            })
        }
        Action::Link { from, relation, to, workspace } => {
            let [from, to] = [from, to].map(|name| NodeFields { name, kind: None });
            told("Linked", api.post(EDGES, &NewEdge { from, relation, to, workspace }).await?)
        }
        Action::Relate { id, relation } => {
            told("Now", api.send(Method::PATCH, &format!("{EDGES}/{id}"), &json!({ "relation": relation })).await?)
        }
        Action::Unlink { id } => told("Removed", api.delete(&format!("{EDGES}/{id}")).await?),
        Action::Node { name, rename, kind } => {
            let mut nodes = api.list::<Edge>(EDGES, &[], None).await?.into_iter().flat_map(|edge| [edge.from, edge.to]);
            let old = nodes
                .find(|node| fold(&node.name) == fold(name.trim()))
                .with_context(|| format!("no node is named {name:?}"))?;
            let fields = NodeFields { name: rename.unwrap_or(old.name), kind };
            let node: Node = api.send(Method::PATCH, &format!("/v1/graph/nodes/{}", old.id), &fields).await?;
            format.print(&node, || format!("{} is a {}\n", line(&node.name), node.kind))
        }
    }
}
