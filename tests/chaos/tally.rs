//! The count. It believes the files and what the clients were told, and holds the receipts against them.

use std::{collections::HashMap, fmt, time::Duration};

use schemas::{
    TaskId,
    task::{Task, TaskStatus},
};
use serde_json::Value;

use crate::job::{Job, Leave};

const COMPLAINTS_SHOWN: usize = 20;

/// What a job's client was told.
#[derive(Debug, Default, Clone)]
pub(crate) struct Heard {
    /// One for each acknowledgement.
    pub(crate) accepted_as: Vec<TaskId>,
    /// The result, and how long after the first try it came.
    pub(crate) ended: Option<(Task, Duration)>,
}

#[derive(Debug, Default)]
pub(crate) struct Tally {
    sent: usize,
    accepted: usize,
    ended: usize,
    effects: usize,
    /// Accepted tasks that did not complete with their answer and all of their effects.
    lost: usize,
    /// Effects beyond the first of a step, and tasks beyond the first of a key.
    repeated: usize,
    /// Effects that were denied, or that no admission in the receipts accounts for.
    without_leave: usize,
    /// Receipts, by kind.
    receipts: HashMap<String, usize>,
    /// By task.
    admissions: HashMap<String, usize>,
    retried: usize,
    late: usize,
    times: Vec<Duration>,
    complaints: Vec<String>,
}

impl Tally {
    pub(crate) fn new(receipts: &[Value]) -> Self {
        let mut tally = Self::default();
        for receipt in receipts.iter().map(|line| &line["payload"]) {
            let text = |member: &str| receipt[member].as_str().unwrap_or_default().to_owned();
            *tally.receipts.entry(text("kind")).or_default() += 1;
            *tally.admissions.entry(text("task")).or_default() += usize::from(receipt["kind"] == "admission");
            tally.retried += usize::from(receipt["resolution"] == "retry");
            tally.late += usize::from(receipt["late"] == true);
        }
        tally
    }

    /// `listed` is the task as the API lists it after the run, and `effects` has the count of each step's lines.
    pub(crate) fn add(&mut self, job: &Job, heard: &Heard, listed: Option<&Task>, effects: &[usize]) {
        let (id, total) = (heard.accepted_as.first(), effects.iter().sum::<usize>());
        let admissions = id.and_then(|id| self.admissions.get(id.as_str())).copied().unwrap_or_default();
        let without_leave = if job.leave == Leave::Denied { total } else { total.saturating_sub(admissions) };
        let repeated = effects.iter().map(|count| count.saturating_sub(1)).sum::<usize>()
            + heard.accepted_as.iter().filter(|&other| Some(other) != id).count();
        let is_answered = |task: &Task| task.status == TaskStatus::Completed && task.output == Some(job.answer());
        let result = heard.ended.as_ref().map(|(task, _)| task);
        let is_whole = result.is_some_and(is_answered)
            && listed.is_some_and(is_answered)
            && (job.leave == Leave::Denied || !effects.contains(&0));
        self.sent += 1;
        self.accepted += usize::from(id.is_some());
        self.ended += usize::from(result.is_some());
        self.effects += total;
        self.lost += usize::from(id.is_some() && !is_whole);
        self.repeated += repeated;
        self.without_leave += without_leave;
        self.times.extend(heard.ended.as_ref().map(|(_, time)| *time));
        if !is_whole || repeated + without_leave > 0 {
            let [result, listed] = [result, listed].map(|task| task.map(|task| (task.status, &task.error)));
            let (name, ids) = (job.name(), &heard.accepted_as);
            self.complaints.push(format!("{name} {ids:?}: lines {effects:?}, result {result:?}, listed {listed:?}"));
        }
    }

    /// A cluster that accepts nothing loses nothing, so every task must also have been accepted.
    pub(crate) fn passes(&self) -> bool {
        self.lost + self.repeated + self.without_leave == 0 && self.accepted == self.sent
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sent, accepted, ended, effects, lost, repeated, without_leave, retried, late, .. } = self;
        self.complaints.iter().take(COMPLAINTS_SHOWN).try_for_each(|complaint| writeln!(f, "{complaint}"))?;
        let [unknown, resolved] = ["doubt", "resolution"].map(|kind| self.receipts.get(kind).copied().unwrap_or(0));
        let mut times = self.times.clone();
        times.sort();
        let [median, slowest] =
            [times.get(times.len() / 2), times.last()].map(|time| time.copied().unwrap_or_default());
        writeln!(f, "accepted  {accepted} of {sent}")?;
        writeln!(f, "ended     {ended} (median {median:.1?}, slowest {slowest:.1?})")?;
        writeln!(f, "effects   {effects} ({without_leave} without leave)")?;
        writeln!(f, "unknown   {unknown} ({resolved} resolved, {retried} of them by a retry; {late} late outcomes)")?;
        write!(f, "lost      {lost}\nrepeated  {repeated}")
    }
}

#[cfg(test)]
mod tests {
    use schemas::{SessionId, Timestamp};
    use serde_json::json;

    use super::*;

    #[test]
    fn each_way_to_go_wrong_is_counted() {
        let job = Job {
            number: 0,
            steps: 2,
            leave: Leave::ByRule,
            over_nats: true,
            joins_session: false,
            is_sent_twice: true,
        };
        let queued = Task::queued(TaskId::generate(), SessionId::generate(), Timestamp::default());
        let done = Task { status: TaskStatus::Completed, output: Some(job.answer()), ..queued.clone() };
        let failed = Task { status: TaskStatus::Failed, ..queued.clone() };
        let well = Heard { accepted_as: vec![done.id.clone(); 2], ended: Some((done.clone(), Duration::ZERO)) };
        let count = |job: &Job, heard: &Heard, listed: &Task, effects: [usize; 2]| {
            let mut tally = Tally::new(&vec![json!({"payload": {"kind": "admission", "task": done.id}}); 3]);
            tally.add(job, heard, Some(listed), &effects);
            (tally.lost, tally.repeated, tally.without_leave, tally.passes())
        };
        assert_eq!(count(&job, &well, &done, [1, 1]), (0, 0, 0, true));
        assert_eq!(count(&job, &well, &done, [1, 0]), (1, 0, 0, false));
        assert_eq!(count(&job, &well, &done, [2, 1]), (0, 1, 0, false));
        assert_eq!(count(&job, &well, &done, [2, 2]), (0, 2, 1, false));
        assert_eq!(count(&job, &well, &queued, [1, 1]), (1, 0, 0, false));
        assert_eq!(count(&Job { leave: Leave::Denied, ..job }, &well, &done, [0, 0]), (0, 0, 0, true));
        assert_eq!(count(&Job { leave: Leave::Denied, ..job }, &well, &done, [1, 0]), (0, 0, 1, false));
        for ended in [None, Some((failed, Duration::ZERO))] {
            assert_eq!(count(&job, &Heard { ended, ..well.clone() }, &done, [1, 1]), (1, 0, 0, false));
        }
        let forked = Heard { accepted_as: vec![done.id.clone(), TaskId::generate()], ..well.clone() };
        assert_eq!(count(&job, &forked, &done, [1, 1]), (0, 1, 0, false));
        assert_eq!(count(&job, &Heard::default(), &queued, [0, 0]), (0, 0, 0, false));
    }
}
