//! Rows that cannot be sent. Such a row stays in its outbox, wrapped in a count of its failures. After too many it
//! is listed as a dead letter, and the relay only asks what a person has decided about it.

use std::time::Duration;

use schemas::{
    Context, LetterId, OrgId, Problem, ServiceName, Timestamp,
    letters::{EXCERPT_BYTES, LetterStatus, MAX_FAILURES, ReportUnsent},
    text,
};
use serde::{Deserialize, Serialize};

const RETRY: Duration = Duration::from_secs(1);
const ASK_AGAIN: Duration = Duration::from_secs(3);

/// What becomes of a row.
#[derive(Debug, PartialEq)]
pub(super) enum Fate {
    Done,
    Later { message: String, after: Duration },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Stuck {
    letter: LetterId,
    failures: u32,
    cause: String,
    /// The row's own text, which may be unreadable.
    pub(super) original: String,
}

impl Stuck {
    /// A row that has never failed is stuck with no failures.
    pub(super) fn of(name: &str, due_at: Timestamp, message: String) -> Self {
        serde_json::from_str(&message).unwrap_or_else(|_| Self {
            letter: LetterId::derive(&[name, &due_at.to_string()]),
            failures: 0,
            cause: String::new(),
            original: message,
        })
    }

    pub(super) fn is_dead(&self) -> bool {
        self.failures >= MAX_FAILURES
    }

    pub(super) fn failed(self, problem: &Problem) -> Result<Fate, Problem> {
        let failures = self.failures + u32::from(problem.blames_message());
        Self { failures, cause: problem.detail.clone(), ..self }.keep(RETRY)
    }

    pub(super) fn report(&self, service: ServiceName, name: &str) -> (Context, ReportUnsent) {
        // The names of rows start with their organisation, except in `session`, whose rows all have a context.
        let named = || name.split_once(':').filter(|_| service != ServiceName::Session)?.0.parse().ok();
        let json: serde_json::Value = serde_json::from_str(&self.original).unwrap_or_default();
        let org = OrgId::deserialize(&json["context"]["org"]).ok().or_else(named).unwrap_or_default();
        let (message, cause) = (text::preview(&self.original, EXCERPT_BYTES), self.cause.clone());
        (Context::system(org), ReportUnsent { id: self.letter.clone(), message, cause })
    }

    pub(super) fn decided(self, status: LetterStatus) -> Result<Fate, Problem> {
        match status {
            LetterStatus::Pending => self.keep(ASK_AGAIN),
            LetterStatus::Replayed => Ok(Fate::Later { message: self.original, after: Duration::ZERO }),
            LetterStatus::Discarded => Ok(Fate::Done),
        }
    }

    fn keep(&self, after: Duration) -> Result<Fate, Problem> {
        Ok(Fate::Later { message: serde_json::to_string(self).map_err(Problem::internal)?, after })
    }
}

#[cfg(test)]
mod tests {
    use schemas::Code;

    use super::*;

    fn after_failing(times: u32, code: Code) -> Stuck {
        let read = |message| Stuck::of("acme:row", Timestamp::default(), message);
        (0..times).fold(read("not JSON".into()), |stuck, _| match stuck.failed(&Problem::new(code, "no")).unwrap() {
            Fate::Later { message, .. } => read(message),
            Fate::Done => panic!("a row was dropped"),
        })
    }

    #[test]
    fn only_its_own_failures_set_a_row_aside() {
        assert!(!after_failing(MAX_FAILURES - 1, Code::Internal).is_dead());
        assert!(after_failing(MAX_FAILURES, Code::Internal).is_dead());
        for code in [Code::Unavailable, Code::Overloaded, Code::NewerFormat] {
            assert!(!after_failing(100, code).is_dead(), "{code}");
        }
    }

    #[test]
    fn a_dead_row_is_its_organisations_and_a_replay_restores_it() {
        let dead = after_failing(MAX_FAILURES, Code::Internal);
        assert_eq!(dead.report(ServiceName::Permissions, "acme:row").0.org.as_str(), "acme");
        let restored = Fate::Later { message: "not JSON".into(), after: Duration::ZERO };
        assert_eq!(dead.decided(LetterStatus::Replayed), Ok(restored));
    }
}
