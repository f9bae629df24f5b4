//! Requests to `permissions`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ActorId, ApprovalId, CallId, Context, GrantId, PageRequest, RuleId, ScheduleId, SessionId, TaskId, Timestamp,
    access::Role,
    call::{Tier, ToolCall},
    delegation::TaskRef,
    receipts::Decision,
    tools::ToolSpec,
};

/// Which tools the context's actor has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct GetOffer {
    /// The agent's tools, unless it is `default`.
    pub granted: Option<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    pub tools: Vec<ToolSpec>,
    /// Those that the gate would deny, whatever the arguments.
    pub withheld: Vec<ToolSpec>,
}

/// Asks for leave. It is asked again after each wake-up, and then answers with what the person decided.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Decide {
    pub call: ToolCall,
}

/// Every verdict has its receipt before it is sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    /// The reason is for the model.
    Deny {
        reason: String,
    },
    /// The wake-up for its expiry is already stored.
    Held {
        approval_id: ApprovalId,
        expires_at: Timestamp,
    },
    /// The call is denied for good, and a person's edit of it is to be asked for in its place.
    Edited(Edit),
}

/// The call that a person made out of a held one. It carries no authority.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Edit {
    pub replacement: CallId,
    pub arguments: Value,
    pub edited_by: ActorId,
}

/// Ends the approvals and the unspent leave of calls whose task has ended. None of them is admitted afterwards.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Withdraw {
    pub calls: Vec<ToolCall>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Choice {
    /// This call alone.
    Once,
    /// The same call again in this session, for 24 hours.
    Session,
    /// Any of the requester's calls of this tool that is not destructive, until the grant is revoked.
    Always,
    Deny,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ApprovalStatus {
    Pending,
    Approved,
    Denied,
    Expired,
    /// Its task ended first.
    Withdrawn,
    /// A person changed its arguments. Its own call never runs.
    Edited,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub id: ApprovalId,
    pub session_id: SessionId,
    pub task_id: TaskId,
    pub call_id: CallId,
    pub tool: String,
    pub arguments: Value,
    pub tier: Tier,
    /// Why the call was held.
    pub reason: String,
    /// What will happen, in one line.
    pub summary: String,
    /// A unified diff, for a call that changes a file.
    pub diff: Option<String>,
    pub requester: ActorId,
    pub status: ApprovalStatus,
    pub decision: Option<Choice>,
    pub decided_by: Option<ActorId>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    /// The approval that a person edited to make this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<ApprovalId>,
    /// The approval of the edited call, once the status is `edited`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced_by: Option<ApprovalId>,
    /// Set on a subagent's: the task that a person sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<TaskRef>,
    #[serde(default)]
    pub routing: ApprovalRouting,
    /// Who has approved it so far.
    #[serde(default)]
    pub approved_by: Vec<ActorId>,
}

named! {
    /// Whom a held call is put to. Where rules differ, the later of these stands.
    pub enum Approver {
        /// The requester, or an admin.
        Requester,
        /// Anyone with this role or a higher one, as are the last two.
        Approver,
        /// The requester's manager or, if they have none, an admin.
        Manager,
        Admin,
        Owner,
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ApprovalRouting {
    pub to: Approver,
    /// How many different people must approve.
    pub needed: u8,
    pub other_than_requester: bool,
    /// The requester's manager, when the call was held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manager: Option<ActorId>,
    /// A rule asks for this, so each call is decided on its own: no grant is given for it, and none covers it.
    pub by_rule: bool,
}

impl Default for ApprovalRouting {
    fn default() -> Self {
        Self { to: Approver::Requester, needed: 1, other_than_requester: false, manager: None, by_rule: false }
    }
}

impl ApprovalRouting {
    /// An editor both writes a call and approves it, which is not enough where a rule wants a second person.
    pub fn takes_edits(&self) -> bool {
        self.needed == 1 && !self.other_than_requester
    }

    /// Whether the caller's approval counts.
    pub fn admits(&self, caller: &Context, requester: &ActorId) -> bool {
        let (role, is_requester) = (caller.role(), caller.actor == *requester);
        let is_addressed = match (self.to, &self.manager) {
            (Approver::Requester, _) => is_requester || role >= Role::Admin,
            (Approver::Approver, _) => role >= Role::Approver,
            // The manager may be away, or have left since.
            (Approver::Manager, Some(manager)) => caller.actor == *manager || (role >= Role::Admin && !is_requester),
            (Approver::Manager | Approver::Admin, _) => role >= Role::Admin,
            (Approver::Owner, _) => role == Role::Owner,
        };
        // An admin could otherwise make their own second approver.
        let is_person = caller.access.as_ref().is_none_or(|access| access.is_person);
        role >= Role::Member
            && is_addressed
            && (is_person || !self.by_rule)
            && !(is_requester && self.other_than_requester)
    }
}

/// Such as `an approver other than the requester`.
impl fmt::Display for ApprovalRouting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.to, &self.manager) {
            (Approver::Requester, _) if !self.other_than_requester => f.write_str("the requester or an admin")?,
            (Approver::Approver, _) => f.write_str("an approver")?,
            (Approver::Manager, Some(manager)) => write!(f, "{manager} or an admin")?,
            (Approver::Manager, None) => f.write_str("the requester's manager or, with none, an admin")?,
            (Approver::Owner, _) => f.write_str("an owner")?,
            _ => f.write_str("an admin")?,
        }
        if self.other_than_requester {
            f.write_str(" other than the requester")?;
        }
        if self.needed > 1 { write!(f, " ({} different people)", self.needed) } else { Ok(()) }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetApproval {
    pub id: ApprovalId,
}

/// Newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListApprovals {
    pub status: Option<ApprovalStatus>,
    /// Also takes those of the subagents beneath the session.
    pub session_id: Option<SessionId>,
    pub page: PageRequest,
}

/// Fails with `already_decided` unless the approval is pending. An edit is answered with the new call's approval.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ResolveApproval {
    pub id: ApprovalId,
    pub decision: Choice,
    /// The same on each retry of one request, which is therefore no second decision.
    pub ticket: String,
    /// All of the arguments that the call is to have instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
}

