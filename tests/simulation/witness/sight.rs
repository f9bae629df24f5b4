//! The states that the runs must reach for their passing to mean anything.

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
pub(crate) enum Sight {
    MessageLost,
    MessageDuplicated,
    MessageDelayed,
    Crash,
    Pause,
    /// Every replica of one service is down at once.
    Outage,

    TakeOver,
    TakeOverFromSilentDriver,
    DriverFenced,
    DriverYielded,
    ModelDeferred,
    Compacted,
    TaskCompleted,
    TaskFailed,
    TaskOutOfTime,
    TaskCancelled,
    StoppedWhileCallRan,

    ApprovedByPerson,
    DeniedByPerson,
    CallEdited,
    EditRaisedTier,
    AllowedByGrant,
    ApprovalExpired,
    ApprovalWithdrawn,
    AdmissionRefused,

    QuestionAnswered,
    QuestionExpired,
    QuestionWithdrawn,

    Delegated,
    SubagentDelegated,
    SubagentNeededPerson,
    StoppedWithSubagents,

    LeaseLostBeforeRunning,
    IdempotentCallRanAgain,
    EffectUnknown,
    EffectResolved,
    RetriedByPerson,
    LateOutcome,
    LateOutcomeAfterResolution,

    RestsAwaitingApproval,
    RestsNeedingReview,
}
