//! The policies that more than one service enforces: kill switches, limits on models and hosts, labels and DLP.
//!
//! `permissions` owns their rows. A [`Guard`] is pure, and says what they mean. [`Guards`] keeps one current.

mod containment;
pub mod dlp;
pub mod injection;
mod labels;
mod limits;
mod promotion;
mod watch;

pub use containment::Subject;
pub use labels::Destination;
pub use limits::host_name;
pub use promotion::Candidate;
use schemas::{
    Problem,
    containment::Safeguards,
    perimeter::Ladder,
    policy::{PolicyFinding, PolicyRow, PolicyTerms, Setting},
    receipts::Decision,
};
pub use watch::{Guards, LIFETIME};

/// One organisation's safeguards, as of an epoch.
#[derive(Debug, Default)]
pub struct Guard {
    safeguards: Safeguards,
    ladder: Ladder,
    dlp: dlp::Rules,
}

impl Guard {
    pub fn new(safeguards: Safeguards) -> Result<Self, Problem> {
        let (ladder, dlp) = (labels::ladder(&safeguards.policies), dlp::Rules::new(&safeguards.policies)?);
        Ok(Self { safeguards, ladder, dlp })
    }

    pub fn safeguards(&self) -> &Safeguards {
        &self.safeguards
    }

    /// The reason of a legal hold, if there is one.
    pub fn legal_hold(&self) -> Option<&str> {
        self.safeguards.policies.iter().find_map(|row| match &row.draft.terms {
            PolicyTerms::LegalHold(hold) => Some(hold.reason.as_str()),
            _ => None,
        })
    }

    pub fn require_no_hold(&self) -> Result<(), Problem> {
        let refusal = |_| Problem::new(schemas::Code::LegalHold, "nothing is erased while a legal hold is in force");
        self.legal_hold().map(refusal).map_or(Ok(()), Err)
    }

    /// For how many days an idle session is kept, unless that is for ever.
    pub fn retention_days(&self) -> Option<u32> {
        let days = self.safeguards.policies.iter().filter_map(|row| match &row.draft.terms {
            PolicyTerms::Retention(retention) => Some(retention.days.get()),
            _ => None,
        });
        days.min().filter(|_| self.legal_hold().is_none())
    }

    /// The policies that hold in a setting.
    fn binding<'a>(&'a self, setting: &'a Setting) -> impl Iterator<Item = (&'a PolicyRow, &'a PolicyTerms)> {
        let rows = self.safeguards.policies.iter().filter(|row| row.draft.scope.binds(setting));
        rows.map(|row| (row, &row.draft.terms))
    }
}

fn denial(basis: String, reason: String) -> PolicyFinding {
    PolicyFinding { decision: Decision::Deny, basis, reason }
}
