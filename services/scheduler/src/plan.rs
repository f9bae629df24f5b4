//! A stored schedule and its runs, and how each changes the other. Nothing here reads the clock or a store.

use schemas::{
    CallId, Context, Digest, OrgId, Problem, RunId, SessionId, TaskId, Timestamp,
    errand::Enclosure,
    perimeter::Labels,
    policy::Setting,
    schedules::{Overlap, Run, RunCause, RunStatus, Schedule, ScheduleStatus},
    task::DEFAULT_AGENT,
    text,
};
use serde::{Deserialize, Serialize};

use crate::timing;

const MAX_WAITING: u32 = 10_000;
const FAILURES_THAT_PAUSE: u32 = 5;
const MAX_PAYLOAD_BYTES: usize = 48 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) org: OrgId,
    pub(crate) schedule: Schedule,
    /// Of the fields that it was made from.
    pub(crate) request: Digest,
    /// Runs go one at a time.
    pub(crate) current: Option<RunId>,
    pub(crate) waiting: u32,
    pub(crate) last_good_at: Option<Timestamp>,
    #[serde(default)]
    pub(crate) last_good_look_at: Option<Timestamp>,
    /// The last good run that had something to say.
    pub(crate) last_report: Option<RunId>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Firing {
    pub(crate) run: Run,
    /// Kept while the run may need it.
    pub(crate) payload: Option<Enclosure>,
    /// The task that a retry goes on from.
    pub(crate) sequel_to: Option<(SessionId, TaskId)>,
    /// Its task has had an answer from a model.
    pub(crate) may_have_acted: bool,
    /// Which policies it is under.
    pub(crate) setting: Setting,
    /// The waiting calls that its creator has been told of.
    pub(crate) told: Vec<CallId>,
    pub(crate) look_at: Option<Timestamp>,
}

pub(crate) fn payload(heading: &str, whole: &str) -> Enclosure {
    let cut = if whole.len() > MAX_PAYLOAD_BYTES { format!(", cut from {} bytes", whole.len()) } else { String::new() };
    Enclosure { heading: format!("{heading}{cut}"), text: text::prefix(whole, MAX_PAYLOAD_BYTES).into() }
}

impl Plan {
    pub(crate) fn new(org: OrgId, schedule: Schedule, request: Digest) -> Self {
        Self {
            org,
            schedule,
            request,
            current: None,
            waiting: 0,
            last_good_at: None,
            last_good_look_at: None,
            last_report: None,
        }
    }

    /// Without rights, which change.
    pub(crate) fn creator(&self) -> Context {
        Context {
            workspace: self.schedule.workspace.clone(),
            ..Context::new(self.org.clone(), self.schedule.creator.clone())
        }
    }

    pub(crate) fn setting(&self) -> Setting {
        let agent = self.schedule.agent.clone().unwrap_or_else(|| DEFAULT_AGENT.into());
        Setting { workspace: self.schedule.workspace.clone(), agents: vec![agent] }
    }

    pub(crate) fn is_active(&self) -> bool {
        self.schedule.status == ScheduleStatus::Active
    }

    pub(crate) fn is_full(&self) -> bool {
        self.waiting >= MAX_WAITING
    }

    pub(crate) fn activate(&mut self, now: Timestamp) -> Result<(), Problem> {
        let schedule = &mut self.schedule;
        schedule.next_run_at = timing::first(&schedule.timing, now)?;
        (schedule.status, schedule.trouble, schedule.failures_in_a_row) = (ScheduleStatus::Active, None, 0);
        Ok(())
    }

    pub(crate) fn stop(&mut self, status: ScheduleStatus, trouble: Option<String>) {
        (self.schedule.status, self.schedule.trouble, self.schedule.next_run_at) = (status, trouble, None);
    }

    /// The firing that is due, with the schedule moved on to its next.
    pub(crate) fn strike(&mut self, now: Timestamp) -> Firing {
        let due = self.schedule.next_run_at.unwrap_or(now);
        match timing::following(&self.schedule.timing, due, now) {
            Ok(Some(next)) => self.schedule.next_run_at = Some(next),
            Ok(None) => self.stop(ScheduleStatus::Done, None),
            Err(problem) => self.stop(ScheduleStatus::Paused, Some(problem.detail)),
        }
        let mut firing = self.fire(RunId::generate(), RunCause::Clock, None, now);
        firing.run.due_at = due;
        firing
    }

    /// A run that has no place in the schedule's order yet.
    pub(crate) fn draft(&self, id: RunId, cause: RunCause, now: Timestamp) -> Firing {
        let run = Run {
            id,
            schedule_id: self.schedule.id.clone(),
            cause,
            status: RunStatus::Waiting,
            task_id: TaskId::generate(),
            session_id: None,
            retry_of: None,
            output: None,
            reason: None,
            labels: Labels::new(),
            deliveries: Vec::new(),
            due_at: now,
            fired_at: now,
            ended_at: None,
        };
        Firing {
            run,
            payload: None,
            sequel_to: None,
            may_have_acted: false,
            setting: self.setting(),
            told: Vec::new(),
            look_at: None,
        }
    }

    /// A one-shot, and what a person asks for, is never skipped for overlap.
    pub(crate) fn fire(&mut self, id: RunId, cause: RunCause, payload: Option<Enclosure>, now: Timestamp) -> Firing {
        let mut firing = Firing { payload, ..self.draft(id, cause, now) };
        if self.current.is_none() {
            self.begin(&mut firing, now);
        } else if self.schedule.overlap == Overlap::Skip
            && cause != RunCause::Person
            && self.schedule.timing.at.is_none()
        {
            firing.end(RunStatus::Skipped, Some("the run before it had not ended".into()), now);
        } else if self.is_full() {
            firing.end(RunStatus::Skipped, Some(format!("{MAX_WAITING} runs were waiting already")), now);
        } else {
            self.waiting += 1;
        }
        firing
    }

    pub(crate) fn begin(&mut self, firing: &mut Firing, now: Timestamp) {
        self.current = Some(firing.run.id.clone());
        if firing.sequel_to.is_none() {
            firing.setting = self.setting();
        }
        (firing.run.status, firing.look_at) = (RunStatus::Starting, Some(now));
    }

    /// Counts a run that has ended, and returns whether it has paused the schedule.
    pub(crate) fn count(&mut self, run: &Run) -> bool {
        self.current.take_if(|current| *current == run.id);
        match run.status {
            RunStatus::Failed => self.schedule.failures_in_a_row += 1,
            RunStatus::Completed | RunStatus::Quiet => {
                (self.schedule.failures_in_a_row, self.last_good_at) = (0, run.ended_at);
                self.last_report = run.output.as_ref().map(|_| run.id.clone()).or(self.last_report.take());
            }
            _ => {}
        }
        let pauses = run.status == RunStatus::Failed
            && self.is_active()
            && self.schedule.failures_in_a_row >= FAILURES_THAT_PAUSE;
        if pauses {
            self.stop(ScheduleStatus::Paused, Some(format!("{FAILURES_THAT_PAUSE} runs in a row have failed")));
        }
        pauses
    }
}

impl Firing {
    pub(crate) fn end(&mut self, status: RunStatus, reason: Option<String>, now: Timestamp) {
        (self.run.status, self.run.reason, self.run.ended_at, self.look_at) = (status, reason, Some(now), None);
        self.payload.take_if(|_| !matches!(status, RunStatus::Failed | RunStatus::Cancelled));
    }
}
