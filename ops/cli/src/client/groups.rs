//! `chancery teams` and `chancery workspaces`.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use reqwest::Method;
use schemas::{
    ActorId, GroupId,
    groups::{Group, GroupFields, GroupKind},
    text::escape_controls,
};

use super::{
    api::Api,
    describe::{field, joined},
    screen::line,
    table::{self, Cell},
};

pub(crate) type Args = super::Actions<Action>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List those that you are in, or all of them for an admin or an auditor
    List,
    /// Show one, with its members
    Show { id: GroupId },
    /// Add one
    Add {
        name: String,
        #[command(flatten)]
        changes: Changes,
    },
    /// Rename one, or change its members or its instructions
    Set {
        id: GroupId,
        #[arg(long)]
        name: Option<String>,
        /// Take these accounts out
        #[arg(long, value_name = "IDS", value_delimiter = ',')]
        remove: Vec<ActorId>,
        #[command(flatten)]
        changes: Changes,
    },
    /// Remove one. What was shared with it stays, for admins and auditors
    Remove { id: GroupId },
}

#[derive(clap::Args)]
pub(crate) struct Changes {
    /// Put these accounts in
    #[arg(long, visible_alias = "members", value_name = "IDS", value_delimiter = ',')]
    add: Vec<ActorId>,
    /// For a workspace: a file of instructions that each of its tasks is given
    #[arg(long, value_name = "FILE")]
    instructions: Option<PathBuf>,
}

impl Changes {
    fn fields(self, name: Option<String>, remove: Vec<ActorId>) -> Result<GroupFields> {
        let read =
            |file: PathBuf| std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()));
        let instructions = self.instructions.map(read).transpose()?;
        Ok(GroupFields { name, instructions, add: self.add, remove, ..GroupFields::default() })
    }
}

pub(super) async fn run(kind: GroupKind, Args { action, format }: Args, api: &Api) -> Result<()> {
    let all = format!("/v1/{kind}s");
    let group: Group = match action.unwrap_or(Action::List) {
        Action::List => {
            let groups: Vec<Group> = api.list(&all, &[], None).await?;
            return table::print(&groups, format.json, &format!("No {kind}s."), ["ID", "MEMBERS", "NAME"], |group| {
                [Cell::new(&group.id), Cell::number(group.members.len()), Cell::prose(&group.name)]
            });
        }
        Action::Show { id } => api.get(&format!("{all}/{id}")).await?,
        Action::Add { name, changes } => api.post(&all, &changes.fields(Some(name), Vec::new())?).await?,
        Action::Set { id, name, remove, changes } => {
            api.send(Method::PATCH, &format!("{all}/{id}"), &changes.fields(name, remove)?).await?
        }
        Action::Remove { id } => {
            let group: Group = api.delete(&format!("{all}/{id}")).await?;
            return format.print(&group, || format!("Removed {id}\n"));
        }
    };
    format.print(&group, || {
        let mut text = format!("{} ({})\n", group.id, line(&group.name)) + &field("members", joined(&group.members));
        text.extend(
            Some(&group.instructions)
                .filter(|text| !text.is_empty())
                .map(|text| format!("\n{}\n", escape_controls(text))),
        );
        text
    })
}
