//! The memories that a task's prompt holds: all that are always on, and the few facts that bear on it.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Problem,
    memory::{Memory, MemoryKind, MemoryStatus, ReadMemories, Recollect, STANDING_BYTES, SearchQuery},
    perimeter::Labels,
};

use crate::{
    Keeper,
    reach::{fact_shelves, is_private, memory_rings, workspace_ring},
    search::Bar,
    store::{Block, Corpus},
};

/// A prompt has three blocks, and their headings.
pub(crate) const BLOCK_BYTES: usize = (STANDING_BYTES - 512) / 3;

/// How many matches are looked through for facts that a prompt may have.
const CANDIDATES: usize = 25;

/// What a text takes as an item of a list.
pub(crate) fn size(text: &str) -> usize {
    text.len() + "\n- ".len()
}

/// Takes the oldest out of a block until the rest fit, and returns them.
pub(crate) fn overflow(block: &mut Vec<Memory>) -> Vec<Memory> {
    let mut room = BLOCK_BYTES;
    let fitting =
        block.iter().rev().map_while(|memory| room.checked_sub(size(&memory.text)).map(|left| room = left)).count();
    block.drain(..block.len() - fitting).collect()
}

pub(crate) async fn recollect(keeper: Arc<Keeper>, request: Request<Recollect>) -> Result<Vec<Memory>, Problem> {
    let (context, Recollect { agent, query }) = (&request.context, request.body);
    let (store, rings, mut given) = (keeper.store.of(&context.org), memory_rings(context), Vec::new());
    if !store.has_memories(&rings).await? {
        return Ok(given);
    }
    let own = is_private(context).then(|| context.ring());
    for (ring, kind, agent) in [
        (own.clone(), MemoryKind::Profile, String::new()),
        (own, MemoryKind::Note, agent),
        (workspace_ring(context), MemoryKind::Pool, String::new()),
    ] {
        let Some(ring) = ring else { continue };
        let mut block = store.block(&Block { ring, kind, agent }).await?;
        // The consolidator may not have come to it yet.
        overflow(&mut block);
        given.extend(block);
    }
    let (limit, query) = (query.limit.unwrap_or(CANDIDATES), SearchQuery { limit: Some(CANDIDATES), ..query });
    let hits = keeper.search(context, Corpus::Memories, Some(&fact_shelves(&rings)), &query, Bar::UNASKED).await?;
    let mut facts = keeper.memories_of(context, &hits).await?;
    // A chance match must not raise the session's label, which could cost it its model.
    let guard = keeper.guards.of(&context.org).await?;
    let rank = |labels: &Labels| guard.ladder().rank(guard.ladder().highest(labels));
    facts.retain(|fact| fact.status == MemoryStatus::Active && rank(&fact.labels) <= rank(&query.labels));
    facts.truncate(limit);
    keeper.note_use(context, &facts).await?;
    Ok([given, facts].concat())
}

pub(crate) async fn read(keeper: Arc<Keeper>, request: Request<ReadMemories>) -> Result<Vec<Memory>, Problem> {
    let (context, ids) = (&request.context, &request.body.ids);
    let mut memories = keeper.store.of(&context.org).memories(&memory_rings(context), ids).await?;
    memories.retain(|memory| memory.status.is_in_use());
    Ok(memories)
}
