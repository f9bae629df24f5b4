//! A call that stops to ask a person. It holds no lease while it waits, and goes on as a new attempt.

use std::time::Duration;

use schemas::{
    ActorId, CallId, Code, Problem, QuestionId, Timestamp,
    questions::{AnswerQuestion, Inquiry, ParkCall, Question, QuestionStatus, Resumption},
    receipts::{Admission, Decision},
};
use serde::{Deserialize, Serialize};

use super::{Entry, Ledger, Phase, Step};
use crate::format::Fact;

/// A question without its words.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asked {
    pub id: QuestionId,
    /// As last stored. [`Self::status_at`] also counts the time.
    pub status: QuestionStatus,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    answered_by: Option<ActorId>,
    ticket: Option<String>,
}

/// A question's words, which can be erased.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exchange {
    inquiry: Inquiry,
    answer: Option<String>,
}

impl Asked {
    pub fn status_at(&self, now: Timestamp) -> QuestionStatus {
        match self.status {
            QuestionStatus::Pending if now >= self.expires_at => QuestionStatus::Expired,
            status => status,
        }
    }
}

impl Ledger {
    /// An attempt that another has replaced, or whose call has ended, asks nothing.
    pub fn park(&mut self, request: &ParkCall, now: Timestamp) -> Result<Step<()>, Problem> {
        let &ParkCall { ref session_id, ref call_id, attempt, ref inquiry } = request;
        let entry = self.admitted(session_id, call_id, attempt)?;
        let id = QuestionId::derive(&[call_id.as_str(), &attempt.to_string()]);
        let in_time = matches!(entry.phase, Phase::Running { .. });
        if attempt != entry.attempt || !(in_time || matches!(entry.phase, Phase::Unknown | Phase::Retrying)) {
            return Ok(Step::quiet(()));
        }
        let (status, expires_at) = (QuestionStatus::Pending, now + Duration::from_secs(inquiry.expire_seconds));
        let asked = Asked { id: id.clone(), status, created_at: now, expires_at, answered_by: None, ticket: None };
        entry.questions.push(asked);
        entry.content.exchanges.insert(id.clone(), Exchange { inquiry: inquiry.clone(), answer: None });
        entry.phase = Phase::Parked;
        if entry.decision == Decision::Deny {
            entry.withdraw(now);
        }
        let question_digest = entry.content.digest("question", &(&inquiry.text, &inquiry.choices));
        let fact = Fact::Question { about: entry.about.clone(), attempt, question: id, expires_at, question_digest };
        // A session that was told of a doubt has to learn that it is over.
        Ok(Step { wake: !in_time, ..Step::receipted((), entry, fact) })
    }

    pub fn answer(
        &mut self,
        call: &CallId,
        request: &AnswerQuestion,
        answerer: &ActorId,
        now: Timestamp,
    ) -> Result<Step<()>, Problem> {
        let AnswerQuestion { id, answer, ticket } = request;
        let missing = || Problem::not_found("question", id);
        let entry = self.calls.get_mut(call).ok_or_else(missing)?;
        let asked = entry.questions.iter_mut().find(|asked| asked.id == *id).ok_or_else(missing)?;
        if asked.ticket.as_ref() == Some(ticket) {
            return Ok(Step::quiet(()));
        }
        let too_late = |fate| Err(Problem::new(Code::AlreadyDecided, format!("question {id} {fate}")));
        match asked.status_at(now) {
            QuestionStatus::Pending => {}
            QuestionStatus::Answered => return too_late("was answered already"),
            QuestionStatus::Expired => return too_late("has expired, and its task goes on without an answer"),
            QuestionStatus::Withdrawn => return too_late("was withdrawn when its call was stopped"),
        }
        entry.content.exchanges.get_mut(id).ok_or_else(missing)?.answer = Some(answer.clone());
        (asked.status, asked.answered_by) = (QuestionStatus::Answered, Some(answerer.clone()));
        (asked.ticket, entry.phase) = (Some(ticket.clone()), Phase::Resumable);
        let (about, answer_digest) = (entry.about.clone(), entry.content.digest("answer", answer));
        let fact = Fact::Answer { about, question: id.clone(), answerer: answerer.clone(), answer_digest };
        Ok(Step { wake: true, ..Step::receipted((), entry, fact) })
    }
}

/// Lets a parked call go on with no answer.
pub(super) fn expire(entry: &mut Entry) -> Step<()> {
    let Some(asked) = entry.questions.last_mut() else { return Step::quiet(()) };
    (asked.status, entry.phase) = (QuestionStatus::Expired, Phase::Resumable);
    let fact = Fact::Expiry { about: entry.about.clone(), question: asked.id.clone() };
    Step { wake: true, ..Step::receipted((), entry, fact) }
}

impl Entry {
    /// The question that the call is parked on.
    pub fn open_question(&self) -> Option<&Asked> {
        self.questions.last().filter(|_| self.phase == Phase::Parked)
    }

    /// Ends a call that has lost its leave between two attempts. Returns whether it was parked.
    pub(super) fn withdraw(&mut self, now: Timestamp) -> bool {
        let was_parked = self.phase == Phase::Parked;
        if let Some(asked) = self.questions.last_mut().filter(|_| was_parked) {
            // One that has been read as expired stays so.
            asked.status = if now < asked.expires_at { QuestionStatus::Withdrawn } else { QuestionStatus::Expired };
        }
        if was_parked || self.phase == Phase::Resumable {
            self.phase = Phase::Withdrawn;
        }
        was_parked
    }

    /// The admission of the latest attempt. Each one after a question learns what became of it.
    pub(super) fn admission(&self) -> Admission {
        let attempt = self.attempt;
        let Some(asked) = self.questions.last() else { return Admission::Admitted { attempt } };
        let exchange = self.content.exchanges.get(&asked.id);
        let answer = exchange.and_then(|exchange| exchange.answer.clone());
        let memo = exchange.and_then(|exchange| exchange.inquiry.memo.clone());
        Admission::Resumed { attempt, resumption: Resumption { answer, memo } }
    }

    pub fn into_question(mut self, id: &QuestionId, now: Timestamp) -> Option<Question> {
        let asked = self.questions.into_iter().find(|asked| asked.id == *id)?;
        let words =
            self.content.exchanges.remove(id).map(|kept| (kept.inquiry.text, kept.inquiry.choices, kept.answer));
        let (text, choices, answer) = words.unwrap_or_default();
        Some(Question {
            status: asked.status_at(now),
            id: asked.id,
            session_id: self.session,
            task_id: self.about.task,
            call_id: self.about.call,
            tool: self.about.tool,
            text,
            choices,
            requester: self.requester,
            answer,
            answered_by: asked.answered_by,
            created_at: asked.created_at,
            expires_at: asked.expires_at,
            root: self.root,
        })
    }
}
