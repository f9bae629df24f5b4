//! The graph of people, projects and things.

use schemars::JsonSchema;
use schemas::{
    EdgeId, NodeId, Page,
    graph::{ChangeEdge, ChangeNode, Edge, ListEdges, NewEdge, Node, NodeFields, RemoveEdge},
};
use serde::Deserialize;

use crate::{
    body::JsonBody,
    caller::Caller,
    failure::Reply,
    params::{Id, Paging, Params},
};

pub(super) async fn add_edge(caller: Caller, JsonBody(new): JsonBody<NewEdge>) -> Reply<Edge> {
    caller.relay(&new).await
}

pub(super) async fn list_edges(caller: Caller, Params(paging): Params<Paging>) -> Reply<Page<Edge>> {
    caller.relay(&ListEdges { page: paging.into() }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct EdgeChange {
    relation: String,
}

pub(super) async fn change_edge(
    caller: Caller,
    Id(id): Id<EdgeId>,
    JsonBody(EdgeChange { relation }): JsonBody<EdgeChange>,
) -> Reply<Edge> {
    caller.relay(&ChangeEdge { id, relation }).await
}

pub(super) async fn remove_edge(caller: Caller, Id(id): Id<EdgeId>) -> Reply<Edge> {
    caller.relay(&RemoveEdge { id }).await
}

pub(super) async fn change_node(
    caller: Caller,
    Id(id): Id<NodeId>,
    JsonBody(fields): JsonBody<NodeFields>,
) -> Reply<Node> {
    caller.relay(&ChangeNode { id, fields }).await
}
