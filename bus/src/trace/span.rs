//! A span. One that is not recorded allocates nothing, and work beneath it stays under its parent.

use std::{
    fmt::{Display, Write},
    time::{Duration, SystemTime},
};

use schemas::{
    Context, TaskId, Timestamp,
    catalogue::spans::{self, Operation, key},
};
use serde_json::Value;

use super::{Parent, RECORDER, Scope, caller_of, derive_ids, enter};

/// It ends when it is dropped.
pub struct Span {
    scope: Scope,
    record: Option<Box<Record>>,
}

/// A span as it is handed to the [`super::Recorder`]. Nothing in it is masked yet.
pub struct Record {
    pub operation: &'static Operation,
    pub name: String,
    pub place: Parent,
    pub parent_span: Option<u64>,
    pub started_at: SystemTime,
    /// Now, if not set.
    pub ended_at: Option<SystemTime>,
    pub attributes: Vec<(&'static str, Value)>,
    pub content: Vec<(&'static str, Value)>,
    pub has_failed: bool,
}

impl Span {
    /// A span beneath the current one. Work that belongs to no trace starts none.
    pub fn start(operation: &'static Operation) -> Self {
        Self::beneath(Scope::current(), operation)
    }

    pub fn beneath(scope: Scope, operation: &'static Operation) -> Self {
        match scope.parent.filter(|parent| parent.is_sampled() && RECORDER.get().is_some()) {
            Some(parent) => {
                let place = Parent { span: rand::random_range(1..=u64::MAX), ..parent };
                Self::at(Scope { parent: Some(place), ..scope }, Some(parent), operation)
            }
            None => Self { scope, record: None },
        }
    }

    /// The first span of a request from outside.
    pub fn entering(caller: Option<Parent>, operation: &'static Operation) -> Self {
        if RECORDER.get().is_none() {
            return Self { scope: Scope { parent: caller, task: None }, record: None };
        }
        let place = enter(rand::random_range(1..=u128::MAX), rand::random_range(1..=u64::MAX), caller);
        Self::at(Scope { parent: Some(place), task: None }, caller, operation)
    }

    /// The span that [`Scope::of_task`] is beneath.
    pub fn of_task(requester: &Context, task: &TaskId) -> Self {
        Self::at(Scope::of_task(requester, task), caller_of(requester), &spans::INVOKE_AGENT)
    }

    fn at(scope: Scope, parent: Option<Parent>, operation: &'static Operation) -> Self {
        let place = scope.parent.filter(|place| place.is_sampled() && RECORDER.get().is_some());
        let record = place.map(|place| Record {
            operation,
            name: operation.name.into(),
            place,
            parent_span: parent.map(|parent| parent.span),
            started_at: SystemTime::now(),
            ended_at: None,
            attributes: Vec::from_iter(scope.task.as_ref().map(|task| (key::TASK, task.as_str().into()))),
            content: Vec::new(),
            has_failed: false,
        });
        Self { scope, record: record.map(Box::new) }
    }

    /// For the work beneath it.
    pub fn scope(&self) -> Scope {
        self.scope.clone()
    }

    /// Replaces the operation's name.
    pub fn name(&mut self, name: impl Display) -> &mut Self {
        self.edit(|record| record.name = name.to_string())
    }

    /// Adds to the operation's name what it acts on.
    pub fn about(&mut self, subject: impl Display) -> &mut Self {
        self.edit(|record| write!(record.name, " {subject}").expect("a string takes any text"))
    }

    pub fn text(&mut self, key: &'static str, value: impl Display) -> &mut Self {
        self.edit(|record| record.attributes.push((key, value.to_string().into())))
    }

    /// A number, a flag or a list of words.
    pub fn value(&mut self, key: &'static str, value: impl Into<Value>) -> &mut Self {
        self.edit(|record| record.attributes.push((key, value.into())))
    }

    /// What a person, a model or a tool wrote. It is left out unless the operator has asked for it.
    pub fn content(&mut self, key: &'static str, content: impl FnOnce() -> Value) -> &mut Self {
        let is_wanted = RECORDER.get().is_some_and(|recorder| recorder.captures_content());
        self.edit(|record| record.content.extend(is_wanted.then(|| (key, content()))))
    }

    /// Takes a code and no message, since a message can quote content.
    pub fn fail(&mut self, code: impl Display) -> &mut Self {
        self.text(key::ERROR, code).edit(|record| record.has_failed = true)
    }

    /// For a span that is read from a log.
    pub fn lasting(&mut self, from: Timestamp, until: Timestamp) -> &mut Self {
        let time = |at: Timestamp| SystemTime::UNIX_EPOCH + Duration::from_millis(at.millis().max(0).unsigned_abs());
        self.edit(|record| (record.started_at, record.ended_at) = (time(from), Some(time(until.max(from)))))
    }

    /// Gives it the id that it would have in any other process that read the same log.
    pub fn identified_by(&mut self, seed: impl Display) -> &mut Self {
        self.edit(|record| record.place.span = derive_ids(&format!("{:?} {seed}", record.parent_span)).1)
    }

    fn edit(&mut self, change: impl FnOnce(&mut Record)) -> &mut Self {
        if let Some(record) = &mut self.record {
            change(record);
        }
        self
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        if let (Some(record), Some(recorder)) = (self.record.take(), RECORDER.get()) {
            recorder.record(*record);
        }
    }
}
