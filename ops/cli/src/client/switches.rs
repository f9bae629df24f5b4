//! `chancery kill-switches`.

use anyhow::Result;
use schemas::{
    SwitchId,
    containment::{KillSwitch, SwitchScope, ThrowSwitch},
};

use super::{
    api::Api,
    one_of,
    screen::line,
    table::{self, Cell},
};

pub(crate) type Args = super::Actions<Action>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the switches that are on
    List,
    /// Stop all work in a scope until the switch is lifted
    Throw {
        #[arg(ignore_case = true, value_parser = one_of::<SwitchScope>(SwitchScope::NAMES))]
        scope: SwitchScope,
        /// An agent's handle, or a name or glob of tools or models
        target: Option<String>,
        /// Shown to those whose work it stops, and kept in the audit log
        #[arg(long, short)]
        reason: String,
        /// For a tool or a model: in every organisation
        #[arg(long)]
        everywhere: bool,
    },
    /// Let work start again
    Lift { id: SwitchId },
}

pub(super) async fn run(Args { action, format }: Args, api: &Api) -> Result<()> {
    match action.unwrap_or(Action::List) {
        Action::List => {
            let switches: Vec<KillSwitch> = api.list("/v1/kill-switches", &[], None).await?;
            table::print(&switches, format.json, "No switch is on.", ["ID", "STOPS", "SINCE", "BY", "REASON"], |it| {
                [
                    Cell::new(&it.id),
                    Cell::new(it.subject()),
                    Cell::time(it.created_at),
                    Cell::new(&it.thrown_by),
                    Cell::prose(&it.reason),
                ]
            })
        }
        Action::Throw { scope, target, reason, everywhere } => {
            let on: KillSwitch =
                api.post("/v1/kill-switches", &ThrowSwitch { scope, target, everywhere, reason }).await?;
            let undo = format!("{} kill-switches lift {}", api.program, on.id);
            format.print(&on, || format!("Stopped {}. `{undo}` lets it work again.\n", line(on.subject())))
        }
        Action::Lift { id } => {
            let lifted: KillSwitch = api.delete(&format!("/v1/kill-switches/{id}")).await?;
            format.print(&lifted, || format!("Lifted the switch on {}\n", line(lifted.subject())))
        }
    }
}
