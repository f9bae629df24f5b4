//! Who spent what: the ledger's sums over a range of days, its rows, and the cost of tasks.

use std::{cmp::Reverse, sync::Arc};

use bus::Request;
use schemas::{
    Page, Problem,
    day::Days,
    llm::Tally,
    usage::{GetTaskSpend, GetUsage, Grouping, ListModelCalls, ModelCall, TaskSpend, UsageReport},
};

use crate::Llm;

pub(crate) async fn get_usage(llm: Arc<Llm>, request: Request<GetUsage>) -> Result<UsageReport, Problem> {
    let selection = &request.body.selection;
    selection.validate()?;
    let mut groups = llm.store.of(&request.context).groups(selection).await?;
    groups.sort_by(|(_, one), (_, other)| one.name.cmp(&other.name));
    let [days, mut models, mut agents, mut people] = Grouping::ALL
        .map(|wanted| groups.extract_if(.., |(kind, _)| *kind == wanted).map(|(_, group)| group).collect::<Vec<_>>());
    for groups in [&mut models, &mut agents, &mut people] {
        groups.sort_by_key(|group| Reverse((group.tally.known_cost, group.tally.tokens())));
    }
    let mut total = Tally::default();
    for day in &days {
        total += day.tally;
    }
    let Days { since, until } = selection.days;
    Ok(UsageReport { since, until, total, days, models, agents, people })
}

pub(crate) async fn list_calls(llm: Arc<Llm>, request: Request<ListModelCalls>) -> Result<Page<ModelCall>, Problem> {
    request.body.selection.validate()?;
    llm.store.of(&request.context).calls(&request.body).await
}

pub(crate) async fn get_task_spend(llm: Arc<Llm>, request: Request<GetTaskSpend>) -> Result<TaskSpend, Problem> {
    Ok(TaskSpend { tasks: llm.store.of(&request.context).task_tallies(&request.body.tasks).await? })
}