/// Checks an edit of a pending approval and describes it, and changes nothing.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PreviewEdit {
    pub id: ApprovalId,
    pub arguments: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EditPreview {
    /// Above the approval's own, the edited call waits for a decision of its own.
    pub tier: Tier,
    /// Why it has that tier, or the rule that decides it.
    pub reason: String,
    pub summary: String,
    pub diff: Option<String>,
}

/// Standing leave: from a `session` or an `always` decision, or for a schedule.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    pub id: GrantId,
    pub tool: String,
    /// The highest tier that it covers.
    pub tier: Tier,
    /// Set on a grant that covers one exact call in one session.
    pub session_id: Option<SessionId>,
    /// Set on a grant that covers one schedule's runs alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule_id: Option<ScheduleId>,
    pub granted_by: ActorId,
    /// Whose tasks it covers. `owner` stands for the built-in service account too.
    #[serde(default = "ActorId::owner")]
    pub holder: ActorId,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

/// The grants in force, newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListGrants {
    pub page: PageRequest,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RevokeGrant {
    pub id: GrantId,
}

/// One of the configuration's `[[rules]]`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rule {
    /// Rules that say the same have one id, wherever they stand in the file.
    pub id: RuleId,
    /// Its place in the file, from 1, as receipts name it.
    pub number: usize,
    /// A name or a glob.
    pub tool: String,
    pub decision: Decision,
    /// The highest tier that an `allow` covers.
    pub up_to: Option<Tier>,
    /// Set while the rule is out of force.
    pub revoked: Option<Revocation>,
    /// Set on an `ask` that says who approves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub routing: Option<ApprovalRouting>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Revocation {
    pub by: ActorId,
    pub at: Timestamp,
}

/// All of them, in the file's order.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListRules {}

/// Takes an `allow` rule out of force for the organisation. A repeat changes nothing.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RevokeRule {
    pub id: RuleId,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RestoreRule {
    pub id: RuleId,
}
