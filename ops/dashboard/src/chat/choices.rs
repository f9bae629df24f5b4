//! What someone chooses for a new chat: its agent, its workspace and who sees it.

use askama::Template;
use schemas::{
    GroupId,
    agents::{Agent, ListAgents},
    groups::{Group, GroupKind, ListGroups},
    task::NewTask,
};
use serde::Deserialize;

use crate::{input::unless_blank, visitor::Visitor};

#[derive(Clone, Default, Deserialize)]
pub(super) struct Chosen {
    #[serde(default, deserialize_with = "unless_blank")]
    agent: Option<String>,
    #[serde(default, deserialize_with = "unless_blank")]
    workspace: Option<GroupId>,
    #[serde(default, deserialize_with = "unless_blank")]
    visibility: Option<String>,
}

impl Chosen {
    fn is_in(&self, workspace: &Group) -> bool {
        self.workspace.as_ref() == Some(&workspace.id)
    }

    pub(super) fn task(&self) -> NewTask {
        let Self { agent, workspace, visibility } = self.clone();
        NewTask { agent, workspace, visibility, ..NewTask::default() }
    }
}

#[derive(Template)]
#[template(path = "chat/choices.html")]
pub(super) struct Choices {
    agents: Vec<Agent>,
    workspaces: Vec<Group>,
    rings: Vec<(String, String)>,
    chosen: Chosen,
}

impl askama::filters::HtmlSafe for Choices {}

impl Choices {
    /// A chat can begin without the lists of a service that is down.
    pub(super) async fn read(visitor: &Visitor, chosen: Chosen) -> Self {
        let workspaces = ListGroups { kind: GroupKind::Workspace, matching: None, window: Default::default() };
        let agents = ListAgents::default();
        let (agents, workspaces) = tokio::join!(visitor.read(&agents), visitor.read(&workspaces));
        let (agents, workspaces) = (agents.map(|page| page.items), workspaces.map(|listing| listing.items));
        Self {
            agents: agents.unwrap_or_default(),
            workspaces: workspaces.unwrap_or_default(),
            rings: visitor.rings(),
            chosen,
        }
    }
}
