//! All that decides a run.

use std::fmt;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Scenario {
    pub seed: u64,
    pub faults: Faults,
    pub bug: Option<Bug>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Faults {
    /// Of every kind, as the seed has it.
    Storm,
    /// None, but for a crash of the process that takes this step.
    CrashAfter(Option<u64>),
}

/// A mistake made on purpose, to show that an invariant can fail. Each is planted in a shell of this crate, so none can
/// reach the product.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bug {
    LedgerAdmitsWhileAsking,
    ExpiryApproves,
    LapsedCallRunsAgain,
    AppendIgnoresSequence,
    LateOutcomeOverrulesPerson,
    AckBeforeCommit,
    CancelSparesSubagents,
    ResolutionWakesNoOne,
    AnswerWakesNoOne,
    ReplicaCachesHeads,
}

impl Scenario {
    pub(crate) fn stormy(seed: u64) -> Self {
        Self { seed, faults: Faults::Storm, bug: None }
    }

    pub(crate) fn calm(seed: u64, crash_after: Option<u64>) -> Self {
        Self { seed, faults: Faults::CrashAfter(crash_after), bug: None }
    }
}

/// The command that replays it.
impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Faults::CrashAfter(step) = self.faults {
            write!(f, "CHANCERY_CRASH_AFTER={} ", step.unwrap_or(u64::MAX))?;
        }
        write!(f, "CHANCERY_SEED={} cargo test -p chancery-simulation any_storm -- --nocapture", self.seed)
    }
}
