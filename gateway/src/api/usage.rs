//! What model calls used and cost.

use axum::body::Body;
use schemars::JsonSchema;
use schemas::{
    ActorId, Page, PageRequest, Problem, TaskId, Timestamp,
    day::Days,
    llm::{GetSpend, Spend},
    receipts::ExportPage,
    usage::{GetUsage, Grouping, ListModelCalls, ModelCall, Selection, UsageReport},
};
use serde::Deserialize;

use crate::{
    caller::Caller,
    failure::{Failure, Reply},
    paged::pieces,
    params::Params,
    spreadsheet::{self, Spreadsheet},
};

/// A query that selects calls. serde cannot flatten one struct into another that denies unknown fields.
macro_rules! selecting {
    ($name:ident { $($more:tt)* }) => {
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub(super) struct $name {
            /// The first day, in UTC: `2026-12-01`, `2026-12`, `7d`, `yesterday`. By default the range has 30 days.
            since: Option<String>,
            /// The last day, which is included. By default, today.
            until: Option<String>,
            /// The provider's name for a model.
            model: Option<String>,
            agent: Option<String>,
            person: Option<ActorId>,
            $($more)*
        }

        impl $name {
            fn selection(&self) -> Result<Selection, Problem> {
                let days = Days::between(self.since.as_deref(), self.until.as_deref(), Timestamp::now())?;
                Ok(Selection { days, model: self.model.clone(), agent: self.agent.clone(), person: self.person.clone() })
            }
        }
    };
}

selecting!(UsageFilter {});
selecting!(CallFilter {
    /// Only this task's own calls: all of them, unless `since` is given.
    task_id: Option<TaskId>,
    /// The `next` of the page before.
    cursor: Option<String>,
});
selecting!(ExportFilter {
    /// A row for each of these. Without it, a row for each call, newest first.
    by: Option<Grouping>,
});

pub(super) async fn get_spend(caller: Caller, Params(request): Params<GetSpend>) -> Reply<Spend> {
    caller.relay(&request).await
}

pub(super) async fn get_usage(caller: Caller, Params(filter): Params<UsageFilter>) -> Reply<UsageReport> {
    caller.relay(&GetUsage { selection: filter.selection()? }).await
}

pub(super) async fn list_model_calls(caller: Caller, Params(mut filter): Params<CallFilter>) -> Reply<Page<ModelCall>> {
    if filter.task_id.is_some() {
        filter.since.get_or_insert_with(|| Timestamp::default().to_string());
    }
    let (selection, page) = (filter.selection()?, PageRequest { cursor: filter.cursor });
    caller.relay(&ListModelCalls { selection, task_id: filter.task_id, in_bulk: false, page }).await
}

pub(super) async fn export_usage(caller: Caller, Params(filter): Params<ExportFilter>) -> Result<Spreadsheet, Failure> {
    let selection = filter.selection()?;
    let range = format!("{}-to-{}", selection.days.since, selection.days.until);
    if let Some(by) = filter.by {
        let sums = spreadsheet::sums(by, caller.ask(&GetUsage { selection }).await?.by(by))?;
        return Ok(Spreadsheet { name: format!("usage-by-{by}-{range}"), body: sums.into() });
    }
    let fetch = move |cursor: Option<String>| {
        let (caller, selection, is_first) = (caller.clone(), selection.clone(), cursor.is_none());
        async move {
            let request = ListModelCalls { selection, task_id: None, in_bulk: true, page: PageRequest { cursor } };
            let Page { items, next } = caller.ask(&request).await?;
            Ok::<_, Problem>(ExportPage { lines: spreadsheet::calls(&items, is_first)?, next })
        }
    };
    // The first page comes before the status line, so that most failures are ordinary problems.
    let first = fetch(None).await?;
    Ok(Spreadsheet { name: format!("model-calls-{range}"), body: Body::from_stream(pieces(first, fetch)) })
}
