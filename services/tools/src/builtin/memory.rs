//! The tools that the `memory` service carries out: `memory`, `recall`, `session_search` and `knowledge_search`.

use anyhow::{Context as _, ensure};
use bus::Bus;
use schemars::JsonSchema;
use schemas::{
    call::{Tier, ToolOutput},
    knowledge::{Passage, SearchKnowledge},
    memory::{
        Found, MAX_MEMORY_BYTES, MemoryKind, Recalled, Remember, SearchMemories, SearchQuery, SearchTurns, TurnExcerpt,
    },
    perimeter::Labels,
};
use serde::Deserialize;

use super::ask;
use crate::{
    membrane::AdmittedCall,
    output::add_note,
    tool::{Plan, Tool},
};

const RESULTS: usize = 8;

pub(super) struct Memory(pub(super) Bus);
pub(super) struct Recall(pub(super) Bus);
pub(super) struct SessionSearch(pub(super) Bus);
pub(super) struct KnowledgeSearch(pub(super) Bus);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    kind: Kind,
    text: Option<String>,
    /// Words of a memory to replace or, with no text, to forget
    replaces: Option<String>,
}

// Without `MemoryKind`'s descriptions, which every prompt would carry.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Profile,
    Note,
    Pool,
    Fact,
}

impl From<Kind> for MemoryKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Profile => Self::Profile,
            Kind::Note => Self::Note,
            Kind::Pool => Self::Pool,
            Kind::Fact => Self::Fact,
        }
    }
}

impl Tool for Memory {
    type Arguments = Entry;

    const NAME: &str = "memory";
    const DESCRIPTION: &str =
        "Remember across sessions. You always see the user's profile, your notes and the workspace's pool.";
    const TIER: Tier = Tier::Write;
    const IDEMPOTENT: bool = true;

    async fn preview(&self, Entry { kind, text, replaces }: Entry) -> anyhow::Result<Plan> {
        let kind = MemoryKind::from(kind);
        ensure!(
            text.as_ref().is_none_or(|text| text.len() <= MAX_MEMORY_BYTES),
            "`text` takes at most {MAX_MEMORY_BYTES} bytes"
        );
        Ok(Plan::from(match (text, replaces) {
            (Some(text), None) => format!("Remember ({kind}): {text}"),
            (Some(text), Some(old)) => format!("Remember ({kind}), in place of “{old}”: {text}"),
            (None, old) => format!("Forget ({kind}): {}", old.context("give `text`, `replaces` or both")?),
        }))
    }

    async fn run(&self, call: &AdmittedCall, Entry { kind, text, replaces }: Entry) -> anyhow::Result<ToolOutput> {
        let request = Remember {
            call_id: call.id().clone(),
            session_id: call.session_id().clone(),
            task_id: call.task_id().clone(),
            agent: call.agents().last().cloned().unwrap_or_default(),
            kind: kind.into(),
            text,
            replaces,
            tainted: call.perimeter().is_tainted,
            labels: call.perimeter().labels(),
        };
        ask(&self.0, call, &request).await.map(ToolOutput::report)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Query {
    query: String,
}

impl Query {
    fn of(self, call: &AdmittedCall) -> SearchQuery {
        SearchQuery { text: self.query, limit: Some(RESULTS), labels: call.perimeter().labels() }
    }

    fn plan(&self, what: &str) -> anyhow::Result<Plan> {
        ensure!(!self.query.trim().is_empty(), "`query` is empty");
        Ok(format!("Search {what} for {}", self.query).into())
    }
}

/// The results' texts. The session gets their labels.
fn listed<T>(call: &AdmittedCall, found: &Found<T>, show: impl Fn(&T) -> (String, &Labels)) -> String {
    let shown =
        found.items.iter().map(|scored| show(&scored.item)).inspect(|(_, labels)| call.perimeter().note_read(labels));
    let mut text = Vec::from_iter(shown.map(|(text, _)| text)).join("\n\n");
    if found.items.is_empty() {
        add_note(&mut text, "Nothing was found.");
    }
    if let Some(notice) = &found.notice {
        add_note(&mut text, notice);
    }
    text
}

impl Tool for Recall {
    type Arguments = Query;

    const NAME: &str = "recall";
    const DESCRIPTION: &str = "Search remembered facts.";
    const TIER: Tier = Tier::Read;
    const IDEMPOTENT: bool = true;

    async fn preview(&self, query: Query) -> anyhow::Result<Plan> {
        query.plan("memory")
    }

    async fn run(&self, call: &AdmittedCall, query: Query) -> anyhow::Result<ToolOutput> {
        let Recalled { found, edges } = ask(&self.0, call, &SearchMemories { query: query.of(call) }).await?;
        let facts =
            listed(call, &found, |fact| (format!("{:.10}: {}", fact.created_at.to_string(), fact.text), &fact.labels));
        edges.iter().for_each(|edge| call.perimeter().note_read(&edge.labels));
        let related: String = edges.iter().map(|edge| format!("\n- {edge}")).collect();
        // No agent is given a memory from untrusted content until a person has vouched for it.
        Ok(ToolOutput::report(if related.is_empty() { facts } else { format!("{facts}\n\nRelated:{related}") }))
    }
}

impl Tool for SessionSearch {
    type Arguments = Query;

    const NAME: &str = "session_search";
    const DESCRIPTION: &str = "Search past conversations by their words.";
    const TIER: Tier = Tier::Read;
    const IDEMPOTENT: bool = true;

    async fn preview(&self, query: Query) -> anyhow::Result<Plan> {
        query.plan("conversations")
    }

    async fn run(&self, call: &AdmittedCall, query: Query) -> anyhow::Result<ToolOutput> {
        let found = ask(&self.0, call, &SearchTurns { query: query.of(call) }).await?;
        let text = listed(call, &found, |TurnExcerpt { session_id, prompt, answer, labels, ended_at, .. }| {
            (format!("{ended_at}, {session_id}\nUser: {prompt}\nAssistant: {answer}"), labels)
        });
        Ok(ToolOutput { tainted: !found.items.is_empty(), ..ToolOutput::report(text) })
    }
}

impl Tool for KnowledgeSearch {
    type Arguments = Query;

    const NAME: &str = "knowledge_search";
    const DESCRIPTION: &str = "Search the organisation's documents. Cite a passage by its [title].";
    const TIER: Tier = Tier::Read;
    const IDEMPOTENT: bool = true;

    async fn preview(&self, query: Query) -> anyhow::Result<Plan> {
        query.plan("knowledge")
    }

    async fn run(&self, call: &AdmittedCall, query: Query) -> anyhow::Result<ToolOutput> {
        let request = SearchKnowledge { query: query.of(call), collections: call.perimeter().collections.clone() };
        let found = ask(&self.0, call, &request).await?;
        let text = listed(call, &found, |passage: &Passage| {
            let under = passage.extract.headings.join(" > ");
            (
                format!("{}\n{}", format!("[{}] {under}", passage.citation().title).trim_end(), passage.extract.text),
                &passage.labels,
            )
        });
        let citations: Vec<_> = found.items.iter().map(|scored| scored.item.citation()).collect();
        Ok(ToolOutput { tainted: !citations.is_empty(), citations, ..ToolOutput::report(text) })
    }
}
