//! What a receipt says, and how it is written as a line. `docs/receipts.md` is the specification.

use std::collections::BTreeMap;

use schemas::{
    ActorId, CallId, Digest, InstanceId, OrgId, QuestionId, SessionId, TaskId, Timestamp,
    call::{LogPosition, Tier},
    receipts::{Decision, Resolution},
    task::Surface,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The version of the receipt format. New kinds and new members do not raise it.
pub const VERSION: u32 = 1;
pub const SYSTEM_CHAIN: &str = "system";
const PAYLOAD_TYPE: &str = "application/vnd.chancery.receipt+json";

/// The prefix keeps a session that is called `system` off the system chain.
pub fn chain_name(session: Option<&SessionId>) -> String {
    session.map_or_else(|| SYSTEM_CHAIN.into(), |id| format!("session/{id}"))
}

pub(crate) fn session_of(chain: &str) -> Option<SessionId> {
    chain.strip_prefix("session/")?.parse().ok()
}

/// The last receipt of a chain, which commits to all before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub seq: u64,
    pub hash: Digest,
}

/// By the name of their chain.
pub type Heads = BTreeMap<String, Head>;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Fact {
    Boot {
        instance: InstanceId,
        release: &'static str,
        /// The address of the outside authority.
        #[serde(skip_serializing_if = "Option::is_none")]
        authority: Option<String>,
    },
    Decision {
        #[serde(flatten)]
        about: About,
        decision: Decision,
        tier: Tier,
        basis: String,
        requester: ActorId,
        approvers: Vec<ActorId>,
        surface: Surface,
        agent: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        agent_version: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        label: Option<String>,
        arguments_digest: Digest,
        fingerprint_digest: Digest,
    },
    Admission {
        #[serde(flatten)]
        about: About,
        attempt: u32,
        instance: InstanceId,
        idempotent: bool,
        position: LogPosition,
        fingerprint_digest: Digest,
    },
    Outcome {
        #[serde(flatten)]
        about: About,
        attempt: u32,
        is_error: bool,
        late: bool,
        result_digest: Digest,
        /// The layers of the sandbox that held.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        confinement: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        artifacts_digest: Option<Digest>,
    },
    Doubt {
        #[serde(flatten)]
        about: About,
        attempt: u32,
        cause: Doubt,
    },
    Resolution {
        #[serde(flatten)]
        about: About,
        attempt: u32,
        resolution: Resolution,
        resolver: ActorId,
    },
    /// Ends an attempt, in place of an outcome.
    Question {
        #[serde(flatten)]
        about: About,
        attempt: u32,
        question: QuestionId,
        expires_at: Timestamp,
        question_digest: Digest,
    },
    Answer {
        #[serde(flatten)]
        about: About,
        question: QuestionId,
        answerer: ActorId,
        answer_digest: Digest,
    },
    Expiry {
        #[serde(flatten)]
        about: About,
        question: QuestionId,
    },
    Note {
        topic: String,
        actor: ActorId,
        facts: BTreeMap<String, String>,
    },
    Checkpoint {
        heads: Heads,
    },
    /// Ends an export. It belongs to no chain.
    Seal {
        heads: Heads,
    },
    /// On no chain.
    Slice(Stretch),
    /// The head of each organisation's system chain, just after a checkpoint. On no chain.
    InstallationCheckpoint {
        orgs: BTreeMap<OrgId, Head>,
    },
}

/// Vouches that the lines since the last such one are all that the selection finds in a stretch of receipts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub selection: Value,
    /// With one, positions are `seq` on its chain. Without, they are `serial`.
    pub session: Option<SessionId>,
    pub after: u64,
    pub through: u64,
    /// Of the list of those lines' hashes.
    pub lines_digest: Digest,
    /// There was nothing beyond it.
    pub last: bool,
}

/// What one call's digests stand for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Disclosure {
    pub call: CallId,
    pub salt: String,
    pub arguments: Value,
    /// By attempt.
    pub results: BTreeMap<u32, String>,
}

pub fn salted(salt: &str, label: &str, value: &impl Serialize) -> Digest {
    Digest::of_json(&(salt, label, value))
}

/// The call that a receipt is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct About {
    pub call: CallId,
    pub task: TaskId,
    pub tool: String,
}

/// Why a person has to say what happened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    LeaseLapsed,
    LogBehindLedger,
}

/// A fact on its way to a chain.
#[derive(Debug, Clone, PartialEq)]
pub struct Draft {
    /// Without one, it goes on the system chain.
    pub session: Option<SessionId>,
    pub fact: Fact,
    pub signed: bool,
}

/// Where a receipt stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    /// Counts the receipts of the whole organisation, so that a missing chain leaves a gap.
    pub serial: u64,
    pub chain: String,
    pub seq: u64,
    pub prev: Option<Digest>,
}

#[derive(Serialize)]
pub(crate) struct Payload<'a> {
    pub v: u32,
    pub org: &'a OrgId,
    pub at: Timestamp,
    /// Inside the hashed text, so that a signed receipt cannot pass as an unsigned one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keyid: Option<&'a str>,
    #[serde(flatten)]
    pub link: Option<&'a Link>,
    #[serde(flatten)]
    pub fact: &'a Fact,
}

pub(crate) fn line(payload: &str, hash: Digest, signature: Option<&str>) -> String {
    match signature {
        Some(signature) => format!(r#"{{"hash":"{hash}","payload":{payload},"sig":"{signature}"}}"#),
        None => format!(r#"{{"hash":"{hash}","payload":{payload}}}"#),
    }
}

/// DSSE's pre-authentication encoding: the bytes that a signature covers.
pub(crate) fn signed_bytes(payload: &str) -> Vec<u8> {
    format!("DSSEv1 {} {PAYLOAD_TYPE} {} {payload}", PAYLOAD_TYPE.len(), payload.len()).into_bytes()
}
