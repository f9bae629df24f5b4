//! The one writer. It takes a batch of jobs through the ledger and the book, in one transaction and a few queries.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use kit::{batch::Commit, outbox::Outgoing};
use schemas::{
    CallId, Context, Digest, InstanceId, OrgId, Problem, SessionId, Timestamp,
    policy::Setting,
    questions::{AnswerQuestion, ParkCall},
    receipts::{Admission, Admit, Decision, RecordDecision, RecordNote, RecordOutcome, RenewLease, ResolveEffect},
    session::{Wake, WakeReason},
};
use serde_json::Value;

use crate::{
    book::{Book, Pen},
    format::{Draft, Fact, Head},
    ledger::{Ledger, Step},
    signer::Signer,
    store::{Store, Writer},
};

pub(crate) enum Job {
    Boot,
    Decide(RecordDecision),
    Admit(Admit),
    AdmitAfterOutage(Admit),
    Renew(RenewLease),
    Outcome(RecordOutcome),
    Resolve(ResolveEffect),
    Park(ParkCall),
    Answer(CallId, AnswerQuestion),
    Sweep(CallId),
    Note(RecordNote),
    Checkpoint,
}

#[derive(Debug)]
pub(crate) enum Answer {
    Done,
    Decision(Decision),
    Admission(Admission),
    Held(bool),
    Checkpoint(Covered),
}

/// The checkpoint that covers all that an organisation had at a time.
#[derive(Debug)]
pub(crate) struct Covered {
    pub serial: u64,
    pub head: Head,
    pub at: Timestamp,
}

impl Answer {
    /// For a caller whose job cannot have this answer.
    pub(crate) fn misplaced(self) -> Problem {
        Problem::internal("a job got the answer to another kind of job")
    }
}

impl Job {
    fn call(&self) -> Option<&CallId> {
        match self {
            Self::Decide(request) => Some(&request.call.id),
            Self::Admit(request) | Self::AdmitAfterOutage(request) => Some(&request.call.id),
            Self::Renew(RenewLease { call_id, .. }) | Self::Outcome(RecordOutcome { call_id, .. }) => Some(call_id),
            Self::Resolve(ResolveEffect { id, .. }) | Self::Sweep(id) => Some(id),
            Self::Park(ParkCall { call_id, .. }) | Self::Answer(call_id, _) => Some(call_id),
            Self::Boot | Self::Note(_) | Self::Checkpoint => None,
        }
    }

    /// The session, where no stored call may name it yet.
    fn session(&self) -> Option<&SessionId> {
        match self {
            Self::Decide(request) => Some(&request.call.session_id),
            Self::Note(note) => note.session_id.as_ref(),
            _ => None,
        }
    }

    fn note_key(&self) -> Option<Digest> {
        let Self::Note(note) = self else { return None };
        Some(Digest::of_json(&(&note.session_id, &note.key)))
    }
}

/// This replica, as its receipts name it.
pub(crate) struct Author {
    pub signer: Signer,
    pub instance: InstanceId,
    pub authority: Option<String>,
}

impl Author {
    pub(crate) fn pen<'a>(&'a self, org: &'a OrgId, now: Timestamp) -> Pen<'a> {
        Pen { signer: &self.signer, instance: &self.instance, authority: self.authority.as_deref(), org, now }
    }
}

pub(crate) struct Clerk {
    pub store: Store,
    pub author: Arc<Author>,
    /// Called after a commit that has put something in the outbox.
    pub flush_outbox: Box<dyn Fn() + Send + Sync>,
}

impl Commit for Clerk {
    type Job = (Context, Job);
    type Output = Result<Answer, Problem>;

    async fn commit(&self, jobs: &[Self::Job]) -> Result<Vec<Self::Output>, Problem> {
        let orgs: BTreeSet<&OrgId> = jobs.iter().map(|(context, _)| &context.org).collect();
        let mut tx = self.store.lock(&orgs).await?;
        let (mut answers, mut has_wakes) = (BTreeMap::new(), false);
        for org in orgs {
            let (places, own): (Vec<_>, Vec<_>) = jobs.iter().enumerate().filter(|(_, job)| job.0.org == *org).unzip();
            let mut writer = Writer { tx: &mut tx, org };
            let mut desk = Desk::load(&mut writer, self.author.pen(org, Timestamp::now()), &own).await?;
            for (place, (context, job)) in places.into_iter().zip(own) {
                answers.insert(place, desk.apply(context, job));
            }
            has_wakes |= !desk.to_wake.is_empty();
            desk.save(&mut writer).await?;
        }
        tx.commit().await?;
        if has_wakes {
            (self.flush_outbox)();
        }
        Ok(answers.into_values().collect())
    }
}

