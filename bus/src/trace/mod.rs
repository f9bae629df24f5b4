//! Which trace and task the work in hand belongs to. A request carries that to its server, and log lines name it.
//!
//! A task outlives any process, so no process can keep its span open. The span's identity is derived from the task
//! instead, and whoever has the task in hand works beneath it.

mod parent;
mod span;

use std::sync::OnceLock;

use async_nats::HeaderMap;
pub use parent::Parent;
use schemas::{Context, Digest, TaskId};
pub use span::{Record, Span};
use tokio::task::futures::TaskLocalFuture;

const TASK_HEADER: &str = "Chancery-Task";

static RECORDER: OnceLock<Box<dyn Recorder>> = OnceLock::new();

tokio::task_local! {
    static SCOPE: Scope;
}

/// Where spans go. No method may block.
pub trait Recorder: Send + Sync {
    /// Asked where a trace enters Chancery. The answer must follow from the arguments alone.
    fn samples(&self, trace: u128, caller: Option<Parent>) -> bool;
    fn captures_content(&self) -> bool;
    fn record(&self, span: Record);
}

/// Until a process calls this, it records nothing, and only passes traces on.
pub fn record_with(recorder: impl Recorder + 'static) {
    RECORDER.get_or_init(|| Box::new(recorder));
}

#[derive(Debug, Clone, Default)]
pub struct Scope {
    pub parent: Option<Parent>,
    pub task: Option<TaskId>,
}

impl Scope {
    pub fn current() -> Self {
        SCOPE.try_with(Self::clone).unwrap_or_default()
    }

    /// Beneath a task's span. It is the same in every process, and after any restart.
    pub fn of_task(requester: &Context, task: &TaskId) -> Self {
        let (trace, span) = derive_ids(&format!("{} {task}", requester.org));
        Self { parent: Some(enter(trace, span, caller_of(requester))), task: Some(task.clone()) }
    }

    /// Makes this the current scope whenever `work` is polled. A spawned task does not inherit it.
    pub fn around<F: Future>(self, work: F) -> TaskLocalFuture<Self, F> {
        SCOPE.scope(self, work)
    }

    /// Work that has left its scope, such as a row of the outbox, still has the trace that its context names.
    pub(crate) fn of_request(headers: &HeaderMap, context: &Context) -> Self {
        let parent = headers.get(Parent::HEADER).and_then(|parent| Parent::parse(parent.as_str()));
        let task = headers.get(TASK_HEADER).and_then(|task| task.as_str().parse().ok());
        Self { parent: parent.or_else(|| caller_of(context)), task }
    }

    pub(crate) fn pass_on(headers: &mut HeaderMap) {
        let _ = SCOPE.try_with(|scope| {
            scope.parent.inspect(|parent| headers.insert(Parent::HEADER, parent.to_string()));
            scope.task.as_ref().inspect(|task| headers.insert(TASK_HEADER, task.as_str()));
        });
    }
}

fn caller_of(context: &Context) -> Option<Parent> {
    Parent::parse(context.traceparent.as_deref()?)
}

/// The place of a first span, in the caller's trace or else in `own_trace`.
fn enter(own_trace: u128, span: u64, caller: Option<Parent>) -> Parent {
    let trace = caller.map_or(own_trace, |caller| caller.trace);
    let is_sampled = match RECORDER.get() {
        Some(recorder) => recorder.samples(trace, caller),
        None => caller.is_some_and(Parent::is_sampled),
    };
    Parent { trace, span, flags: if is_sampled { parent::SAMPLED } else { 0 } }
}

/// A trace id and a span id, neither of them zero.
fn derive_ids(seed: &str) -> (u128, u64) {
    let digest = Digest::of(seed);
    let number = |bytes: &[u8]| bytes.iter().fold(0, |number, &byte| number << 8 | u128::from(byte)).max(1);
    (number(&digest.as_bytes()[..16]), number(&digest.as_bytes()[16..24]) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(org: &str, task: &str, traceparent: Option<&str>) -> Parent {
        let context = Context { traceparent: traceparent.map(Into::into), ..Context::system(org.parse().unwrap()) };
        Scope::of_task(&context, &task.parse().unwrap()).parent.unwrap()
    }

    #[test]
    fn a_task_has_one_trace_which_no_other_organisation_shares() {
        assert_eq!(place("a", "job", None), place("a", "job", Some("nonsense")));
        assert_ne!(place("a", "job", None).trace, place("b", "job", None).trace);
        assert_ne!(place("a", "job", None).trace, place("a", "other", None).trace);
    }

    #[test]
    fn tasks_of_one_caller_share_its_trace_and_no_span() {
        let caller = Some("00-000000000000000000000000000000a7-00000000000000a7-01");
        let [first, second] = ["first", "second"].map(|task| place("a", task, caller));
        assert_eq!((first.trace, second.trace), (0xa7, 0xa7));
        assert!(first.span != second.span && first.is_sampled());
    }
}
