//! What agents remember about people and workspaces, and the requests to `memory` that reach it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ActorId, Audience, CallId, GroupId, MemoryId, PageRequest, SessionId, TaskId, Timestamp, graph::Edge,
    perimeter::Labels,
};

pub const MAX_MEMORY_BYTES: usize = 2000;
/// Of all the always-on memories in one prompt.
pub const STANDING_BYTES: usize = 8 << 10;
/// How much of a turn's prompt, and of its answer, can be searched and learned from.
pub const TURN_BYTES: usize = 32 << 10;
pub const MEMORY_MISSING: &str = "Memory was not answering, so this task ran without it.";

named! {
    /// All but a `fact` are in every prompt.
    pub enum MemoryKind {
        /// About a person, for every agent.
        Profile,
        /// One agent's own, about its work for a person.
        Note,
        /// Shared by a workspace.
        Pool,
        /// Recalled when it bears on a task.
        Fact,
    }
}

named! {
    pub enum MemoryStatus {
        Active,
        /// Drawn from untrusted content. No agent sees it until a person accepts it.
        Proposed,
        /// Unused for 30 days. A search still finds it.
        Stale,
        /// Kept for its owner alone to read or restore.
        Archived,
        /// An earlier version of another.
        Superseded,
    }
}

impl MemoryStatus {
    /// Whether an agent can be given it.
    pub fn is_in_use(self) -> bool {
        matches!(self, Self::Active | Self::Stale)
    }
}

named! {
    pub enum MemoryWriter {
        Person,
        /// An agent, with the `memory` tool.
        Agent,
        Observer,
        Consolidator,
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MemorySource {
    pub by: MemoryWriter,
    /// On whose behalf it was written.
    pub author: ActorId,
    pub session_id: Option<SessionId>,
    pub task_id: Option<TaskId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Memory {
    pub id: MemoryId,
    pub kind: MemoryKind,
    /// One line.
    pub text: String,
    pub status: MemoryStatus,
    /// A person's private ring, or a workspace's.
    pub visibility: Audience,
    /// Set on a note.
    pub agent: Option<String>,
    pub source: MemorySource,
    /// It was drawn from untrusted content.
    pub tainted: bool,
    /// Who has vouched for it since.
    pub accepted_by: Option<ActorId>,
    /// A session that is given it has them too.
    pub labels: Labels,
    /// Its earlier versions or, for a proposal, what it would supersede.
    pub replaces: Vec<MemoryId>,
    pub created_at: Timestamp,
    /// When it was last written or recalled, to the day.
    pub used_at: Timestamp,
}

/// A text that is there already adds nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMemory {
    /// At most 2,000 bytes.
    pub text: String,
    /// By default, `fact`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<MemoryKind>,
    /// Whose note it is. By default, the default agent's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// Shares a fact with a workspace, or names the pool's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<GroupId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

/// The caller's own and their workspaces', newest first. No role sees anyone else's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListMemories {
    pub kind: Option<MemoryKind>,
    pub status: Option<MemoryStatus>,
    pub page: PageRequest,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetMemory {
    pub id: MemoryId,
}

/// What is left out stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MemoryChange {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// `active` accepts a proposal, or restores what was set aside. `archived` sets it aside.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<MemoryStatus>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ChangeMemory {
    pub id: MemoryId,
    pub change: MemoryChange,
}

/// Erases a memory with its earlier versions and its edges or, with no id, all that is private to the caller.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Forget {
    pub id: Option<MemoryId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Forgotten {
    pub memories: u64,
}

/// The results of a search, best first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Found")]
pub struct Found<T> {
    pub items: Vec<Scored<T>>,
    /// Always null: a search has one page.
    pub next: Option<String>,
    /// Why it may have missed something, such as that it went by words alone.
    pub notice: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Scored")]
pub struct Scored<T> {
    #[serde(flatten)]
    pub item: T,
    /// The sum of its reciprocal ranks.
    pub score: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SearchQuery {
    pub text: String,
    /// By default 10, and at most 50.
    pub limit: Option<usize>,
    /// Of the session that asks. They decide whether the text may go to a provider's embedder.
    pub labels: Labels,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SearchMemories {
    pub query: SearchQuery,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recalled {
    #[serde(flatten)]
    pub found: Found<Memory>,
    /// Within two hops of what the query names, and of the best memories. The nearest come first.
    pub edges: Vec<Edge>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SearchTurns {
    pub query: SearchQuery,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TurnExcerpt {
    pub session_id: SessionId,
    pub task_id: TaskId,
    /// The part of each that best matches.
    pub prompt: String,
    pub answer: String,
    pub labels: Labels,
    pub ended_at: Timestamp,
}

/// A call of the `memory` tool.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Remember {
    pub call_id: CallId,
    pub session_id: SessionId,
    pub task_id: TaskId,
    pub agent: String,
    pub kind: MemoryKind,
    pub text: Option<String>,
    /// Words of the one memory that the text replaces or, with no text, that is forgotten.
    pub replaces: Option<String>,
    pub tainted: bool,
    pub labels: Labels,
}

/// What a task's prompt is to hold.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Recollect {
    pub agent: String,
    pub query: SearchQuery,
}

/// Those of the memories that are still in use, in the same order.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ReadMemories {
    pub ids: Vec<MemoryId>,
}

/// What a task was given to remember. The log holds no text of it, so forgetting need not reach the log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Recollection {
    pub task_id: TaskId,
    pub memories: Vec<MemoryId>,
    pub labels: Labels,
    /// `memory` did not answer, and the task goes on without it.
    pub is_missing: bool,
}

/// A task that was answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PastTurn {
    pub session_id: SessionId,
    pub task_id: TaskId,
    pub requester: ActorId,
    pub visibility: Audience,
    pub workspace: Option<GroupId>,
    pub agent: String,
    pub model: Option<String>,
    pub prompt: String,
    pub answer: String,
    pub tainted: bool,
    pub labels: Labels,
    pub ended_at: Timestamp,
}

/// Makes turns searchable. One that is known already is passed over.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RecordTurns {
    pub turns: Vec<PastTurn>,
    /// Whether the observer reads them too.
    pub observe: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum EraseMemories {
    /// Its turns, and what was learned from them.
    Session { id: SessionId },
    /// What is private to them, and what they wrote anywhere.
    Person { id: ActorId },
}

/// How many memories and edges an erasure of this person would take.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct CountMemories {
    pub person: ActorId,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetMemoryState {}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MemoryState {
    /// Whether anything is learned from the caller's tasks.
    pub learning: bool,
    /// Whether the installation has the observer on.
    pub observes: bool,
    /// The model of the vectors, or null while there is none.
    pub embedder: Option<String>,
    /// How many of the organisation's memories and passages still wait for their vectors.
    pub unembedded: u64,
    pub vector_store: String,
    pub graph_store: String,
    /// Why search goes by words alone, if it does.
    pub notice: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetLearning {
    pub learning: bool,
}

/// Fills the vector and graph stores again from the SQL rows, in the background.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Reindex {}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MemoryExport {
    pub memories: Vec<Memory>,
    pub edges: Vec<Edge>,
}
