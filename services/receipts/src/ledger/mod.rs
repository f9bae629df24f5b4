//! The effect ledger's transitions. Pure: a request and the time go in; a reply, a receipt and a wake-up come out.
//!
//! ```text
//! decided ─admit─▶ running ─outcome─▶ finished
//!    │              │   ▲                ▲ late outcome
//!    │        lapse ▼   └─ retrying ◀─┐  │
//!    └─log behind─▶ unknown ──────────┴──┴─▶ resolved
//!
//! running ─question─▶ parked ─answer, expiry─▶ resumable ─admit─▶ running
//!                       └────────── deny ──────────┴─▶ withdrawn
//! ```

mod entry;
mod parking;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use entry::{Content, Entry, Phase, Ruling};
pub use parking::Asked;
use schemas::{
    ActorId, CallId, Code, Problem, SessionId, Timestamp,
    call::{LogPosition, Tier},
    receipts::{
        Admission, Admit, Decision, LEASE, RecordDecision, RecordOutcome, RenewLease, Resolution, ResolveEffect,
    },
    text::preview,
};

use self::entry::MAX_NAME_BYTES;
use crate::format::{Doubt, Draft, Fact};

/// Keeps a receipt within a line of an export, whatever a tool reports.
const MAX_LAYERS: usize = 16;

/// One organisation's ledger, or the part of it that some requests name. A request that fails changes nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ledger {
    pub calls: BTreeMap<CallId, Entry>,
    /// The latest reply of each session that has had a call admitted.
    pub reached: BTreeMap<SessionId, LogPosition>,
    pub restraint: Restraint,
}

/// What holds an organisation back, as of the transaction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Restraint {
    /// No decision from before it is taken, or admits a call.
    pub epoch: u64,
    pub is_alarmed: bool,
}

const ALARM: &str = "the stored receipts are broken, so every call is refused until an owner clears the alarm";

/// The new state, the receipt and the wake-up must be durable together before the reply is sent.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Step<Reply> {
    pub reply: Reply,
    pub receipt: Option<Draft>,
    /// The call's session may be parked on it, and has something to learn.
    pub wake: bool,
}

impl<Reply> Step<Reply> {
    fn quiet(reply: Reply) -> Self {
        Self { reply, receipt: None, wake: false }
    }

    fn receipted(reply: Reply, entry: &Entry, fact: Fact) -> Self {
        let routine = match &fact {
            Fact::Decision { decision, approvers, .. } => *decision == Decision::Allow && approvers.is_empty(),
            Fact::Admission { .. } | Fact::Outcome { .. } => true,
            _ => false,
        };
        let signed = !(routine && entry.tier == Tier::Read);
        Self { reply, receipt: Some(Draft { session: Some(entry.session.clone()), fact, signed }), wake: false }
    }
}

impl Ledger {
    /// `salt` is fresh randomness, which is kept if the call is new.
    pub fn decide(
        &mut self,
        request: &RecordDecision,
        requester: &ActorId,
        salt: &[u8; 32],
        now: Timestamp,
    ) -> Result<Step<Decision>, Problem> {
        let RecordDecision { call, fingerprint, tier, basis, approvers, epoch, label, .. } = request;
        if epoch.is_some_and(|epoch| epoch < self.restraint.epoch) {
            return Err(Problem::new(Code::Outdated, "the policy has changed"));
        }
        let is_unspent = self.calls.get(&call.id).is_none_or(|entry| entry.phase == Phase::Decided);
        if self.restraint.is_alarmed && request.decision != Decision::Deny && is_unspent {
            return Err(Problem::new(Code::Halted, ALARM));
        }
        let is_new = !self.calls.contains_key(&call.id);
        let entry = self.calls.entry(call.id.clone()).or_insert_with(|| Entry::new(request, requester, salt, now));
        if !is_new && request.decision != Decision::Deny && !entry.is_for(call, *fingerprint) {
            return Err(Problem::new(Code::IdempotencyConflict, format!("{} is the id of another call", call.id)));
        }
        let is_spent = entry.phase != Phase::Decided;
        let reply = |standing| if is_spent { Decision::Allow } else { standing };
        let is_later = *epoch > Some(entry.epoch);
        // It is too late to ask about a call that has begun, so one that would now ask gets no further attempt.
        let decision =
            &if is_spent && is_later && request.decision == Decision::Ask { Decision::Deny } else { request.decision };
        entry.epoch = entry.epoch.max(epoch.unwrap_or(0));
        if !is_new && !replaces(*decision, is_later || !entry.is_bound_to(*fingerprint), entry) {
            return Ok(Step::quiet(reply(entry.decision)));
        }
        (entry.decision, entry.tier, entry.content.fingerprint) = (*decision, *tier, Some(*fingerprint));
        entry.basis = preview(basis, MAX_NAME_BYTES);
        entry.approvers =
            if approvers.iter().all(|by| *by == entry.requester) { Vec::new() } else { approvers.clone() };
        if *decision == Decision::Deny && entry.phase == Phase::Retrying {
            entry.phase = Phase::Resolved { resolution: Resolution::Retry };
        }
        let wake = *decision == Decision::Deny && entry.withdraw(now);
        let fact = Fact::Decision {
            about: entry.about.clone(),
            decision: *decision,
            tier: *tier,
            basis: entry.basis.clone(),
            requester: entry.requester.clone(),
            approvers: approvers.clone(),
            surface: call.surface,
            agent: preview(&call.agent, MAX_NAME_BYTES),
            agent_version: call.remit.as_ref().map(|remit| remit.version),
            label: label.clone(),
            arguments_digest: entry.arguments_digest,
            fingerprint_digest: entry.content.digest("fingerprint", fingerprint),
        };
        Ok(Step { wake, ..Step::receipted(reply(*decision), entry, fact) })
    }

