//! What a person does with their memories, and what every writer of one goes through.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Audience, Code, Context, MemoryId, Page, Problem, Timestamp, agents,
    dlp::DlpStage,
    memory::{
        ChangeMemory, Forget, Forgotten, GetMemory, ListMemories, MAX_MEMORY_BYTES, Memory, MemoryChange, MemoryKind,
        MemorySource, MemoryStatus, MemoryWriter, NewMemory, Recalled, SearchMemories,
    },
    perimeter::Labels,
    policy::Setting,
    task::DEFAULT_AGENT,
    text,
};

use crate::{
    Keeper,
    reach::{fact_shelves, memory_rings, memory_shelf},
    search::{Bar, Hits},
    store::{Block, Body, Change, Corpus},
};

/// A use is noted no more often, so that most searches write nothing.
const USE_NOTED_EVERY: std::time::Duration = std::time::Duration::from_hours(24);

/// On one line, so that it cannot pass for another part of a prompt.
pub(crate) fn checked_text(typed: &str) -> Result<String, Problem> {
    let text = text::escape_controls(&text::one_line(text::prefix(typed.trim(), 100 * MAX_MEMORY_BYTES)));
    match text.len() {
        0 => Err(Problem::invalid("the text is empty")),
        1..=MAX_MEMORY_BYTES => Ok(text),
        _ => Err(Problem::new(
            Code::TooLarge,
            format!("a memory takes at most {MAX_MEMORY_BYTES} bytes; put a longer text in a collection"),
        )),
    }
}

/// One that is drawn from untrusted content is a proposal.
pub(crate) fn draft(block: Block, text: String, source: MemorySource, tainted: bool, labels: Labels) -> Memory {
    let now = Timestamp::now();
    Memory {
        id: MemoryId::generate(),
        kind: block.kind,
        text,
        status: if tainted { MemoryStatus::Proposed } else { MemoryStatus::Active },
        visibility: block.ring,
        agent: (block.kind == MemoryKind::Note).then_some(block.agent),
        source,
        tainted,
        accepted_by: None,
        labels,
        replaces: Vec::new(),
        created_at: now,
        used_at: now,
    }
}

pub(crate) fn by_person(context: &Context) -> MemorySource {
    MemorySource { by: MemoryWriter::Person, author: context.actor.clone(), session_id: None, task_id: None }
}

/// Stores a new memory, and supersedes what it replaces. If its block has the same words already, that one stands for it.
pub(crate) async fn keep(change: &mut Change<'_>, mut memory: Memory) -> Result<Memory, Problem> {
    match change.twin_of(&memory).await? {
        // Untrusted content does not keep a memory alive, or label it.
        Some(twin) if memory.tainted => return Ok(twin),
        Some(twin) => {
            let was_proposed = twin.status == MemoryStatus::Proposed;
            memory.replaces.retain(|id| *id != twin.id);
            memory.replaces.extend(twin.replaces.iter().filter(|_| !was_proposed).cloned());
            memory.labels.extend(twin.labels);
            memory = Memory { id: twin.id, created_at: twin.created_at, ..memory };
            if !was_proposed {
                memory = Memory {
                    text: twin.text,
                    source: twin.source,
                    tainted: twin.tainted,
                    accepted_by: twin.accepted_by,
                    ..memory
                };
            }
        }
        None => change.require_room_in(&memory.visibility).await?,
    }
    put_in_force(change, &memory).await.map(|()| memory)
}

async fn put_in_force(change: &mut Change<'_>, memory: &Memory) -> Result<(), Problem> {
    for id in memory.replaces.iter().filter(|_| memory.status.is_in_use()) {
        if let Some(earlier) = change.memory(id).await?.filter(|earlier| earlier.status.is_in_use()) {
            change.save_memory(&Memory { status: MemoryStatus::Superseded, ..earlier }).await?;
        }
    }
    change.save_memory(memory).await
}

