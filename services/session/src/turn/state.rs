//! A session's state: the fold over its log.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use schemas::{
    CallId, MessageId, OrgId, SessionId, TaskId, Timestamp,
    call::{LogPosition, ToolCall, ToolOutput},
    event::{Entry, Event, OfferedTool, SessionState, Submission, Writer},
    message::{Message, Origin, Part, Role},
    models::Routing,
    perimeter::Exposure,
    session::SessionSummary,
    task::{Encoding, Task, TaskStatus, Usage},
};
use serde::{Deserialize, Serialize};

use super::{
    Action, Limits, output, prompt,
    replay::{self, Made},
    running::Turn,
    weight::Calibration,
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Session {
    pub(super) summary: SessionSummary,
    pub(super) org: OrgId,
    /// What the model is shown. A reply's results join it together, once the last has come.
    pub(super) history: Vec<Arc<Message>>,
    /// What was cut from the history when summarising failed.
    pub(super) unsummarised: Vec<Arc<Message>>,
    pub(super) calibration: Calibration,
    pub(super) queue: VecDeque<Arc<Submission>>,
    pub(super) turn: Option<Turn>,
    pub(super) ended: HashMap<TaskId, Arc<Ended>>,
    /// The calls that each replay must not make again, by the id that it has or will have.
    pub(super) inheritance: HashMap<TaskId, Arc<[Made]>>,
    /// Whose unacknowledged input stands for the work in hand. `None` exactly when there is no such work.
    pub(super) driver: Option<Writer>,
    /// When the driver last wrote. Other writers' entries say nothing of whether it lives.
    pub(super) driven_at: Timestamp,
    pub(super) claims: Vec<Writer>,
    /// The inputs that have driven since the session last had nothing to do.
    pub(super) driven_by: BTreeSet<String>,
    /// The tasks that changed under each input.
    pub(super) touched: HashMap<String, BTreeSet<TaskId>>,
    pub(super) replies: u64,
    pub(super) exposure: Exposure,
    /// The `model:NAME` calls that people have allowed.
    pub(super) model_leave: Vec<String>,
    pub(super) version: i64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ended {
    pub task: Task,
    /// None if it was stopped before the log had accepted it.
    pub submission: Option<Arc<Submission>>,
    pub encoding: Encoding,
    /// Calls that were open when it was stopped. Their leave must be withdrawn.
    pub abandoned: Vec<Arc<ToolCall>>,
}

/// The task that an event is about.
pub fn task_of(event: &Event) -> Option<&TaskId> {
    match event {
        Event::TaskAccepted(Submission { task_id, .. })
        | Event::TaskStarted { task_id, .. }
        | Event::ModelReplied { task_id, .. }
        | Event::AnswerRefused { task_id, .. }
        | Event::ModelDeferred { task_id, .. }
        | Event::ModelResumed { task_id }
        | Event::LeaveSought { task_id, .. }
        | Event::CallHeld { task_id, .. }
        | Event::CallEdited { task_id, .. }
        | Event::CallInDoubt { task_id, .. }
        | Event::QuestionAsked { task_id, .. }
        | Event::CallWoken { task_id, .. }
        | Event::CallFinished { task_id, .. }
        | Event::ChildrenQueued { task_id, .. }
        | Event::CompactionStarted { task_id, .. }
        | Event::Compacted { task_id, .. } => Some(task_id),
        Event::Recalled(recollection) => Some(&recollection.task_id),
        Event::Delegated(delegated) => Some(&delegated.task_id),
        Event::ChildChanged(changed) => Some(&changed.task_id),
        Event::Moved(moved) => Some(&moved.task_id),
        Event::TaskEnded { task } => Some(&task.id),
        Event::Forked(_) | Event::Erased { .. } | Event::StateChanged { .. } => None,
    }
}

/// The tasks that these entries are about.
pub(crate) fn tasks_in(log: &[Entry]) -> BTreeSet<TaskId> {
    log.iter().flat_map(|entry| &entry.events).filter_map(task_of).cloned().collect()
}

impl Session {
    pub fn new(id: SessionId, org: OrgId) -> Self {
        let never = Timestamp::default();
        Self {
            summary: SessionSummary::new(id, String::new(), never),
            org,
            history: Vec::new(),
            unsummarised: Vec::new(),
            calibration: Calibration::default(),
            queue: VecDeque::new(),
            turn: None,
            ended: HashMap::new(),
            inheritance: HashMap::new(),
            driver: None,
            driven_at: never,
            claims: Vec::new(),
            driven_by: BTreeSet::new(),
            touched: HashMap::new(),
            replies: 0,
            exposure: Exposure::default(),
            model_leave: Vec::new(),
            version: 0,
        }
    }

    pub(crate) fn of_log(id: SessionId, org: OrgId, log: &[Entry]) -> Self {
        let mut session = Self::new(id, org);
        log.iter().for_each(|entry| session.apply(entry));
        session
    }

    pub fn apply(&mut self, entry: &Entry) {
        if self.version == 0 {
            self.summary.created_at = entry.at;
        }
        let is_by_driver = self.driver.as_ref() == Some(&entry.writer);
        if let Some(turn) = &mut self.turn {
            turn.just_closed.clear();
            // The time before a claim was spent parked or with no live driver, and is not the task's.
            if is_by_driver && !entry.claims {
                turn.worked += entry.at.since(self.driven_at);
            }
            if entry.claims && !is_by_driver && self.driver.is_some() {
                turn.change_hands();
            }
        }
        if is_by_driver || entry.claims {
            self.driven_at = entry.at;
        }
        self.summary.updated_at = entry.at;
        self.version = entry.at.millis().max(self.version + 1);
        entry.events.iter().for_each(|event| self.apply_event(event));
        let touched = self.touched.entry(entry.writer.input.clone()).or_default();
        touched.extend(entry.events.iter().filter_map(task_of).cloned());
        if entry.claims {
            self.claims.push(entry.writer.clone());
            self.driven_by.insert(entry.writer.input.clone());
            self.driver = Some(entry.writer.clone());
        }
        if self.actions().is_empty() {
            self.driver = None;
            self.driven_by.clear();
        }
    }

    pub(super) fn apply_event(&mut self, event: &Event) {
        match event {
            Event::TaskAccepted(submission) => {
                if self.summary.title.is_empty() {
                    self.summary.title = prompt::title(&submission.prompt);
                    self.summary.home = submission.home();
                }
                if let Some(parent) = &submission.parent {
                    self.summary.parent_task = Some(parent.task.task_id.clone());
                }
                self.queue.push_back(Arc::new(submission.clone()));
            }
            Event::TaskStarted { task_id, tools } => self.start(task_id, tools),
            Event::ModelReplied { message_id, message, usage, routing, estimated_input_tokens, .. } => {
                self.calibration.learn(*estimated_input_tokens, *usage);
                self.take_reply(message_id, message, *usage, routing.as_ref());
            }
            Event::Recalled(recollection) => self.take_recollection(recollection),
            Event::AnswerRefused { reason, .. } => {
                self.turn.iter_mut().for_each(|turn| turn.was_refused = true);
                self.history.push(Arc::new(output::request_for_repair(reason)));
            }
            Event::Compacted { summary, usage, failure, .. } => self.take_summary(summary, *usage, failure.is_some()),
            Event::LeaveSought { call_id, tool, .. } => self.open_request_for_leave(call_id, tool),
            Event::CallFinished { call_id, tool, output, .. } => self.close_call(call_id, tool, output),
            Event::Erased { home, replies } => self.take_erasure(home, *replies),
            Event::Forked(forked) => self.take_fork(forked),
            Event::Moved(moved) => self.take_move(moved),
            Event::TaskEnded { task } => {
                // A cancel can overtake a session's first task.
                self.summary.home.visibility = self.summary.home.visibility.take().or_else(|| task.visibility.clone());
                self.end(task);
            }
            Event::StateChanged { state } => self.summary.state = *state,
            other => self.turn.iter_mut().for_each(|turn| turn.apply(other)),
        }
    }

    fn dequeue(&mut self, task_id: &TaskId) -> Option<Arc<Submission>> {
        self.queue.remove(self.queue.iter().position(|queued| queued.task_id == *task_id)?)
    }

    fn start(&mut self, task_id: &TaskId, tools: &[OfferedTool]) {
        let Some(submission) = self.dequeue(task_id) else { return };
        self.expose(submission.exposure());
        if self.resume(&submission, tools) {
            return;
        }
        self.history.push(Arc::new(prompt::briefing(&submission)));
        self.turn = Some(Turn::new(submission, tools, self.history.len() - 1));
    }

    fn take_reply(&mut self, message_id: &MessageId, message: &Message, usage: Usage, routing: Option<&Routing>) {
        let Some(turn) = &mut self.turn else { return };
        if let Some(choice) = routing.and_then(|routing| routing.choice.as_ref()) {
            turn.tier = Some(choice.tier.clone());
        }
        self.replies += 1;
        turn.usage += usage;
        turn.round += 1;
        turn.compactions = 0;
        for part in &message.parts {
            let Part::ToolCall { id, tool, arguments } = part else { continue };
            let position = LogPosition { reply: self.replies, message_id: message_id.clone() };
            turn.open_call(turn.call(id, position, tool, arguments.clone(), &self.exposure), false);
        }
        if !message.parts.is_empty() {
            self.history.push(Arc::new(message.clone()));
        }
    }

    fn close_call(&mut self, call_id: &CallId, tool: &str, output: &ToolOutput) {
        if self.seeks_leave(call_id) {
            return self.settle_leave(tool, output);
        }
        self.expose(Exposure::of_result(tool, output));
        let results = self.turn.as_mut().and_then(|turn| turn.close_call(call_id, output));
        self.history.extend(results.map(Arc::new));
    }

    fn end(&mut self, task: &Task) {
        let mut ended =
            Ended { task: task.clone(), submission: None, encoding: Encoding::default(), abandoned: Vec::new() };
        let mut made = self.inheritance.remove(&task.id).unwrap_or_default().to_vec();
        if let Some(turn) = self.turn.take_if(|turn| turn.submission.task_id == task.id) {
            // A retry that came to nothing leaves the earlier answer standing.
            if turn.made.is_empty() && self.history.last().is_some_and(|last| last.role != Role::Assistant) {
                self.history.extend(turn.displaced);
            }
            made.extend(turn.made);
            ended.encoding = turn.submission.encoding;
            ended.submission = Some(turn.submission);
            if matches!(self.summary.state, SessionState::ToolWait | SessionState::ApprovalWait) {
                ended.abandoned = turn.just_closed;
            }
            self.close_history(task.status);
        } else if let Some(queued) = self.dequeue(&task.id) {
            ended.encoding = queued.encoding;
            ended.submission = Some(queued);
        }
        if replay::is_set_aside(task) {
            self.inheritance.insert(replay::successor_of(&task.id), made.into());
        }
        self.ended.insert(task.id.clone(), Arc::new(ended));
    }

    /// Without a last word from the assistant, a model would take up the unanswered prompt with the next one.
    fn close_history(&mut self, status: TaskStatus) {
        if self.history.last().is_some_and(|last| last.role != Role::Assistant) {
            let text = match status {
                TaskStatus::Cancelled => "(This task was cancelled before I answered.)",
                TaskStatus::Failed => "(This task failed before I answered.)",
                _ => "(I gave no answer.)",
            };
            let parts = vec![Part::Text { text: text.into(), origin: Origin::Summary, tainted: false }];
            self.history.push(Arc::new(Message { role: Role::Assistant, parts }));
        }
    }

    /// What the driver should be doing now. Empty when the session is idle or parked.
    pub fn actions(&self) -> Vec<Action> {
        match &self.turn {
            Some(turn) => turn.actions(),
            None => Vec::from_iter(self.queue.front().map(|next| Action::Prepare { task_id: next.task_id.clone() })),
        }
    }

    /// When the running task will have used its working time.
    pub fn deadline(&self, limits: &Limits) -> Option<Timestamp> {
        let turn = self.turn.as_ref().filter(|_| self.driver.is_some())?;
        Some(self.driven_at + turn.time_left(limits))
    }
}
