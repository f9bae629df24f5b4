//! The options of `run` and `chat` that say who does a task, where, and who sees it.

use schemas::{GroupId, task::NewTask};

#[derive(Clone, clap::Args)]
pub(super) struct Setting {
    /// An agent's handle [default: the session's, or else `default`]
    #[arg(long, value_name = "HANDLE")]
    agent: Option<String>,
    /// Start the session in this workspace
    #[arg(long, short, value_name = "ID")]
    workspace: Option<GroupId>,
    /// Who sees a new session: private, team:ID, workspace or organisation [default: private]
    #[arg(long, value_name = "RING")]
    visibility: Option<String>,
    /// The label of the prompt and its attachments, such as confidential
    #[arg(long)]
    pub(super) label: Option<String>,
}

impl Setting {
    pub(super) fn task(&self) -> NewTask {
        let Self { agent, workspace, visibility, label } = self.clone();
        NewTask { agent, workspace, visibility, label, ..NewTask::default() }
    }
}
