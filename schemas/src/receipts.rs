//! Requests to `receipts`.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ActorId, CallId, Digest, InstanceId, PageRequest, QuestionId, SessionId, TaskId, Timestamp,
    call::{Tier, ToolCall, ToolOutput},
    delegation::TaskRef,
    evidence::Selection,
    questions::Resumption,
};

/// How long an admission stands without a renewal.
pub const LEASE: Duration = Duration::from_secs(3);

/// Ordered by strictness, so tightening is `max`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

/// Chains a decision, and replies with the one that now stands. A repeat adds no receipt. A `deny` is final, and
/// replaces an `ask` or an unspent `allow`. Once the call has been admitted the reply is `allow`, so that its caller
/// goes on to learn the outcome, but after a `deny` it gets no further attempt.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RecordDecision {
    pub call: ToolCall,
    pub fingerprint: Digest,
    pub tier: Tier,
    pub decision: Decision,
    /// Names what decided it, such as `tier:read`, `rule:2`, `grant:ID` or `approval:ID`. Never an argument's text.
    pub basis: String,
    pub approvers: Vec<ActorId>,
    /// Of the policy that decided. If a later one has been raised, this fails with `outdated`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epoch: Option<u64>,
    /// The session's highest, if it has any but the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

/// Spends the call's `allow`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Admit {
    pub call: ToolCall,
    pub fingerprint: Digest,
    pub idempotent: bool,
    pub instance: InstanceId,
    /// The same on each retry of one request, so that a lost reply does not cost the admission.
    pub ticket: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Admission {
    /// Run it, under a lease of [`LEASE`].
    Admitted {
        attempt: u32,
    },
    /// The same, for a call that was parked.
    Resumed {
        attempt: u32,
        resumption: Resumption,
    },
    /// It waits for a person's answer.
    Parked {
        question_id: QuestionId,
        expires_at: Timestamp,
    },
    /// Another attempt holds a live lease. Ask again shortly.
    Running,
    Finished {
        output: ToolOutput,
    },
    InDoubt,
    /// Its `allow` is from an earlier epoch.
    Undecided,
    /// No `allow` stands for this call and fingerprint.
    Refused {
        reason: String,
    },
}

/// Replies whether the attempt still holds its lease.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RenewLease {
    pub call_id: CallId,
    pub attempt: u32,
}

/// Recorded even when it comes after its lease has lapsed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RecordOutcome {
    pub session_id: SessionId,
    pub call_id: CallId,
    pub attempt: u32,
    pub output: ToolOutput,
}

/// Chains a signed fact that is not about a call.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RecordNote {
    /// A second note with the same key adds no receipt.
    pub key: String,
    /// Without one, the note goes on the system chain.
    pub session_id: Option<SessionId>,
    /// Such as `instructions_cut` or `grant_revoked`.
    pub topic: String,
    /// Ids, names and numbers. Never content, since a chain cannot be erased.
    pub facts: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EffectStatus {
    Running,
    Succeeded,
    Failed,
    Unknown,
    /// A person asked for another attempt, which has not started yet.
    Retrying,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Resolution {
    Happened,
    Failed,
    Retry,
}

/// A call that was admitted, or that is in doubt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Effect {
    pub id: CallId,
    pub session_id: SessionId,
    pub task_id: TaskId,
    pub tool: String,
    pub arguments: Value,
    pub status: EffectStatus,
    pub attempt: u32,
    /// Why it is or was unknown.
    pub doubt: Option<String>,
    pub resolution: Option<Resolution>,
    pub resolved_by: Option<ActorId>,
    pub created_at: Timestamp,
    /// Set on a subagent's: the task that a person sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<TaskRef>,
}

/// Newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListEffects {
    pub status: Option<EffectStatus>,
    pub page: PageRequest,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetEffect {
    pub id: CallId,
}

/// Fails with `already_decided` unless the effect is unknown.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ResolveEffect {
    pub id: CallId,
    pub resolution: Resolution,
    /// The same on each retry of one request.
    pub ticket: String,
}

/// The kinds of receipt that are stored.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ReceiptKind {
    Decision,
    Admission,
    Outcome,
    Doubt,
    Resolution,
    Question,
    Answer,
    Expiry,
    Note,
    Boot,
    Checkpoint,
}

impl ReceiptKind {
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;
}

/// Newest first. One request searches a bounded stretch, so a filtered page may be short, or empty, and have a `next`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListReceipts {
    pub session_id: Option<SessionId>,
    /// Give its `session_id` too, or every chain is searched.
    pub task_id: Option<TaskId>,
    pub call_id: Option<CallId>,
    pub kind: Option<ReceiptKind>,
    pub tool: Option<String>,
    /// Narrows the list further.
    #[serde(default, skip_serializing_if = "Selection::is_empty")]
    pub selection: Selection,
    pub page: PageRequest,
}

/// A stored receipt. All but its place and its `line` is read from that line, and has not been verified.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReceiptRow {
    /// Its place among all of the organisation's receipts, from 1.
    pub serial: u64,
    /// Null on the system chain.
    pub session_id: Option<SessionId>,
    /// Its place in its chain, from 1.
    pub seq: u64,
    pub at: Option<Timestamp>,
    /// `unreadable` if the line is not a receipt.
    pub kind: String,
    pub task_id: Option<TaskId>,
    pub call_id: Option<CallId>,
    pub tool: Option<String>,
    /// What it says, in one line.
    pub summary: String,
    /// An unsigned receipt is covered by the next checkpoint.
    pub signed: bool,
    /// Exactly as it is exported.
    pub line: String,
}

/// Checks the stored receipts against the installation's own keys. A request joins a like one that is under way.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct VerifyReceipts {
    /// Only this session's chain.
    pub session_id: Option<SessionId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Verification {
    Verified {
        receipts: u64,
        chains: u64,
        /// Receipts written after this were not checked.
        as_of: Timestamp,
    },
    /// The check stops at the first fault.
    Invalid {
        /// The `serial` of the first broken receipt, or its `seq` if one session was checked.
        position: u64,
        cause: String,
        /// What is stored there, or null if nothing is.
        receipt: Option<Box<ReceiptRow>>,
    },
}

/// One piece of an export. The pieces, joined, are a file that verifies.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ExportReceipts {
    /// Only this session's chain.
    pub session_id: Option<SessionId>,
    /// Unless this is empty, the file is a slice.
    #[serde(default, skip_serializing_if = "Selection::is_empty")]
    pub selection: Selection,
    pub cursor: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ExportPage {
    /// Whole lines of JSON, each with its newline.
    pub lines: String,
    pub next: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetKeys {}

/// The keys that an auditor trusts, in the order in which they came into use.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PublicKeys {
    pub keys: Vec<PublicKey>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PublicKey {
    pub keyid: String,
    pub algorithm: String,
    /// In base64.
    pub public_key: String,
    /// Nothing that this key signed is trusted.
    #[serde(default)]
    pub compromised: bool,
}
