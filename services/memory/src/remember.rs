//! The `memory` tool's calls. Each is safe to repeat, and its reply is what the model reads.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Context, Problem,
    memory::{Memory, MemoryKind, MemorySource, MemoryStatus, MemoryWriter, Remember},
    text::{fold, one_line},
};

use crate::{
    Keeper,
    memories::{checked_text, draft, keep},
    reach::{is_private, workspace_ring},
    store::{Block, Change},
};

pub(crate) async fn remember(keeper: Arc<Keeper>, request: Request<Remember>) -> Result<String, Problem> {
    let (context, Remember { call_id, session_id, task_id, agent, kind, text, replaces, tainted, labels }) =
        (&request.context, request.body);
    let block = block_for(context, kind, agent)?;
    let (store, guard) = (keeper.store.of(&context.org), keeper.guards.of(&context.org).await?);
    if text.is_some() && !keeper.is_learning(context).await? {
        return Err(Problem::forbidden("learning is off for the person you act for, so nothing was kept"));
    }
    let mut change = store.change().await?;
    if let Some(reply) = change.reply_to(&call_id).await? {
        return Ok(reply);
    }
    let earlier = match replaces {
        Some(words) => Some(named(&mut change, &block, &words).await?),
        None => None,
    };
    let Some(text) = text else {
        let earlier = earlier.ok_or_else(|| Problem::invalid("give `text`, `replaces` or both"))?;
        // Untrusted content may be behind the call, so a person can undo it.
        let said = if tainted || guard.legal_hold().is_some() {
            change.save_memory(&Memory { status: MemoryStatus::Archived, ..earlier }).await?;
            "It is archived, and out of use. The person can erase it for good."
        } else {
            change.forget(vec![earlier.id]).await?;
            "It is forgotten."
        };
        change.save_reply(&call_id, said).await?;
        return change.commit().await.map(|()| said.into());
    };
    let source = MemorySource {
        by: MemoryWriter::Agent,
        author: context.actor.clone(),
        session_id: Some(session_id),
        task_id: Some(task_id),
    };
    let replaces = Vec::from_iter(earlier.map(|earlier| earlier.id));
    let memory =
        keep(&mut change, Memory { replaces, ..draft(block, checked_text(&text)?, source, tainted, labels) }).await?;
    change.save_reply(&call_id, report(&memory)).await?;
    change.commit().await?;
    keeper.embed_now(&context.org, &memory).await;
    Ok(report(&memory).into())
}

fn report(memory: &Memory) -> &'static str {
    match memory.status {
        MemoryStatus::Proposed => {
            "This session has read untrusted content, so it is only proposed. Tell the person that they can accept it."
        }
        _ => "It is remembered.",
    }
}

fn block_for(context: &Context, kind: MemoryKind, agent: String) -> Result<Block, Problem> {
    let ring = match (kind, workspace_ring(context)) {
        (MemoryKind::Pool, ring) => ring.ok_or_else(|| {
            Problem::invalid("this session is in no workspace, or is shared beyond it, so it has no pool")
        })?,
        _ if is_private(context) => context.ring(),
        (MemoryKind::Fact, Some(ring)) if ring == context.ring() => ring,
        _ => return Err(Problem::forbidden("this session is shared, so it cannot reach a person's own memory")),
    };
    Ok(Block { ring, kind, agent: if kind == MemoryKind::Note { agent } else { String::new() } })
}

/// The one memory that is these words, or else that holds them.
async fn named(change: &mut Change<'_>, block: &Block, words: &str) -> Result<Memory, Problem> {
    let (words, mut memories) = (fold(&one_line(words)), change.block(block).await?);
    memories.retain(|memory| !words.is_empty() && fold(&memory.text).contains(&words));
    if memories.iter().any(|memory| fold(&memory.text) == words) {
        memories.retain(|memory| fold(&memory.text) == words);
    }
    match <[Memory; 1]>::try_from(memories) {
        Ok([memory]) => Ok(memory),
        Err(all) => Err(Problem::invalid(format!(
            "{} memories of the kind `{}` hold the words in `replaces`; quote exactly one",
            all.len(),
            block.kind
        ))),
    }
}
