//! `chancery rules`.

use anyhow::Result;
use schemas::{RuleId, permissions::Rule};
use serde_json::json;

use super::{
    Format,
    api::Api,
    screen::line,
    table::{self, Cell},
};

pub(crate) type Args = super::Actions<Action>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the configuration's rules, in its order
    List,
    /// Take a rule that allows out of force, so that its calls are decided without it
    Revoke { id: RuleId },
    /// Put a revoked rule back in force
    Restore { id: RuleId },
}

pub(super) async fn run(args: Args, api: &Api) -> Result<()> {
    let path = match args.action.unwrap_or(Action::List) {
        Action::List => return list(api, args.format).await,
        Action::Revoke { id } => format!("/v1/rules/{id}/revoke"),
        Action::Restore { id } => format!("/v1/rules/{id}/restore"),
    };
    let rule: Rule = api.post(&path, &json!({})).await?;
    args.format.print(&rule, || format!("Rule {} ({}) is {}\n", rule.number, line(&rule.tool), standing(&rule)))
}

async fn list(api: &Api, format: Format) -> Result<()> {
    let rules: Vec<Rule> = api.list("/v1/rules", &[], None).await?;
    table::print(&rules, format.json, "No rules.", ["ID", "NUMBER", "TOOL", "DECISION", "UP TO", "STATUS"], |rule| {
        [
            Cell::new(&rule.id),
            Cell::new(rule.number),
            Cell::new(&rule.tool),
            Cell::new(rule.decision),
            Cell::new(rule.up_to.map(|tier| tier.to_string()).unwrap_or_default()),
            Cell::new(standing(rule)),
        ]
    })
}

fn standing(rule: &Rule) -> String {
    match (&rule.revoked, &rule.routing) {
        (Some(revoked), _) => format!("revoked by {}", revoked.by),
        (None, Some(routing)) => format!("in force; asks {routing}"),
        (None, None) => "in force".into(),
    }
}
