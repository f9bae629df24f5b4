//! What a fork or a retry starts from. Each is a function of a whole log, so any worker finds the same.

use std::{collections::BTreeSet, sync::Arc};

use schemas::{
    Code, Problem, SessionId, TaskId, Timestamp,
    call::ToolOutput,
    event::{Entry, Event, SessionState, Submission},
    fork::{ForkOrigin, Forked, Progress, PromptPlace, Sequel},
    message::{Message, Origin, Part, Role},
    perimeter::Exposure,
    transcript::Scribe,
};

use super::{Session, fork::made_call, running::Turn};

const STILL_OPEN: &str = "The conversation was forked while this call was open. It may or may not have taken effect.";
const UNANSWERED: &str = "(The conversation was forked before I answered.)";

/// A point in a conversation.
#[derive(Debug, Default)]
pub struct Cut {
    /// Every call has its result, and the assistant has the last word.
    pub messages: Vec<Message>,
    pub unsummarised: Vec<Message>,
    /// The tasks that had not started by then.
    pub later: Vec<TaskId>,
    pub exposure: Exposure,
}

/// What a retry needs to know of its task.
#[derive(Debug)]
pub struct Redo {
    pub first: Arc<Submission>,
    pub sequel: Sequel,
    /// Where to fork, if the conversation has gone on since.
    pub cut: Option<Cut>,
}

fn events(log: &[Entry]) -> impl DoubleEndedIterator<Item = &Event> + Clone {
    log.iter().flat_map(|entry| &entry.events)
}

fn copies(messages: &[Arc<Message>]) -> Vec<Message> {
    messages.iter().map(|message| Message::clone(message)).collect()
}

fn started(event: &Event) -> Option<&TaskId> {
    if let Event::TaskStarted { task_id, .. } = event { Some(task_id) } else { None }
}

/// Each of these starts from a new session, and folds its log into it.
impl Session {
    /// The conversation as the model had it after message `at` of the transcript, or after the last.
    pub fn cut(mut self, log: &[Entry], at: Option<usize>) -> Result<Cut, Problem> {
        let (mut scribe, mut taken) = (Scribe::default(), 0);
        for event in events(log) {
            if at.is_some_and(|at| scribe.count() >= at) && !scribe.awaits_results() {
                break;
            }
            scribe.take(event);
            self.apply_event(event);
            taken += 1;
            if let (Event::Forked(_), Some(at)) = (event, at) {
                let results = self.history.get(at).filter(|next| next.role == Role::Tool);
                self.history.truncate(at.saturating_add(usize::from(results.is_some())));
                self.unsummarised.retain(|_| at > 0);
            }
        }
        scribe.finish();
        if let Some(at) = at.filter(|&at| at > scribe.count()) {
            return Err(Problem::invalid(format!("`at` is {at}, but the session has {} messages", scribe.count())));
        }
        Ok(self.into_cut(log, taken))
    }

    fn into_cut(mut self, log: &[Entry], taken: usize) -> Cut {
        let open: Vec<_> = self.turn.iter().flat_map(Turn::unfinished).map(|open| open.call.clone()).collect();
        for call in open {
            let (task_id, call_id, tool) = (call.task_id.clone(), call.id.clone(), call.tool.clone());
            self.apply_event(&Event::CallFinished { task_id, call_id, tool, output: ToolOutput::error(STILL_OPEN) });
        }
        let mut messages = copies(&self.history);
        if messages.last().is_some_and(|last| last.role != Role::Assistant) {
            let parts = vec![Part::Text { text: UNANSWERED.into(), origin: Origin::Summary, tainted: false }];
            messages.push(Message { role: Role::Assistant, parts });
        }
        let earlier: BTreeSet<_> = events(log).take(taken).filter_map(started).collect();
        let later = events(log).filter_map(|event| match event {
            Event::TaskAccepted(task) if !earlier.contains(&task.task_id) => Some(task.task_id.clone()),
            _ => None,
        });
        Cut { messages, unsummarised: copies(&self.unsummarised), later: later.collect(), exposure: self.exposure }
    }