    pub fn admit(&mut self, request: &Admit, now: Timestamp) -> Step<Admission> {
        let Admit { call, fingerprint, idempotent, instance, ticket } = request;
        let refuse = |reason: &str| Step::quiet(Admission::Refused { reason: reason.into() });
        let Some(entry) = self.calls.get_mut(&call.id) else { return refuse("no decision is recorded for this call") };
        if !entry.is_for(call, *fingerprint) {
            return refuse("the call is not the one that was decided");
        }
        if let Some(output) = entry.result() {
            return Step::quiet(Admission::Finished { output });
        }
        if let Some(asked) = entry.open_question() {
            return Step::quiet(Admission::Parked { question_id: asked.id.clone(), expires_at: asked.expires_at });
        }
        let refusal = match entry.decision {
            _ if self.restraint.is_alarmed => Some(ALARM),
            Decision::Allow if entry.is_bound_to(*fingerprint) => None,
            Decision::Allow => Some("the tool or its scope has changed since the call was allowed"),
            Decision::Ask => Some("the call still waits for approval"),
            Decision::Deny => Some("the call was denied"),
        };
        match &mut entry.phase {
            Phase::Unknown => return Step::quiet(Admission::InDoubt),
            Phase::Running { instance: holder, ticket: held, until, .. } if holder == instance && held == ticket => {
                *until = now + LEASE;
                return Step::quiet(entry.admission());
            }
            Phase::Running { until, .. } if now < *until => return Step::quiet(Admission::Running),
            Phase::Running { idempotent: was, .. } if !(*was && *idempotent && refusal.is_none()) => {
                return doubt(Admission::InDoubt, entry, Doubt::LeaseLapsed);
            }
            _ => {}
        }
        if let Some(reason) = refusal {
            return refuse(reason);
        }
        if entry.epoch < self.restraint.epoch {
            return Step::quiet(Admission::Undecided);
        }
        let reached = self.reached.entry(entry.session.clone()).or_insert_with(|| call.position.clone());
        if call.position.reply > reached.reply {
            *reached = call.position.clone();
        } else if entry.phase == Phase::Decided && call.position.message_id != reached.message_id {
            return doubt(Admission::InDoubt, entry, Doubt::LogBehindLedger);
        }
        let (attempt, idempotent) = (entry.attempt + 1, *idempotent);
        entry.attempt = attempt;
        entry.phase =
            Phase::Running { instance: instance.clone(), ticket: ticket.clone(), idempotent, until: now + LEASE };
        let fact = Fact::Admission {
            about: entry.about.clone(),
            attempt,
            instance: instance.clone(),
            idempotent,
            position: call.position.clone(),
            fingerprint_digest: entry.content.digest("fingerprint", fingerprint),
        };
        Step::receipted(entry.admission(), entry, fact)
    }

    /// As [`Self::admit`], but no lease counts as lapsed, since its holder has had no way to renew it.
    pub fn admit_after_outage(&mut self, request: &Admit, now: Timestamp) -> Step<Admission> {
        match self.calls.get(&request.call.id).map(|entry| &entry.phase) {
            Some(Phase::Running { ticket, until, .. }) if *ticket != request.ticket && *until <= now => {
                Step::quiet(Admission::Running)
            }
            _ => self.admit(request, now),
        }
    }

    /// A lease that has run out can be renewed for as long as nothing has been built on its lapse.
    pub fn renew(&mut self, request: &RenewLease, now: Timestamp) -> bool {
        match self.calls.get_mut(&request.call_id) {
            Some(Entry { attempt, phase: Phase::Running { until, .. }, .. }) if *attempt == request.attempt => {
                *until = now + LEASE;
                true
            }
            _ => false,
        }
    }

