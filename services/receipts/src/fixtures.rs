//! Requests for the tests to send.

use proptest::test_runner::{Config, RngSeed};
use schemas::{
    Digest, Timestamp,
    call::{LogPosition, Tier, ToolCall, ToolOutput},
    receipts::{Admit, Decision, RecordDecision, RecordOutcome, RenewLease, Resolution, ResolveEffect},
    task::Surface,
};
use serde_json::json;

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() }
}

pub(crate) fn at(seconds: i64) -> Timestamp {
    Timestamp::from_millis(1_800_000_000_000 + seconds * 1000)
}

#[derive(Debug, Clone)]
pub(crate) struct Call {
    pub call: ToolCall,
    pub tier: Tier,
    pub version: u32,
}

pub(crate) fn write(session: &str, name: &str) -> Call {
    let call = ToolCall {
        remit: None,
        id: format!("call_{session}_{name}").parse().unwrap(),
        session_id: session.parse().unwrap(),
        task_id: "tsk_1".parse().unwrap(),
        position: LogPosition { reply: 1, message_id: "msg_1".parse().unwrap() },
        tool: "fs_write".into(),
        arguments: json!({"path": "secret-path\0é"}),
        surface: Surface::Http,
        agent: "default".into(),
        mandate: None,
        exposure: Default::default(),
    };
    Call { call, tier: Tier::Write, version: 1 }
}

pub(crate) fn read(session: &str, name: &str) -> Call {
    let call = ToolCall { tool: "fs_read".into(), ..write(session, name).call };
    Call { call, tier: Tier::Read, version: 1 }
}

pub(crate) fn output(attempt: u32) -> ToolOutput {
    ToolOutput::untrusted(format!("secret-output {attempt}"))
}

impl Call {
    pub(crate) fn in_reply(mut self, reply: u64, message: &str) -> Self {
        self.call.position = LogPosition { reply, message_id: message.parse().unwrap() };
        self
    }

    pub(crate) fn fingerprint(&self) -> Digest {
        Digest::of_json(&(&self.call.tool, self.version, &self.call.arguments))
    }

    pub(crate) fn decision(&self, decision: Decision) -> RecordDecision {
        let (call, fingerprint, tier) = (self.call.clone(), self.fingerprint(), self.tier);
        RecordDecision {
            call,
            fingerprint,
            tier,
            decision,
            basis: "rule:1".into(),
            approvers: Vec::new(),
            epoch: None,
            label: None,
        }
    }

    /// Reads are idempotent, and writes are not.
    pub(crate) fn admit(&self, ticket: &str) -> Admit {
        let (call, fingerprint, idempotent) = (self.call.clone(), self.fingerprint(), self.tier == Tier::Read);
        Admit { call, fingerprint, idempotent, instance: "ins_tools".parse().unwrap(), ticket: ticket.into() }
    }

    pub(crate) fn renewal(&self, attempt: u32) -> RenewLease {
        RenewLease { call_id: self.call.id.clone(), attempt }
    }

    pub(crate) fn outcome(&self, attempt: u32) -> RecordOutcome {
        let (session_id, call_id) = (self.call.session_id.clone(), self.call.id.clone());
        RecordOutcome { session_id, call_id, attempt, output: output(attempt) }
    }

    pub(crate) fn resolution(&self, resolution: Resolution, ticket: &str) -> ResolveEffect {
        ResolveEffect { id: self.call.id.clone(), resolution, ticket: ticket.into() }
    }
}
