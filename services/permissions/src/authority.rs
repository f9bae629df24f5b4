//! The outside authority. It is asked about each call that the policy does not deny, and can only be stricter.

use std::time::Duration;

use anyhow::Context as _;
use kit::{
    config::{self, Config, read_secret},
    webhook::Webhook,
};
use schemas::{Context, call::ToolCall, receipts::Decision, text};
use serde::Deserialize;
use serde_json::json;

use crate::policy::{Assessment, Ruling};

const MAX_REASON_BYTES: usize = 500;

pub(crate) struct Authority(Webhook);

#[derive(Deserialize)]
struct Answer {
    decision: Decision,
    reason: Option<String>,
}

impl Authority {
    pub(crate) fn of(config: &Config) -> anyhow::Result<Option<Self>> {
        let open = |config::Authority { url, token_env, token_file, timeout_seconds }: &_| {
            let token = read_secret("token", token_env.as_deref(), token_file.as_deref(), &config::variable)?;
            Webhook::new(url, token, Duration::from_secs(timeout_seconds.get().into())).map(Self)
        };
        config.authority.as_ref().map(open).transpose().context("[authority]")
    }

    pub(crate) async fn consult(&self, context: &Context, call: &ToolCall, assessment: &Assessment) -> Ruling {
        let question = json!({
            "org": context.org, "person": context.actor, "workspace": context.workspace, "agent": call.agent,
            "session_id": call.session_id, "task_id": call.task_id, "call_id": call.id,
            "tool": call.tool, "arguments": call.arguments, "tier": assessment.tier,
            "label": assessment.label, "untrusted": call.exposure.untrusted,
            "decision": assessment.ruling.decision, "basis": assessment.ruling.basis,
        });
        match self.0.post(question.to_string()).await.and_then(|body| Ok(serde_json::from_slice(&body)?)) {
            Ok(Answer { decision, reason }) => {
                let why =
                    reason.map(|reason| format!(": {}", text::preview(reason.trim_end_matches('.'), MAX_REASON_BYTES)));
                let verdict = if decision == Decision::Deny { "was denied by" } else { "is held by" };
                Ruling::new(
                    decision,
                    "authority",
                    format!("The call {verdict} the outside authority{}.", why.unwrap_or_default()),
                )
            }
            Err(error) => {
                tracing::warn!(call = %call.id, "the authority gave no decision: {error:#}");
                let reason = "The call was denied: the outside authority gave no decision.";
                Ruling::new(Decision::Deny, "authority:unreachable", reason)
            }
        }
    }
}