    /// How to answer `task` again, or else the task that started last.
    pub fn redo(mut self, log: &[Entry], task: Option<&TaskId>) -> Result<Redo, Problem> {
        let nothing = || Problem::invalid("the session has no answer of its own to retry; send a prompt");
        let task = task.or_else(|| events(log).rev().find_map(started)).ok_or_else(nothing)?;
        let mut found = None;
        for (taken, event) in (1..).zip(events(log)) {
            let ends_it = matches!(event, Event::TaskEnded { task: ended } if ended.id == *task);
            let turn = self.turn.as_ref().filter(|turn| ends_it && turn.submission.task_id == *task);
            let ending = turn.map(|turn| {
                let mut settled = self.settled_for(&turn.submission);
                settled.extend(turn.made.iter().map(made_call));
                (turn.submission.clone(), turn.prompt_at, settled)
            });
            self.apply_event(event);
            found = found.or_else(|| Some((ending?, self.clone().into_cut(log, taken))));
        }
        let Some(((first, at, settled), cut)) = found else { return Err(self.why_not(task, log)) };
        let is_latest = self.current().is_none() && events(log).rev().find_map(started) == Some(task);
        let place = Some(PromptPlace { at, of: cut.messages.len() });
        let sequel = Sequel { retry_of: Some(task.clone()), place, settled, progress: None };
        Ok(Redo { first, sequel, cut: (!is_latest).then_some(cut) })
    }

    fn why_not(&self, task: &TaskId, log: &[Entry]) -> Problem {
        let has_started = events(log).filter_map(started).any(|started| started == task);
        match self.task(task).map(|task| task.status.has_ended()) {
            Some(true) => Problem::invalid(format!("task {task} never started, so send its prompt again")),
            None if !has_started => Problem::not_found("task", format_args!("{task} in this session")),
            _ => Problem::new(Code::Busy, format!("task {task} has not ended; wait for it, or cancel it")),
        }
    }

    /// The first entry of the session that this one moved to. It claims that session for the message which drove this
    /// one, so the work is never without a message that stands for it.
    pub fn seed(mut self, log: &[Entry], now: Timestamp) -> Option<Entry> {
        let move_in = |entry: &Entry| entry.events.iter().position(|event| matches!(event, Event::Moved(_)));
        let (at, before) = log.iter().enumerate().find_map(|(at, entry)| Some((at, move_in(entry)?)))?;
        log[..at].iter().for_each(|entry| self.apply(entry));
        let (last, Event::Moved(moved)) = (&log[at], &log[at].events[before]) else { return None };
        let writer = self.driver().unwrap_or(&last.writer).clone();
        self.apply(&Entry { events: last.events[..before].to_vec(), ..last.clone() });

        let turn = self.turn.as_ref()?;
        let mut running = self.readdress(&turn.submission, &moved.to);
        let sequel = running.sequel.get_or_insert_default();
        sequel.place = Some(PromptPlace { at: turn.prompt_at, of: self.history.len() });
        let worked_millis = turn.worked.as_millis().try_into().unwrap_or(u64::MAX);
        sequel.progress = Some(Progress { task_id: moved.task_id.clone(), usage: turn.usage, worked_millis });
        let origin = ForkOrigin { session_id: self.id().clone(), automatic: true, at: None };
        let mut events = vec![
            Event::Forked(Forked {
                origin,
                title: self.summary.title.clone(),
                messages: copies(&self.history),
                unsummarised: copies(&self.unsummarised),
                home: self.summary.home.clone(),
                exposure: self.exposure.clone(),
            }),
            Event::TaskAccepted(running),
            Event::TaskStarted { task_id: moved.task_id.clone(), tools: [&turn.tools[..], &turn.withheld].concat() },
            Event::StateChanged { state: SessionState::Thinking },
        ];
        events.extend(self.queue.iter().map(|queued| Event::TaskAccepted(self.readdress(queued, &moved.to))));
        // A task's row takes only a later version than it has, and a version follows the clock.
        let at = now.max(Timestamp::from_millis(self.version + 1));
        Some(Entry { org: self.org.clone(), at, writer, claims: true, events })
    }
}

impl Session {
    /// A task that was sent to this session, as its successor takes it.
    pub fn readdress(&self, submission: &Submission, to: &SessionId) -> Submission {
        let request = Some(submission.request_digest());
        let mut moved = Submission { session_id: to.clone(), request, ..submission.clone() };
        let settled = self.settled_for(submission);
        if !settled.is_empty() {
            moved.sequel.get_or_insert_default().settled = settled;
        }
        moved
    }
}
