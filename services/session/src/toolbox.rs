//! The tools that `permissions` offers a task, kept in the forms that a turn needs.

use std::sync::Arc;

use schemas::{
    Problem,
    event::{OfferedTool, Submission},
    llm::{ArgumentSchema, ToolDefinition},
    permissions::{GetOffer, Offer},
    tools::ToolSpec,
};

use crate::Sessions;

/// The tools that one agent has for one person in one place, with the digests that a turn records.
pub(crate) struct Toolbox {
    definitions: Arc<[ToolDefinition]>,
    pub(crate) offer: Vec<OfferedTool>,
}

impl Toolbox {
    /// Of the tools that a task started with, those that are still here.
    pub(crate) fn definitions_of(&self, offered: &[OfferedTool]) -> Arc<[ToolDefinition]> {
        let find = |offered: &OfferedTool| self.definitions.iter().find(|tool| tool.name == offered.name).cloned();
        let is_unchanged = offered.iter().eq(self.offer.iter().filter(|tool| !tool.withheld));
        if is_unchanged { self.definitions.clone() } else { offered.iter().filter_map(find).collect() }
    }
}

impl Sessions {
    pub(crate) async fn toolbox(&self, task: &Submission) -> Result<Arc<Toolbox>, Problem> {
        let granted = task.charter.as_ref().map(|charter| charter.definition.tools.clone());
        let key = (task.requester.place(), task.requester.actor.clone(), GetOffer { granted });
        let load = async || {
            let Offer { tools, withheld } = self.ask(&task.requester, &key.2).await?;
            let entry =
                |tool: &ToolSpec, withheld| OfferedTool { name: tool.name.clone(), digest: tool.digest(), withheld };
            let offer =
                tools.iter().map(|tool| entry(tool, false)).chain(withheld.iter().map(|tool| entry(tool, true)));
            let offer = offer.collect();
            let definitions = tools.into_iter().map(|ToolSpec { name, description, parameters, .. }| ToolDefinition {
                name,
                description,
                parameters: ArgumentSchema::of(&parameters),
            });
            Ok(Toolbox { offer, definitions: definitions.collect() })
        };
        self.toolboxes.get(&key, load).await
    }
}
