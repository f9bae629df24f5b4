//! Puts a question to a person.

use anyhow::Context as _;
use schemars::JsonSchema;
use schemas::{
    call::{Tier, ToolOutput},
    questions::Inquiry,
};
use serde::Deserialize;

use crate::{
    membrane::AdmittedCall,
    tool::{Park, Plan, Tool},
};

pub(super) struct AskUser(pub(super) kit::config::Questions);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    question: String,
    /// Suggested answers
    choices: Option<Vec<String>>,
}

impl AskUser {
    fn inquiry(&self, Arguments { question, choices }: Arguments) -> Inquiry {
        let expire_seconds = self.0.expire_seconds.get();
        Inquiry { text: question, choices: choices.unwrap_or_default(), expire_seconds, memo: None }
    }
}

impl Tool for AskUser {
    type Arguments = Arguments;
    const NAME: &str = "ask_user";
    const DESCRIPTION: &str = "Ask the user what only they can tell you, and wait for the answer.";
    const TIER: Tier = Tier::Read;
    const IDEMPOTENT: bool = true;

    async fn preview(&self, arguments: Arguments) -> anyhow::Result<Plan> {
        let inquiry = self.inquiry(arguments);
        inquiry.validate()?;
        Ok(format!("Ask: {}", inquiry.text).into())
    }

    async fn run(&self, call: &AdmittedCall, arguments: Arguments) -> anyhow::Result<ToolOutput> {
        let resumption = call.resumption().ok_or_else(|| Park(self.inquiry(arguments)))?;
        let unanswered = "no one answered in time; go on without the answer if that is safe, or say what you need";
        // Whoever may answer may also send a prompt, so the answer is trusted as a prompt is.
        resumption.answer.as_ref().map(ToolOutput::report).context(unanswered)
    }
}