    pub fn record_outcome(&mut self, request: &RecordOutcome) -> Result<Step<()>, Problem> {
        let &RecordOutcome { ref session_id, ref call_id, attempt, ref output } = request;
        let entry = self.admitted(session_id, call_id, attempt)?;
        if entry.content.outputs.contains_key(&attempt) {
            return Ok(Step::quiet(()));
        }
        entry.content.outputs.insert(attempt, output.clone());
        let (is_latest, is_error) = (attempt == entry.attempt, output.is_error);
        let in_time = is_latest && matches!(entry.phase, Phase::Running { .. });
        let ends_doubt = match entry.phase {
            Phase::Unknown => is_latest,
            // Once any attempt is known to have worked, another could only repeat it.
            Phase::Retrying => is_latest || !is_error,
            _ => false,
        };
        if in_time || ends_doubt {
            entry.phase = Phase::Finished { attempt, is_error };
        }
        let result_digest = entry.content.digest("result", &output.text);
        let artifacts_digest =
            (!output.artifacts.is_empty()).then(|| entry.content.digest("artifacts", &output.artifacts));
        let layers = output.confinement.iter().take(MAX_LAYERS);
        let confinement = layers.map(|layer| preview(layer, MAX_NAME_BYTES)).collect();
        let about = entry.about.clone();
        let fact =
            Fact::Outcome { about, attempt, is_error, late: !in_time, result_digest, confinement, artifacts_digest };
        Ok(Step { wake: ends_doubt, ..Step::receipted((), entry, fact) })
    }

    fn admitted(&mut self, session: &SessionId, call: &CallId, attempt: u32) -> Result<&mut Entry, Problem> {
        let admitted = |entry: &&mut Entry| entry.session == *session && (1..=entry.attempt).contains(&attempt);
        let entry = self.calls.get_mut(call).filter(admitted);
        entry.ok_or_else(|| Problem::not_found(&format!("attempt {attempt} at"), call))
    }

    pub fn resolve(&mut self, request: &ResolveEffect, resolver: &ActorId) -> Result<Step<()>, Problem> {
        let &ResolveEffect { ref id, resolution, ref ticket } = request;
        let missing = || Problem::not_found("effect", id);
        let entry = self.calls.get_mut(id).ok_or_else(missing)?;
        let status = entry.status().ok_or_else(missing)?;
        let ruling = Ruling { resolution, by: resolver.clone(), ticket: ticket.clone() };
        if entry.rulings.contains(&ruling) {
            return Ok(Step::quiet(()));
        }
        if entry.phase != Phase::Unknown {
            let detail = format!("only an unknown effect can be resolved, and the status of {id} is `{status}`");
            return Err(Problem::new(Code::AlreadyDecided, detail));
        }
        entry.rulings.push(ruling);
        let retries = resolution == Resolution::Retry && entry.decision == Decision::Allow;
        entry.phase = if retries { Phase::Retrying } else { Phase::Resolved { resolution } };
        let (about, attempt) = (entry.about.clone(), entry.attempt);
        let fact = Fact::Resolution { about, attempt, resolution, resolver: resolver.clone() };
        Ok(Step { wake: true, ..Step::receipted((), entry, fact) })
    }

    /// Notices a lapsed lease that no one has asked about, and a question that has expired.
    pub fn sweep(&mut self, id: &CallId, now: Timestamp) -> Step<()> {
        match self.calls.get_mut(id).filter(|entry| entry.due_at().is_some_and(|at| at <= now)) {
            Some(entry) if entry.phase == Phase::Parked => parking::expire(entry),
            Some(entry) => doubt((), entry, Doubt::LeaseLapsed),
            None => Step::quiet(()),
        }
    }
}

/// Whether a decision takes the place of the one that stands. It `is_fresh` if its epoch or its fingerprint is new.
fn replaces(decision: Decision, is_fresh: bool, entry: &Entry) -> bool {
    match (entry.decision, decision) {
        _ if matches!(entry.phase, Phase::Finished { .. } | Phase::Resolved { .. }) => false,
        (Decision::Deny, _) => false,
        (_, Decision::Deny) | (Decision::Ask, Decision::Allow) => true,
        (Decision::Allow, Decision::Allow) => is_fresh,
        // An `ask` that was overtaken by its own approval must not undo it.
        (_, Decision::Ask) => is_fresh && entry.phase == Phase::Decided,
    }
}

fn doubt<Reply>(reply: Reply, entry: &mut Entry, cause: Doubt) -> Step<Reply> {
    (entry.phase, entry.doubt) = (Phase::Unknown, Some(cause));
    Step::receipted(reply, entry, Fact::Doubt { about: entry.about.clone(), attempt: entry.attempt, cause })
}
