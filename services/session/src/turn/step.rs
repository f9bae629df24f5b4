//! From inputs to the next entry.

use std::time::Duration;

use schemas::{
    CallId, Code, Problem, TaskId, Timestamp,
    call::ToolOutput,
    event::{Entry, Event, OfferedTool, Submission, Writer},
    perimeter::Exposure,
    permissions::Edit,
    session::WakeReason,
    task::{Task, TaskStatus},
};

use super::{
    Action, Input, Limits, Outcome, Session, prompt, repeats,
    running::{Stage, Turn},
    transition::{self, IllegalTransition, Trigger},
};

const MAX_DEFERRALS: u32 = 10;

pub(super) type Stepped = Result<(), IllegalTransition>;

impl Session {
    /// The entry that these inputs call for, if any. An input that the log has taken already calls for none, and
    /// so does a result that reaches a worker which no longer drives the session.
    pub fn plan(
        &self,
        inputs: &[Input],
        writer: &Writer,
        now: Timestamp,
        limits: &Limits,
    ) -> Result<Option<Entry>, IllegalTransition> {
        if self.moved_to().is_some() {
            return Ok(None);
        }
        let (is_new, drives) = (!self.touched.contains_key(&writer.input), self.driver.as_ref() == Some(writer));
        let mut step = Step { session: self.clone(), events: Vec::new(), now, limits };
        for input in inputs {
            match input {
                Input::Task { submission, tools } if is_new => step.accept(submission, tools.as_deref())?,
                Input::Wake(reason) if is_new => step.wake(reason)?,
                Input::Done(action, outcome) if drives => step.conclude(action, outcome)?,
                Input::GiveUp { submission, reason } => step.give_up(submission, reason)?,
                Input::Deadline if drives => step.check_time()?,
                _ => {}
            }
        }
        let claims = self.driver.is_none() && !step.session.actions().is_empty();
        let entry = Entry { org: self.org.clone(), at: now, writer: writer.clone(), claims, events: step.events };
        Ok((!entry.events.is_empty()).then_some(entry))
    }
}

/// An entry in the making, and a copy of the session as it would leave it.
pub(super) struct Step<'a> {
    pub(super) session: Session,
    events: Vec<Event>,
    pub(super) now: Timestamp,
    pub(super) limits: &'a Limits,
}

