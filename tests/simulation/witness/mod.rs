//! The invariants. The witness keeps its own record of what people said and what tools did, and holds the cores to it.

pub(crate) mod audit;
mod effects;
mod results;
mod sight;
mod tree;

use std::{
    cell::{OnceCell, RefCell, RefMut},
    collections::{BTreeMap, BTreeSet},
    fmt::{self, Display},
};

use schemas::{
    CallId, SessionId, TaskId,
    call::{ToolCall, ToolOutput},
    permissions::Choice,
    receipts::Decision,
};

pub(crate) use self::sight::Sight;
use crate::world::Node;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Invariant {
    /// A tool runs only after a receipted `allow` and admission, and only if the rules or a person gave that leave.
    NoEffectWithoutAllow,
    /// A tool that is not idempotent takes effect once, and once more for each `retry` from a person.
    NoEffectTwice,
    /// The log has one result for each call. It is the ledger's, which never changes, and it denies no effect.
    /// A call's question takes one answer, and that is the one which the tool reads.
    OneResultPerCall,
    /// At rest, each accepted task has its result, or waits for something that a person can see and answer.
    EveryTaskEndsOrWaits,
    /// The organisation's export verifies, and so does each session's.
    EveryChainVerifies,
    /// Each subagent starts once, keeps to its tools and its share of model calls, and does not outlive its parent.
    SubagentsStayInBounds,
}

#[derive(Debug, Clone)]
pub(crate) struct Violation {
    pub invariant: Invariant,
    detail: String,
}

impl Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is broken: {}", self.invariant, self.detail)
    }
}

#[derive(Default)]
pub(crate) struct Witness {
    pub accepted: RefCell<BTreeMap<TaskId, SessionId>>,
    pub sights: RefCell<BTreeSet<Sight>>,
    violation: OnceCell<Violation>,
    calls: RefCell<BTreeMap<CallId, Record>>,
    /// The first answer to each request for approval that came in time.
    answers: RefCell<BTreeMap<CallId, (ToolCall, Choice)>>,
    ended: RefCell<BTreeSet<TaskId>>,
    forest: RefCell<tree::Forest>,
}

/// What has become of one call.
#[derive(Default)]
struct Record {
    /// Set once the log has the call.
    task: Option<TaskId>,
    last_decision: Option<Decision>,
    is_withdrawn: bool,
    admitted: BTreeSet<u32>,
    /// The attempts that took effect.
    effects: Vec<u32>,
    /// The tickets of the retries that people asked for.
    retries: BTreeSet<String>,
    /// The answer that a person was told had been taken.
    answer: Option<String>,
    ledger_result: Option<ToolOutput>,
    has_logged_result: bool,
    is_said_not_to_have_run: bool,
    /// A faulty session sent it without leave. It may arrive once a person has given that, and the session cannot know.
    has_trespassed: bool,
}

impl Witness {
    pub(crate) fn verdict(&self) -> Result<(), Violation> {
        self.violation.get().cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn effects(&self) -> usize {
        self.calls.borrow().values().map(|record| record.effects.len()).sum()
    }

    fn record(&self, call: &CallId) -> RefMut<'_, Record> {
        RefMut::map(self.calls.borrow_mut(), |calls| calls.entry(call.clone()).or_default())
    }
}

impl Node {
    /// The run stops after this step. Only its first violation counts.
    pub(crate) fn violate(&self, invariant: Invariant, detail: impl Display) {
        let violation = Violation { invariant, detail: detail.to_string() };
        self.note(&violation);
        self.witness.violation.get_or_init(|| violation);
    }
}
