//! The index of skills, for a prompt. No task waits long for it.

use std::{sync::Arc, time::Duration};

use schemas::{
    Context,
    event::Submission,
    llm::ToolDefinition,
    models::Traits,
    schedules,
    skills::{self, GetSkillIndex, READING_TOOLS},
};

use crate::Sessions;

const PATIENCE: Duration = Duration::from_secs(3);

/// In a smaller window, the definitions of the tools for skills and schedules would crowd the conversation out.
const ROOMY_WINDOW: u64 = 8192;

/// Without those tools if the window is small, but for any that the task's agent lists by name.
pub(crate) fn within_window(tools: Arc<[ToolDefinition]>, task: &Submission, traits: &Traits) -> Arc<[ToolDefinition]> {
    if traits.context_tokens.is_none_or(|window| window >= ROOMY_WINDOW) {
        return tools;
    }
    let is_extra =
        |name: &str| READING_TOOLS.contains(&name) || ["skill_manage", "learn", schedules::TOOL].contains(&name);
    let is_listed = |name: &String| task.charter.iter().any(|charter| charter.definition.tools.contains(name));
    tools.iter().filter(|tool| !is_extra(&tool.name) || is_listed(&tool.name)).cloned().collect()
}

/// All that an index depends on.
pub(crate) type IndexKey = (Context, GetSkillIndex);

impl Sessions {
    /// Empty while `skills` is away.
    pub(crate) async fn skill_index(&self, task: &Submission, context_tokens: Option<u64>) -> Arc<String> {
        let own = task.charter.as_ref().map_or(&[][..], |charter| &charter.definition.skills);
        let among = skills::within(own, task.parent.as_ref().map_or(&[], |parent| &parent.terms.skills));
        // A rehearsal may be given a version that is only staged.
        let errand = task.requester.errand.clone().filter(|_| task.requester.is_rehearsal());
        let key =
            (Context { traceparent: None, errand, ..task.requester.clone() }, GetSkillIndex { among, context_tokens });
        let load = async || {
            let index = self.ask_within(&key.0, &key.1, Duration::ZERO, PATIENCE).await;
            Ok(index.inspect_err(|problem| tracing::warn!(%problem, "tasks go on without skills")).unwrap_or_default())
        };
        self.skill_indexes.get(&key, load).await.unwrap_or_default()
    }
}
