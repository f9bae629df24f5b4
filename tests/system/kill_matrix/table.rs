//! Where the matrix strikes.

use std::ops::RangeInclusive;

use schemas::ServiceName::{
    self, Gateway, Gateways, Identity, Llm, Mcp, Memory, Permissions, Receipts, Registry, Scheduler, Session, Skills,
    Tools,
};

use super::story::Story::{
    self, Allowed, Answered, Approved, Budgeted, Cancelled, Compacted, Confirmed, Deferred, Delegated, FirstStart,
    Moved, Recalled, Retried, Slow,
};

/// A story, a service, its fail points, and which passes of each, counted from 1. A story may make more passes, by
/// chance of timing, but never fewer.
type Row = (Story, ServiceName, &'static [&'static str], RangeInclusive<u32>);

const MIGRATION: &[&str] = &["sql.before_migration", "sql.after_migration"];
const COMMIT: &[&str] = &["sql.before_commit", "sql.after_commit"];
const APPEND: &[&str] = &["session.before_append", "session.after_append"];
const RESULT: &[&str] = &["session.before_result", "session.after_result"];
const ACK: &[&str] = &["session.before_ack", "session.after_ack"];
const RULING: &[&str] = &["permissions.before_receipt", "permissions.after_receipt"];
const DECISION: &[&str] = &["receipts.before_decision", "receipts.after_decision"];
const RESOLUTION: &[&str] = &["receipts.before_resolution", "receipts.after_resolution"];
/// A boot receipt, a renewal or a note.
const OTHER: &[&str] = &["receipts.before_other", "receipts.after_other"];
const OUTBOX: &[&str] = &["outbox.before_send", "outbox.after_send"];

/// Where `tools` has been admitted and has yet to record an outcome.
pub(super) const IN_DOUBT: &[&str] = &["tools.after_admit", "tools.before_rename", "tools.after_run"];

pub(super) const ROWS: &[Row] = &[
    (FirstStart, Identity, MIGRATION, 1..=1),
    (FirstStart, Identity, COMMIT, 1..=1),
    (FirstStart, Receipts, MIGRATION, 1..=1),
    (FirstStart, Receipts, OTHER, 1..=1),
    (FirstStart, Permissions, MIGRATION, 1..=1),
    (FirstStart, Tools, MIGRATION, 1..=1),
    (FirstStart, Llm, MIGRATION, 1..=1),
    (FirstStart, Registry, MIGRATION, 1..=1),
    (FirstStart, Memory, MIGRATION, 1..=1),
    (FirstStart, Memory, COMMIT, 1..=1),
    (FirstStart, Skills, MIGRATION, 1..=1),
    (FirstStart, Scheduler, MIGRATION, 1..=1),
    (FirstStart, Gateways, MIGRATION, 1..=1),
    (FirstStart, Mcp, MIGRATION, 1..=1),
    (FirstStart, Mcp, COMMIT, 1..=1),
    (FirstStart, Session, MIGRATION, 1..=1),
    (FirstStart, Session, COMMIT, 1..=1),
    (Allowed, Gateway, &["gateway.before_submit", "gateway.after_submit"], 1..=1),
    (Allowed, Session, &["session.before_enqueue", "session.after_enqueue", "session.after_allow"], 1..=1),
    // The task, the reply with its call, the call's result, the answer.
    (Allowed, Session, APPEND, 1..=4),
    (Allowed, Session, COMMIT, 1..=3),
    (Allowed, Session, RESULT, 1..=1),
    (Allowed, Session, ACK, 1..=1),
    (Allowed, Llm, COMMIT, 1..=2),
    (Allowed, Permissions, RULING, 1..=1),
    (Allowed, Tools, &["tools.before_admit", "tools.after_outcome"], 1..=1),
    (Allowed, Tools, IN_DOUBT, 1..=1),
    (Allowed, Receipts, DECISION, 1..=1),
    (Allowed, Receipts, &["receipts.before_admission", "receipts.after_admission"], 1..=1),
    (Allowed, Receipts, &["receipts.before_outcome", "receipts.after_outcome"], 1..=1),
    (Allowed, Receipts, &["receipts.before_checkpoint", "receipts.after_checkpoint"], 1..=1),
    (Allowed, Receipts, COMMIT, 1..=3),
    // Each of two calls is reserved, and settled.
    (Budgeted, Llm, COMMIT, 1..=4),
    (Budgeted, Llm, &["budget.after_reserve", "budget.before_settle"], 1..=2),
    (Slow, Receipts, OTHER, 1..=1),
    // The call is held, and is woken.
    (Approved, Session, APPEND, 3..=4),
    (Approved, Session, ACK, 1..=2),
    (Approved, Permissions, RULING, 1..=2),
    (Approved, Permissions, &["permissions.after_request"], 1..=1),
    (Approved, Permissions, COMMIT, 1..=4),
    // The request, its decision, the grant's note and the wake-up.
    (Approved, Permissions, &["outbox.before_send"], 1..=4),
    (Approved, Permissions, &["outbox.after_send"], 1..=2),
    (Approved, Receipts, DECISION, 1..=2),
    (Approved, Receipts, OTHER, 1..=1),
    // The question is logged, and its call is woken.
    (Answered, Session, APPEND, 3..=4),
    (Answered, Session, ACK, 1..=2),
    (Answered, Tools, &["tools.after_question"], 1..=1),
    (Answered, Receipts, &["receipts.before_question", "receipts.after_question"], 1..=1),
    (Answered, Receipts, &["receipts.before_answer", "receipts.after_answer"], 1..=1),
    (Answered, Receipts, OUTBOX, 1..=1),
    (Cancelled, Session, &["session.before_cancel", "session.after_cancel"], 1..=1),
    (Cancelled, Session, APPEND, 4..=4),
    (Cancelled, Session, RESULT, 1..=1),
    (Cancelled, Permissions, &["permissions.after_withdrawal"], 1..=1),
    (Cancelled, Permissions, RULING, 2..=2),
    (Cancelled, Receipts, DECISION, 2..=2),
    // The compaction starts, its summary is stored, and the task ends.
    (Compacted, Session, APPEND, 4..=6),
    // The refused request, and the summary.
    (Compacted, Llm, COMMIT, 2..=3),
    (Moved, Session, &["session.before_fork", "session.after_fork", "session.before_hand_over"], 1..=1),
    // From the task's start in the old log to its first call in the new one.
    (Moved, Session, APPEND, 1..=5),
    // The task is parked, and goes on.
    (Deferred, Session, APPEND, 2..=3),
    (Deferred, Session, OUTBOX, 1..=1),
    (Delegated, Session, &["session.before_children"], 1..=1),
    (Delegated, Session, &["session.after_child"], 1..=2),
    // One child needs a person, and both end.
    (Delegated, Session, &["session.before_child_news", "session.after_child_news"], 1..=3),
    // From the leave to delegate, in all three logs.
    (Delegated, Session, APPEND, 3..=16),
    (Delegated, Session, RESULT, 1..=3),
    (Delegated, Session, ACK, 1..=6),
    // `delegate` is idempotent, so no one is asked about it.
    (Delegated, Tools, &["tools.before_admit", "tools.after_outcome"], 1..=1),
    (Recalled, Session, &["session.after_cancel", "session.after_child_cancel"], 1..=1),
    (Recalled, Session, RESULT, 1..=3),
    (Retried, Receipts, RESOLUTION, 1..=1),
    (Retried, Receipts, OUTBOX, 1..=1),
    // The call is in doubt, and is woken.
    (Confirmed, Session, APPEND, 3..=4),
    (Confirmed, Receipts, RESOLUTION, 1..=1),
];
