//! `chancery budgets`.

use anyhow::Result;
use reqwest::Method;
use schemas::{
    BudgetId,
    budgets::{Amount, Budget, Period, Scope, Standing, Terms},
    money::Money,
    usage::token_count,
};

use super::{
    Format,
    api::Api,
    one_of,
    screen::{PLAIN, WAITING},
    table::{self, Cell},
};

pub(crate) type Args = super::Actions<Action>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the budgets, with what has been spent of each
    List,
    /// Make a budget, or replace the one of that name
    Set(Setting),
    /// Remove a budget
    Remove { name: BudgetId },
}

#[derive(clap::Args)]
pub(crate) struct Setting {
    /// A name of your choice
    name: BudgetId,
    #[command(flatten)]
    limit: Limit,
    /// The period, in UTC. Without one, a task's budget lasts as long as the task
    #[arg(long, visible_alias = "per", ignore_case = true, value_parser = one_of::<Period>(&["day", "month"]))]
    period: Option<Period>,
    /// Whose calls count together
    #[arg(long, ignore_case = true, value_parser = one_of::<Scope>(&["org", "person", "agent", "task"]), default_value = "org")]
    scope: Scope,
    /// One person, agent or task. Without it, each has the whole limit
    #[arg(long, value_name = "ID", requires = "scope")]
    subject: Option<String>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Limit {
    /// The limit in US dollars, such as 25 or 0.50
    #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true)]
    dollars: Option<Money>,
    /// The limit in tokens, such as 200000, 200k or 1.5M
    #[arg(long, value_name = "N", value_parser = token_count, allow_negative_numbers = true)]
    tokens: Option<u64>,
}

pub(super) async fn run(args: Args, api: &Api) -> Result<()> {
    match args.action.unwrap_or(Action::List) {
        Action::List => list(api, args.format).await,
        Action::Set(Setting { name, limit, period, scope, subject }) => {
            let limit = limit.dollars.map_or(Amount::Tokens(limit.tokens.unwrap_or_default()), Amount::Dollars);
            let terms = Terms { scope, subject, period, limit };
            let budget: Budget = api.send(Method::PUT, &format!("/v1/budgets/{name}"), &terms).await?;
            args.format.print(&budget, || format!("Set {name}: {}\n", budget.terms))
        }
        Action::Remove { name } => {
            let budget: Budget = api.delete(&format!("/v1/budgets/{name}")).await?;
            args.format.print(&budget, || format!("Removed {name}: {}\n", budget.terms))
        }
    }
}

/// A row for each subject that has spent from a budget.
async fn list(api: &Api, format: Format) -> Result<()> {
    let budgets: Vec<Budget> = api.list("/v1/budgets", &[], None).await?;
    if format.json {
        return format.print(&budgets, String::new);
    }
    let mut rows: Vec<(&Budget, Option<&Standing>)> = Vec::new();
    for budget in &budgets {
        rows.push((budget, budget.standings.first()));
        rows.extend(budget.standings.iter().skip(1).map(|standing| (budget, Some(standing))));
    }
    let none = format!("No budgets. Set one with: {} budgets set monthly --dollars 50 --period month", api.program);
    let headings = ["NAME", "ALLOWS", "SET BY", "SUBJECT", "SPENT", "USED", "RESERVED", "RESETS"];
    table::print(&rows, false, &none, headings, |&(budget, standing)| {
        let cell = |read: &dyn Fn(&Standing) -> String| standing.map_or_else(|| "-".into(), read);
        let style = if standing.is_some_and(|standing| standing.warning) { WAITING } else { PLAIN };
        [
            Cell::new(&budget.id),
            Cell::new(&budget.terms),
            Cell::new(budget.source),
            Cell::new(cell(&|standing| standing.subject.clone())),
            Cell::number(cell(&|standing| standing.spent_in_words(|amount| amount.to_string()))),
            Cell::styled(style, cell(&|standing| format!("{}%", standing.percent_of(&budget.terms)))).on_the_right(),
            Cell::number(cell(&|standing| standing.reserved.to_string())),
            budget.resets_at.map_or_else(|| Cell::new("never"), Cell::time),
        ]
    })
}