/// A person's own ring, or that of a workspace which they are in.
pub(crate) fn chosen_ring(context: &Context, workspace: Option<&schemas::GroupId>) -> Result<Audience, Problem> {
    workspace.map_or(Ok(context.ring()), |id| Audience::chosen(&format!("workspace:{id}"), context))
}

pub(crate) async fn add(keeper: Arc<Keeper>, request: Request<NewMemory>) -> Result<Memory, Problem> {
    let (context, NewMemory { text, kind, agent, workspace, label }) = (&request.context, request.body);
    let kind = kind.unwrap_or(MemoryKind::Fact);
    let agent = match (kind, agent, &workspace) {
        (MemoryKind::Pool, _, None) => return Err(Problem::invalid("a pool needs a `workspace`")),
        (MemoryKind::Profile | MemoryKind::Note, _, Some(_)) => {
            return Err(Problem::invalid("only a fact or a pool takes a `workspace`"));
        }
        (MemoryKind::Note, agent, _) => {
            agents::handle(agent.as_deref().unwrap_or(DEFAULT_AGENT)).parse::<MemoryId>()?.to_string()
        }
        (_, Some(_), _) => return Err(Problem::invalid("only a note takes an `agent`")),
        (_, None, _) => String::new(),
    };
    let labels = Labels::from_iter(keeper.label(context, label.as_deref()).await?);
    let block = Block { ring: chosen_ring(context, workspace.as_ref())?, kind, agent };
    let memory = draft(block, keeper.screened(context, &text).await?, by_person(context), false, labels);
    let mut change = keeper.store.of(&context.org).change().await?;
    let memory = keep(&mut change, memory).await?;
    change.commit().await?;
    keeper.embed_now(&context.org, &memory).await;
    Ok(memory)
}

pub(crate) async fn list(keeper: Arc<Keeper>, request: Request<ListMemories>) -> Result<Page<Memory>, Problem> {
    keeper.store.of(&request.context.org).list_memories(&memory_rings(&request.context), &request.body).await
}

pub(crate) async fn get(keeper: Arc<Keeper>, request: Request<GetMemory>) -> Result<Memory, Problem> {
    let (context, ids) = (&request.context, [request.body.id]);
    let found = keeper.store.of(&context.org).memories(&memory_rings(context), &ids).await?.pop();
    found.ok_or_else(|| Problem::not_found("memory", &ids[0]))
}

async fn own(change: &mut Change<'_>, context: &Context, id: &MemoryId) -> Result<Memory, Problem> {
    let found = change.memory(id).await?.filter(|memory| memory_rings(context).contains(&memory.visibility));
    found.ok_or_else(|| Problem::not_found("memory", id))
}

pub(crate) async fn change(keeper: Arc<Keeper>, request: Request<ChangeMemory>) -> Result<Memory, Problem> {
    let (context, ChangeMemory { id, change: MemoryChange { text, status } }) = (&request.context, request.body);
    if status.is_some_and(|status| ![MemoryStatus::Active, MemoryStatus::Archived].contains(&status)) {
        return Err(Problem::invalid("`status` must be `active` or `archived`"));
    }
    let text = match text {
        Some(text) => Some(keeper.screened(context, &text).await?),
        None => None,
    };
    let guard = keeper.guards.of(&context.org).await?;
    let mut change = keeper.store.of(&context.org).change().await?;
    let mut memory = own(&mut change, context, &id).await?;
    if let Some(text) = text.filter(|text| *text != memory.text) {
        // An edit overwrites, so a hold stops it as it stops forgetting.
        guard.require_no_hold()?;
        memory.text = text;
    }
    (memory.status, memory.used_at) = (status.unwrap_or(memory.status), Timestamp::now());
    if memory.tainted && memory.accepted_by.is_none() && memory.status.is_in_use() {
        memory.accepted_by = Some(context.actor.clone());
        change.note(context, "memory_accepted", vec![("memory", id.to_string())]).await?;
        put_in_force(&mut change, &memory).await?;
    } else {
        change.save_memory(&memory).await?;
    }
    change.commit().await?;
    keeper.embed_now(&context.org, &memory).await;
    Ok(memory)
}

