//! Reading the ledger. Sums come from the tallies, and rows from an index, so neither slows as the ledger grows.

use std::{collections::BTreeMap, str::FromStr};

use kit::{
    params, sql,
    sql::{Row, Statement},
};
use schemas::{
    Page, Problem, TaskId, Timestamp,
    day::Day,
    llm::Tally,
    money::Money,
    page::PAGE_SIZE,
    usage::{Grouping, ListModelCalls, ModelCall, Selection, UsageGroup},
};

use super::{
    Ledger,
    tallies::{SUMS, tally},
};

/// Such a page is still one message on the bus.
const BULK_PAGE_SIZE: usize = 1000;
/// Far fewer than the parameters that a statement may have.
const TASKS_AT_ONCE: usize = 1000;
const CALLS: &str = "
SELECT message_id, started_at, ended_at, actor, agent, session_id, task_id, parent_task_id, purpose, model, model_name,
    provider, outcome, input_tokens, cached_input_tokens, cache_write_tokens, output_tokens, estimated, cost
FROM model_calls";

impl Ledger<'_> {
    /// Every grouping's sums, in no order. One statement reads them, so they agree with each other.
    pub(crate) async fn groups(&self, selection: &Selection) -> Result<Vec<(Grouping, UsageGroup)>, Problem> {
        let (mut select, millis) = (sql!(""), selection.days.millis());
        for head in [
            "SELECT 'day' AS kind, CAST(starts_at AS TEXT) AS name,",
            "UNION ALL SELECT 'model', model,",
            "UNION ALL SELECT 'agent', agent,",
            "UNION ALL SELECT 'person', actor,",
        ] {
            select = select.and(head, params![]).and(SUMS, params![]).and(
                "FROM tallies WHERE org = ? AND period = ? AND starts_at >= ? AND starts_at < ?",
                params![&self.context.org, Day::MILLIS, millis.start, millis.end],
            );
            select = narrow(self.own(select), selection).and("GROUP BY 2", params![]);
        }
        self.store.database.fetch_all(select).await?.iter().map(group).collect()
    }

    pub(crate) async fn calls(&self, request: &ListModelCalls) -> Result<Page<ModelCall>, Problem> {
        let size = if request.in_bulk { BULK_PAGE_SIZE } else { PAGE_SIZE };
        let rows = self.store.database.fetch_all(self.page_of_calls(sql!(CALLS), request, size)?).await?;
        let calls = rows.iter().map(call).collect::<Result<_, _>>()?;
        Ok(Page::of_size(size, calls, |call: &ModelCall| (call.ended_at, call.id.as_str())))
    }

    fn page_of_calls(&self, select: Statement, request: &ListModelCalls, size: usize) -> Result<Statement, Problem> {
        let millis = request.selection.days.millis();
        // With two upper bounds, SQLite may seek to the wrong one, and read every earlier page again.
        let (before, id) = request.page.before()?.min((millis.end, String::new()));
        let select =
            select.and("WHERE org = ? AND (ended_at, message_id) < (?, ?)", params![&self.context.org, before, id]);
        let select = match &request.task_id {
            None => select.and("AND ended_at >= ?", params![millis.start]),
            // Given both ends of a range, SQLite reads all of its calls, and not the task's.
            Some(task) => select.and("AND task_id = ? AND ended_at + 0 >= ?", params![task, millis.start]),
        };
        let order = "ORDER BY ended_at DESC, message_id DESC LIMIT ?";
        Ok(narrow(self.own(select), &request.selection).and(order, params![size + 1]))
    }

    pub(crate) async fn task_tallies(&self, tasks: &[TaskId]) -> Result<BTreeMap<TaskId, Tally>, Problem> {
        let mut tallies = BTreeMap::new();
        for tasks in tasks.chunks(TASKS_AT_ONCE) {
            let select = sql!("SELECT task_id,").and(SUMS, params![]).and(
                "FROM (SELECT task_id, 1 AS calls,
                     CASE WHEN outcome IN ('completed', 'abandoned') THEN 0 ELSE 1 END AS failed_calls,
                     estimated AS estimated_calls, CASE WHEN cost IS NULL THEN 1 ELSE 0 END AS unpriced_calls,
                     input_tokens, cached_input_tokens, output_tokens, COALESCE(cost, 0) AS known_cost
                 FROM model_calls WHERE org = ? AND task_id IN",
                params![&self.context.org],
            );
            let select =
                select.rows([tasks.iter().map(Into::into).collect()]).and(") AS each_call GROUP BY 1", params![]);
            for row in self.store.database.fetch_all(select).await? {
                tallies.insert(row.parse("task_id")?, tally(&row)?);
            }
        }
        Ok(tallies)
    }
}

/// The tallies and the calls name these columns alike.
fn narrow(mut select: Statement, selection: &Selection) -> Statement {
    for (clause, value) in [
        ("AND model = ?", selection.model.as_deref()),
        ("AND agent = ?", selection.agent.as_deref()),
        ("AND actor = ?", selection.person.as_ref().map(|person| person.as_str())),
    ] {
        if let Some(value) = value {
            select = select.and(clause, params![value]);
        }
    }
    select
}

fn group(row: &Row) -> Result<(Grouping, UsageGroup), Problem> {
    let grouping = row.parse("kind")?;
    let name = match grouping {
        Grouping::Day => Day::of(Timestamp::from_millis(row.parse("name")?)).to_string(),
        _ => row.text("name")?,
    };
    Ok((grouping, UsageGroup { name, tally: tally(row)? }))
}

fn call(row: &Row) -> Result<ModelCall, Problem> {
    Ok(ModelCall {
        id: row.parse("message_id")?,
        started_at: row.time("started_at")?,
        ended_at: row.time("ended_at")?,
        person: row.parse("actor")?,
        agent: unless_empty(row, "agent")?,
        session_id: unless_empty(row, "session_id")?,
        task_id: unless_empty(row, "task_id")?,
        parent_task_id: row.optional("parent_task_id", Row::parse)?,
        purpose: row.text("purpose")?,
        model: row.text("model")?,
        model_name: unless_empty(row, "model_name")?,
        provider: unless_empty(row, "provider")?,
        outcome: row.text("outcome")?,
        input_tokens: row.integer("input_tokens")?,
        cached_input_tokens: row.integer("cached_input_tokens")?,
        cache_write_tokens: row.integer("cache_write_tokens")?,
        output_tokens: row.integer("output_tokens")?,
        estimated: row.integer::<u8>("estimated")? != 0,
        cost: row.optional("cost", Row::integer)?.map(Money::from_nanos),
    })
}

fn unless_empty<T: FromStr<Err: std::fmt::Display>>(row: &Row, column: &str) -> Result<Option<T>, Problem> {
    (!row.text(column)?.is_empty()).then(|| row.parse(column)).transpose()
}

#[cfg(test)]
mod tests;