impl Step<'_> {
    pub(super) fn emit(&mut self, event: Event) {
        self.session.apply_event(&event);
        self.events.push(event);
    }

    pub(super) fn transition(&mut self, trigger: Trigger) -> Stepped {
        let state = transition::next(self.session.summary.state, trigger)?;
        if state != self.session.summary.state {
            self.emit(Event::StateChanged { state });
        }
        Ok(())
    }

    pub(super) fn turn(&self) -> Option<&Turn> {
        self.session.turn.as_ref()
    }

    fn accept(&mut self, submission: &Submission, tools: Option<&[OfferedTool]>) -> Stepped {
        if self.session.task(&submission.task_id).is_some() {
            return Ok(());
        }
        let is_free = self.session.current().is_none();
        self.emit(Event::TaskAccepted(submission.clone()));
        tools.filter(|_| is_free).map_or(Ok(()), |tools| self.start(&submission.task_id, tools))
    }

    fn give_up(&mut self, submission: &Submission, reason: &Problem) -> Stepped {
        // The prompt may be what fails, and its letter has the whole of it.
        self.accept(&Submission { prompt: prompt::title(&submission.prompt), ..submission.clone() }, None)?;
        self.session.task(&submission.task_id).map_or(Ok(()), |task| self.stop(task, Some(reason.clone())))
    }

    fn start(&mut self, task_id: &TaskId, tools: &[OfferedTool]) -> Stepped {
        self.emit(Event::TaskStarted { task_id: task_id.clone(), tools: self.tools_for(task_id, tools) });
        self.transition(Trigger::TaskStarted)
    }

    fn wake(&mut self, reason: &WakeReason) -> Stepped {
        match reason {
            WakeReason::Call { call_id } => {
                // A call that has started its subagents has spent its leave.
                let call = self.session.open_call(call_id).filter(|_| self.session.delegating(call_id).is_none());
                let Some(call) = call else { return Ok(()) };
                self.emit(Event::CallWoken { task_id: call.task_id.clone(), call_id: call_id.clone() });
                self.transition(Trigger::CallWoken)
            }
            WakeReason::Model { until } => {
                if let Some(turn) = self.turn().filter(|turn| turn.deferred_until == Some(*until)) {
                    self.emit(Event::ModelResumed { task_id: turn.submission.task_id.clone() });
                }
                Ok(())
            }
            // The cancel may overtake its task, which then finds that it has ended.
            WakeReason::Cancel { task_id, created_at, parent, visibility } => {
                let unseen = || Task {
                    parent: parent.clone(),
                    visibility: visibility.clone(),
                    ..Task::queued(task_id.clone(), self.session.id().clone(), *created_at)
                };
                let task = self.session.task(task_id).unwrap_or_else(unseen);
                self.stop(task, None)
            }
            WakeReason::Child(news) => self.hear(news),
            WakeReason::Resume | WakeReason::Replay { .. } => Ok(()),
        }
    }

    fn conclude(&mut self, action: &Action, outcome: &Outcome) -> Stepped {
        let Some(current) = self.session.current().filter(|_| self.session.actions().contains(action)) else {
            return Ok(());
        };
        let task_id = current.task_id.clone();
        match (action, outcome) {
            (Action::Prepare { .. }, Outcome::Prepared(tools)) => self.start(&task_id, tools),
            (Action::Think { .. }, Outcome::Recalled(recollection)) => {
                self.emit(Event::Recalled(recollection.clone()));
                Ok(())
            }
            (Action::Think { .. }, Outcome::Replied(reply)) => self.take_reply(task_id, reply, None),
            (Action::Think { .. }, Outcome::Weighed { reply, weight }) => {
                self.take_reply(task_id, reply, Some(*weight))
            }
            (Action::Think { .. }, &Outcome::Crowded { replaces, forks }) => {
                self.start_compaction(task_id, replaces, forks)
            }
            (Action::Think { .. }, Outcome::Failed(problem)) if problem.code == Code::ContextOverflow => {
                self.compact(task_id, problem)
            }
            (Action::Think { .. }, Outcome::Failed(problem)) if problem.code == Code::ModelRateLimited => {
                self.defer(task_id, problem)
            }
            (Action::Think { .. }, Outcome::Failed(problem)) if problem.code == Code::NeedsLeave => {
                self.seek_leave(task_id, problem)
            }
            (&Action::Summarise { replaces, .. }, outcome) => self.take_summary(task_id, replaces, outcome),
            (Action::Call { call_id, .. }, Outcome::Held { approval_id, expires_at }) => {
                let (call_id, approval_id) = (call_id.clone(), approval_id.clone());
                self.emit(Event::CallHeld { task_id, call_id, approval_id, expires_at: *expires_at });
                self.review_calls()
            }
            (Action::Call { call_id, .. }, Outcome::Edited(edit)) => {
                let Edit { replacement, arguments, edited_by } = edit.clone();
                self.emit(Event::CallEdited { task_id, call_id: call_id.clone(), replacement, arguments, edited_by });
                Ok(())
            }
            (Action::Call { call_id, .. }, Outcome::InDoubt) => {
                self.emit(Event::CallInDoubt { task_id, call_id: call_id.clone() });
                self.review_calls()
            }
            (Action::Call { call_id, .. }, Outcome::Parked { question_id, expires_at }) => {
                let (call_id, question_id) = (call_id.clone(), question_id.clone());
                self.emit(Event::QuestionAsked { task_id, call_id, question_id, expires_at: *expires_at });
                self.review_calls()
            }
            (Action::Call { call_id, .. }, Outcome::Finished(output)) if self.session.seeks_leave(call_id) => {
                self.take_leave(call_id, output)
            }
            (Action::Call { call_id, .. }, Outcome::Finished(output)) => self.take_result(call_id, output),
            (Action::Dispatch { call_id }, Outcome::Dispatched) => {
                self.emit(Event::ChildrenQueued { task_id, call_id: call_id.clone() });
                self.review_calls()
            }
            (_, Outcome::Failed(problem)) => self.fail(problem.clone()),
            _ => self.fail(Problem::internal(format!("{action:?} had an outcome of another kind"))),
        }
    }

    pub(super) fn close_call(&mut self, call_id: &CallId, output: ToolOutput) {
        if let Some(call) = self.session.open_call(call_id) {
            let (task_id, tool) = (call.task_id.clone(), call.tool.clone());
            self.emit(Event::CallFinished { task_id, call_id: call_id.clone(), tool, output });
        }
    }

    pub(super) fn review_calls(&mut self) -> Stepped {
        if self.turn().is_some_and(|turn| turn.calls.is_empty()) {
            self.transition(Trigger::CallsAnswered)?;
            match self.turn().and_then(|turn| repeats::diagnose(&turn.made, self.limits.repeats)) {
                Some(problem) => self.fail(problem),
                None => self.check_spending(),
            }
        } else if self.session.actions().is_empty() && self.turn().is_some_and(|turn| turn.needs().next().is_some()) {
            self.transition(Trigger::CallsParked)
        } else {
            self.transition(Trigger::CallWoken)
        }
    }

    pub(super) fn can_defer(&self, refusal: &Problem) -> bool {
        refusal.retry_after.is_some() && self.turn().is_some_and(|turn| turn.deferrals < MAX_DEFERRALS)
    }

    pub(super) fn defer(&mut self, task_id: TaskId, refusal: &Problem) -> Stepped {
        match refusal.retry_after.filter(|_| self.can_defer(refusal)) {
            Some(seconds) => {
                self.emit(Event::ModelDeferred { task_id, until: self.now + Duration::from_secs(seconds) });
                Ok(())
            }
            None => self.fail(refusal.clone()),
        }
    }

    /// Called before each further model call, so an answer that has been paid for is never thrown away.
    pub(super) fn check_spending(&mut self) -> Stepped {
        let Some((spent, allowed)) = self.turn().map(|turn| (turn.spent(), turn.allowance(self.limits))) else {
            return Ok(());
        };
        if spent.model_calls >= allowed.model_calls {
            self.halt(Code::ModelCallLimit, allowed.model_calls.into(), "model calls", "model_calls_per_task")
        } else if spent.tokens >= allowed.tokens {
            self.halt(Code::TokenLimit, allowed.tokens, "tokens", "tokens_per_task")
        } else {
            Ok(())
        }
    }

    fn check_time(&mut self) -> Stepped {
        if self.session.deadline(self.limits).is_none_or(|deadline| self.now < deadline) {
            return Ok(());
        }
        let allowed = self.turn().map_or(self.limits.work, |turn| turn.allowance(self.limits).work());
        self.halt(Code::TimeLimit, allowed.as_secs(), "s of work", "work_seconds_per_task")
    }

    fn halt(&mut self, code: Code, amount: u64, unit: &str, key: &str) -> Stepped {
        let is_subagent = self.turn().is_some_and(|turn| turn.submission.parent.is_some());
        let bound = if is_subagent { "share" } else { "limit" };
        let has_agent = self.turn().is_some_and(|turn| turn.submission.charter.is_some());
        let unless = if has_agent { ", unless the agent's own `limits` are lower" } else { "" };
        let detail = format!("the task stopped at its {bound} of {amount} {unit}; `limits.{key}` raises it{unless}");
        self.fail(Problem::new(code, detail))
    }

    pub(super) fn fail(&mut self, problem: Problem) -> Stepped {
        let task = self.session.current().and_then(|current| self.session.task(&current.task_id));
        task.map_or(Ok(()), |task| self.stop(task, Some(problem)))
    }

    /// Fails or cancels a task. Each open call gets its one result first, so that the history stays valid.
    pub(super) fn stop(&mut self, task: Task, error: Option<Problem>) -> Stepped {
        if task.status.has_ended() {
            return Ok(());
        }
        let (status, trigger) = match error {
            Some(_) => (TaskStatus::Failed, Trigger::Failed),
            None => (TaskStatus::Cancelled, Trigger::Cancelled),
        };
        let turn = self.turn().filter(|turn| turn.submission.task_id == task.id);
        let was_running = turn.is_some();
        let open: Vec<_> = turn.into_iter().flat_map(Turn::unfinished).cloned().collect();
        for open in open {
            let fate = match open.stage {
                _ if open.has_surely_not_run() => "did not run",
                Stage::Asking(_) => "was waiting for an answer",
                Stage::Delegating(_) => "had started subagents, which were stopped too",
                _ => "may or may not have taken effect",
            };
            self.close_call(&open.call.id, ToolOutput::error(format!("The task was stopped. This call {fate}.")));
        }
        self.end(Task { status, error, ..task });
        if was_running { self.transition(trigger) } else { Ok(()) }
    }

    pub(super) fn end(&mut self, task: Task) {
        let turn = self.turn().filter(|turn| turn.submission.task_id == task.id);
        let spent = turn.filter(|_| task.spent.is_some()).map(|turn| self.spent(turn));
        let (waiting_on, questions, subagent_needs) = Default::default();
        let Exposure { labels, suspicions, .. } = match turn {
            Some(_) => self.session.exposure.clone(),
            None => Exposure { labels: task.labels.clone(), suspicions: task.suspicions.clone(), untrusted: false },
        };
        let task =
            Task { waiting_on, questions, subagent_needs, spent, labels, suspicions, ended_at: Some(self.now), ..task };
        self.emit(Event::TaskEnded { task });
    }
}