/// What one organisation's jobs work on between the load and the save.
struct Desk<'a> {
    pen: Pen<'a>,
    loaded: Ledger,
    ledger: Ledger,
    book: Book,
    new_notes: HashSet<Digest>,
    new_arguments: BTreeMap<&'a CallId, &'a Value>,
    to_wake: BTreeSet<&'a CallId>,
}

impl<'a> Desk<'a> {
    async fn load(writer: &mut Writer<'_>, pen: Pen<'a>, jobs: &[&(Context, Job)]) -> Result<Self, Problem> {
        let calls = jobs.iter().filter_map(|(_, job)| job.call()).collect();
        let sessions = jobs.iter().filter_map(|(_, job)| job.session()).collect();
        let notes = jobs.iter().filter_map(|(_, job)| job.note_key()).collect();
        let (mut ledger, book) = writer.load(calls, sessions).await?;
        if jobs.iter().any(|(_, job)| matches!(job, Job::Decide(_) | Job::Admit(_) | Job::AdmitAfterOutage(_))) {
            ledger.restraint = writer.restraint().await?;
        }
        let new_notes = writer.claim_notes(notes).await?;
        let (new_arguments, to_wake) = Default::default();
        Ok(Self { pen, loaded: ledger.clone(), ledger, book, new_notes, new_arguments, to_wake })
    }

    fn apply(&mut self, context: &Context, job: &'a Job) -> Result<Answer, Problem> {
        let (ledger, actor, now) = (&mut self.ledger, &context.actor, self.pen.now);
        let step = match job {
            Job::Decide(request) => {
                if !ledger.calls.contains_key(&request.call.id) {
                    self.new_arguments.insert(&request.call.id, &request.call.arguments);
                }
                let step = ledger.decide(request, actor, &rand::random(), now)?;
                if let Some(entry) = ledger.calls.get_mut(&request.call.id).filter(|entry| entry.audience.is_none()) {
                    entry.audience.clone_from(&context.audience);
                }
                if let Some(entry) = ledger.calls.get_mut(&request.call.id).filter(|it| it.setting.agents.is_empty()) {
                    entry.setting = Setting::of_call(context, &request.call);
                }
                answer(step, Answer::Decision)
            }
            Job::Admit(request) => answer(ledger.admit(request, now), Answer::Admission),
            Job::AdmitAfterOutage(request) => answer(ledger.admit_after_outage(request, now), Answer::Admission),
            Job::Outcome(request) => answer(ledger.record_outcome(request)?, |()| Answer::Done),
            Job::Resolve(request) => answer(ledger.resolve(request, actor)?, |()| Answer::Done),
            Job::Park(request) => answer(ledger.park(request, now)?, |()| Answer::Done),
            Job::Answer(call, request) => answer(ledger.answer(call, request, actor, now)?, |()| Answer::Done),
            Job::Sweep(id) => answer(ledger.sweep(id, now), |()| Answer::Done),
            Job::Renew(request) => return Ok(Answer::Held(ledger.renew(request, now))),
            Job::Note(note) => {
                let is_new = job.note_key().is_some_and(|key| self.new_notes.remove(&key));
                let fact = Fact::Note { topic: note.topic.clone(), actor: actor.clone(), facts: note.facts.clone() };
                let receipt = is_new.then(|| Draft { session: note.session_id.clone(), fact, signed: true });
                Step { reply: Answer::Done, receipt, wake: false }
            }
            Job::Boot => {
                self.book.boot(self.pen);
                return Ok(Answer::Done);
            }
            Job::Checkpoint => {
                let head = self.book.checkpoint(self.pen);
                return Ok(Answer::Checkpoint(Covered { serial: self.book.tally.serial, head, at: now }));
            }
        };
        if let Some(draft) = &step.receipt {
            self.book.append(self.pen, draft);
        }
        self.to_wake.extend(job.call().filter(|_| step.wake));
        Ok(step.reply)
    }

    async fn save(self, writer: &mut Writer<'_>) -> Result<(), Problem> {
        let changed = self.ledger.calls.iter().filter(|(id, entry)| self.loaded.calls.get(id) != Some(entry));
        let changed = changed.map(|(id, entry)| (entry, self.new_arguments.get(id).copied())).collect();
        writer.save_calls(changed).await?;
        for id in self.to_wake {
            let entry = &self.ledger.calls[id];
            let context = Context::new(self.pen.org.clone(), entry.requester.clone());
            let wake = Wake { session_id: entry.session.clone(), reason: WakeReason::Call { call_id: id.clone() } };
            // The serial keeps two wake-ups for one call from being taken for duplicates.
            let name = format!("{id}:{}", self.book.tally.serial);
            writer.send_later(&name, self.pen.now, &Outgoing::Wake { context, wake }).await?;
        }
        writer.save_book(self.book, &self.ledger).await
    }
}

fn answer<Reply>(step: Step<Reply>, wrap: fn(Reply) -> Answer) -> Step<Answer> {
    Step { reply: wrap(step.reply), receipt: step.receipt, wake: step.wake }
}