pub(crate) async fn forget(keeper: Arc<Keeper>, request: Request<Forget>) -> Result<Forgotten, Problem> {
    let (context, store) = (&request.context, keeper.store.of(&request.context.org));
    keeper.guards.of(&context.org).await?.require_no_hold()?;
    let mut memories = 0;
    loop {
        let mut change = store.change().await?;
        let count = match &request.body.id {
            Some(id) => {
                own(&mut change, context, id).await?;
                change.forget(vec![id.clone()]).await?
            }
            None => change.forget_of(&context.actor, false).await?,
        };
        memories += count;
        if count == 0 || request.body.id.is_some() {
            change.note(context, "memories_forgotten", vec![("memories", memories.to_string())]).await?;
            return change.commit().await.map(|()| Forgotten { memories });
        }
        change.commit().await?;
    }
}

pub(crate) async fn search(keeper: Arc<Keeper>, request: Request<SearchMemories>) -> Result<Recalled, Problem> {
    let (context, query) = (&request.context, &request.body.query);
    let (rings, is_task) = (memory_rings(context), context.access.is_none());
    let mut shelves = fact_shelves(&rings);
    shelves.extend(rings.iter().filter(|_| !is_task).map(|ring| memory_shelf(ring, MemoryKind::Profile)));
    let hits = keeper.search(context, Corpus::Memories, Some(&shelves), query, Bar::ASKED).await?;
    let mut memories = keeper.memories_of(context, &hits).await?;
    let edges = keeper.related(context, &query.text, &memories).await?;
    if is_task {
        keeper.note_use(context, &memories).await?;
    }
    let found =
        hits.found(|body| Some(memories.remove(memories.iter().position(|memory| Some(&memory.id) == id_of(&body))?)));
    Ok(Recalled { found, edges })
}

pub(crate) fn id_of(body: &Body) -> Option<&MemoryId> {
    if let Body::Memory { id, .. } = body { Some(id) } else { None }
}

impl Keeper {
    /// Best first.
    pub(crate) async fn memories_of(&self, context: &Context, hits: &Hits) -> Result<Vec<Memory>, Problem> {
        let ids: Vec<_> = hits.best.iter().filter_map(|hit| id_of(&hit.body)).cloned().collect();
        self.store.of(&context.org).memories(&memory_rings(context), &ids).await
    }

    /// A stale memory that an agent is given is active again.
    pub(crate) async fn note_use(&self, context: &Context, memories: &[Memory]) -> Result<(), Problem> {
        let now = Timestamp::now();
        for memory in memories.iter().filter(|memory| now.since(memory.used_at) >= USE_NOTED_EVERY) {
            let mut change = self.store.of(&context.org).change().await?;
            if let Some(memory) = change.memory(&memory.id).await?.filter(|memory| memory.status.is_in_use()) {
                change.save_memory(&Memory { status: MemoryStatus::Active, used_at: now, ..memory }).await?;
            }
            change.commit().await?;
        }
        Ok(())
    }

    /// What a person types here goes into prompts, so it meets the DLP rules of prompts.
    pub(crate) async fn screened(&self, context: &Context, typed: &str) -> Result<String, Problem> {
        let (mut text, guard) = (checked_text(typed)?, self.guards.of(&context.org).await?);
        guard.scanner(&Setting::new(context, []), DlpStage::Prompt).clean(&mut text).require_passable("the text")?;
        Ok(text)
    }

    /// The label that a person means. Empty text means none.
    pub(crate) async fn label(&self, context: &Context, typed: Option<&str>) -> Result<Option<String>, Problem> {
        let Some(typed) = typed.filter(|typed| !typed.trim().is_empty()) else { return Ok(None) };
        self.guards.of(&context.org).await?.label(typed).map(Some)
    }
}
