//! Why an attempt failed, sorted by what happens next.

use std::time::Duration;

use schemas::{Code, Problem, models::Outage};

/// A longer pause is handed to `session`, which parks the turn and holds nothing meanwhile.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const FIRST_WAIT: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The connection was refused, or the name is unknown.
    Unreachable,
    /// Nothing answered in all the time allowed for connecting. More attempts would only delay the news.
    Absent,
    TimedOut,
    /// The provider faltered, or its reply broke off.
    Broken,
    /// With the pause that the provider asked for, if it named one.
    Busy(Option<Duration>),
    QuotaSpent,
    ContextOverflow,
    BadKey,
    /// The address or the model's name is wrong.
    Misdirected,
    Rejected,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub(crate) struct Failure {
    pub kind: Kind,
    pub detail: String,
    /// The provider answered with a status that shows it did no work.
    pub declined: bool,
    /// It came with the provider's last count of tokens.
    pub is_counted: bool,
}

impl Failure {
    pub(crate) fn new(kind: Kind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), declined: false, is_counted: false }
    }

    pub(crate) fn counted(kind: Kind, detail: impl Into<String>) -> Self {
        Self { is_counted: true, ..Self::new(kind, detail) }
    }

    /// No model can have worked on the request.
    pub(crate) fn is_free(&self) -> bool {
        self.declined || matches!(self.kind, Kind::Unreachable | Kind::Absent)
    }

    /// How long to wait before retry number `retry`, counted from 0, if one is worth making.
    /// `jitter` is from 0 to 1, so that calls which failed together do not return together.
    pub(crate) fn pause(&self, retry: u8, jitter: f64) -> Option<Duration> {
        let backoff = FIRST_WAIT.saturating_mul(2_u32.saturating_pow(retry.into())).min(LONGEST_BACKOFF);
        let spread = backoff.mul_f64(jitter / 2.0);
        match self.kind {
            Kind::Unreachable | Kind::TimedOut | Kind::Broken | Kind::Busy(None) => Some(backoff + spread),
            Kind::Busy(Some(asked)) => (asked <= LONGEST_WAIT).then(|| asked.max(backoff) + spread),
            Kind::Absent
            | Kind::QuotaSpent
            | Kind::ContextOverflow
            | Kind::BadKey
            | Kind::Misdirected
            | Kind::Rejected => None,
        }
    }

    /// `None` if the request is at fault, so that no other model would do better.
    pub(crate) fn outage(&self) -> Option<Outage> {
        match self.kind {
            Kind::Unreachable | Kind::Absent => Some(Outage::Unreachable),
            Kind::TimedOut => Some(Outage::TimedOut),
            Kind::Broken => Some(Outage::ServerError),
            Kind::Busy(_) => Some(Outage::RateLimited),
            Kind::QuotaSpent => Some(Outage::QuotaSpent),
            Kind::BadKey => Some(Outage::KeyRefused),
            Kind::Misdirected => Some(Outage::NotFound),
            Kind::ContextOverflow | Kind::Rejected => None,
        }
    }

    /// The pause that the provider asked for.
    pub(crate) fn asked(&self) -> Option<Duration> {
        if let Kind::Busy(asked) = self.kind { asked } else { None }
    }

    /// Never `unavailable`, which callers repeat without end.
    pub(crate) fn code(&self) -> Code {
        match self.kind {
            Kind::Unreachable | Kind::Absent | Kind::TimedOut | Kind::Broken => Code::ModelUnreachable,
            Kind::Busy(_) => Code::ModelRateLimited,
            Kind::QuotaSpent => Code::ModelQuotaSpent,
            Kind::ContextOverflow => Code::ContextOverflow,
            Kind::BadKey | Kind::Misdirected | Kind::Rejected => Code::ModelRejected,
        }
    }
}

impl From<Outage> for Kind {
    fn from(outage: Outage) -> Self {
        match outage {
            Outage::Unreachable => Self::Absent,
            Outage::TimedOut => Self::TimedOut,
            Outage::ServerError => Self::Broken,
            Outage::RateLimited => Self::Busy(None),
            Outage::QuotaSpent => Self::QuotaSpent,
            Outage::KeyRefused => Self::BadKey,
            Outage::NotFound => Self::Misdirected,
        }
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        let problem = Problem::new(failure.code(), failure.detail);
        match failure.kind {
            Kind::Busy(asked) => problem.retry_after(asked.unwrap_or_default().max(LONGEST_WAIT)),
            _ => problem,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn busy(seconds: u64) -> Failure {
        Failure::new(Kind::Busy(Some(Duration::from_secs(seconds))), "")
    }

    #[test]
    fn a_short_pause_is_waited_out_and_a_long_one_is_handed_back() {
        assert_eq!(busy(20).pause(0, 0.0), Some(Duration::from_secs(20)));
        for seconds in [21, 86_400, u64::MAX] {
            assert_eq!(busy(seconds).pause(0, 1.0), None);
            let problem = Problem::from(busy(seconds));
            assert_eq!((problem.code, problem.retry_after), (Code::ModelRateLimited, Some(seconds)));
        }
    }

    #[test]
    fn pauses_double_up_to_a_ceiling() {
        let millis = |retry| Failure::new(Kind::Broken, "").pause(retry, 0.0).unwrap().as_millis();
        assert_eq!([0, 1, 2, u8::MAX].map(millis), [200, 400, 800, 8000]);
    }
}
