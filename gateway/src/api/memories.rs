//! Memories, and the search of past conversations.

use axum::Json;
use schemars::JsonSchema;
use schemas::{
    MemoryId, Page, PageRequest,
    graph::ListEdges,
    memory::{
        ChangeMemory, Forget, Forgotten, Found, GetMemory, GetMemoryState, ListMemories, Memory, MemoryChange,
        MemoryExport, MemoryKind, MemoryState, MemoryStatus, NewMemory, Recalled, Reindex, SearchMemories, SearchQuery,
        SearchTurns, SetLearning, TurnExcerpt,
    },
};
use serde::Deserialize;

use crate::{
    body::JsonBody,
    caller::Caller,
    failure::Reply,
    params::{Id, Params},
};

pub(super) async fn add_memory(caller: Caller, JsonBody(new): JsonBody<NewMemory>) -> Reply<Memory> {
    caller.relay(&new).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct MemoryFilter {
    kind: Option<MemoryKind>,
    status: Option<MemoryStatus>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

pub(super) async fn list_memories(
    caller: Caller,
    Params(MemoryFilter { kind, status, cursor }): Params<MemoryFilter>,
) -> Reply<Page<Memory>> {
    caller.relay(&ListMemories { kind, status, page: PageRequest { cursor } }).await
}

pub(super) async fn get_memory(caller: Caller, Id(id): Id<MemoryId>) -> Reply<Memory> {
    caller.relay(&GetMemory { id }).await
}

pub(super) async fn change_memory(
    caller: Caller,
    Id(id): Id<MemoryId>,
    JsonBody(change): JsonBody<MemoryChange>,
) -> Reply<Memory> {
    caller.relay(&ChangeMemory { id, change }).await
}

pub(super) async fn forget_memory(caller: Caller, Id(id): Id<MemoryId>) -> Reply<Forgotten> {
    caller.relay(&Forget { id: Some(id) }).await
}

pub(super) async fn forget_all(caller: Caller) -> Reply<Forgotten> {
    caller.relay(&Forget { id: None }).await
}

pub(super) async fn export_memories(caller: Caller) -> Reply<MemoryExport> {
    let memories = caller.every_page(|page| ListMemories { page, ..ListMemories::default() }).await?;
    Ok(Json(MemoryExport { memories, edges: caller.every_page(|page| ListEdges { page }).await? }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    /// Plain words, at most 2,000 bytes.
    q: String,
    /// From 1 to 50. By default, 10.
    limit: Option<usize>,
}

impl From<Search> for SearchQuery {
    fn from(Search { q, limit }: Search) -> Self {
        Self { text: q, limit, ..Self::default() }
    }
}

pub(super) async fn search_memories(caller: Caller, Params(search): Params<Search>) -> Reply<Recalled> {
    caller.relay(&SearchMemories { query: search.into() }).await
}

pub(super) async fn search_sessions(caller: Caller, Params(search): Params<Search>) -> Reply<Found<TurnExcerpt>> {
    caller.relay(&SearchTurns { query: search.into() }).await
}

pub(super) async fn get_memory_state(caller: Caller) -> Reply<MemoryState> {
    caller.relay(&GetMemoryState {}).await
}

pub(super) async fn set_learning(caller: Caller, JsonBody(wish): JsonBody<SetLearning>) -> Reply<MemoryState> {
    caller.relay(&wish).await
}

pub(super) async fn reindex(caller: Caller) -> Reply<MemoryState> {
    caller.relay(&Reindex {}).await
}
