//! `chancery usage`.

use anyhow::Result;
use schemas::{
    ActorId, TaskId, Timestamp,
    day::{Days, InvalidDay},
    llm::Tally,
    money::Money,
    usage::{Grouping, ModelCall, UsageGroup, UsageReport},
};

use super::{
    Format,
    api::{Api, Query},
    one_of,
    screen::{self, BAD, BOLD, DIM, PLAIN, paint},
    table::{self, Cell},
};

/// A hundredth of a cent.
const FINEST_NANOS: u64 = 100_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only the sums by this [default: all four]
    #[arg(long, value_parser = one_of::<Grouping>(Grouping::NAMES))]
    by: Option<Grouping>,
    /// The first day, in UTC: 2026-12-01, 2026-12, "1 Dec", 7d, yesterday, "last month" [default: 30 days in all]
    #[arg(long, value_name = "DAY", value_parser = day, allow_hyphen_values = true)]
    since: Option<String>,
    /// The last day, which is included [default: today]
    #[arg(long, value_name = "DAY", value_parser = day, allow_hyphen_values = true)]
    until: Option<String>,
    /// Only this model's calls
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Only this agent's
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only this person's
    #[arg(long, value_name = "ID")]
    person: Option<ActorId>,
    /// List the calls themselves, newest first
    #[arg(long, conflicts_with = "by")]
    calls: bool,
    /// List one task's own calls
    #[arg(long, value_name = "ID", conflicts_with_all = ["by", "csv"])]
    task: Option<TaskId>,
    /// List at most this many calls
    #[arg(long, short = 'n', value_name = "N", default_value_t = 50, conflicts_with_all = ["by", "csv"])]
    limit: usize,
    /// Print CSV: the sums that --by names, or else every call
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    format: Format,
}

/// The installation's clock says what the text means. This only refuses it early.
fn day(text: &str) -> Result<String, InvalidDay> {
    Days::named(text, Timestamp::now()).map(|_| text.to_owned())
}

pub(super) async fn run(args: Args, api: &Api) -> Result<()> {
    let mut query = vec![
        ("since", args.since),
        ("until", args.until),
        ("model", args.model),
        ("agent", args.agent),
        ("person", args.person.map(|id| id.to_string())),
    ];
    if args.csv {
        query.push(("by", args.by.map(|by| by.to_string())));
        return api.export("/v1/usage/export", &query).await;
    }
    if args.calls || args.task.is_some() {
        query.push(("task_id", args.task.map(|id| id.to_string())));
        return list_calls(api, &query, args.limit, args.format).await;
    }
    let report: UsageReport = api.get_with("/v1/usage", &query).await?;
    match args.by {
        Some(by) if args.format.json => screen::print_json(&report.by(by)),
        None if args.format.json => screen::print_json(&report),
        by => print_report(&report, by),
    }
}

fn print_report(report: &UsageReport, only: Option<Grouping>) -> Result<()> {
    let (total, range) = (report.total, report.range());
    if total.calls == 0 {
        screen::note(DIM, format_args!("No model calls: {range}, UTC."));
        return Ok(());
    }
    let (cost, calls, tokens) = (paint(BOLD, total.cost_in_words(dollars)), total.calls, total.tokens());
    screen::print(&format!("{range}, UTC: cost {cost}, calls {calls}, tokens {tokens}\n"))?;
    for by in Grouping::ALL.into_iter().filter(|&by| only.is_none_or(|only| only == by)) {
        let heading = by.to_string().to_uppercase();
        let headings = [heading.as_str(), "CALLS", "FAILED", "INPUT", "CACHED", "OUTPUT", "COST"];
        screen::print("\n")?;
        table::print(report.by(by), false, "", headings, |UsageGroup { name, tally }| {
            [
                Cell::new(if name.is_empty() { "-" } else { name }),
                Cell::number(tally.calls),
                Cell::number(tally.failed_calls),
                Cell::number(tally.input_tokens),
                Cell::number(tally.cached_input_tokens),
                Cell::number(tally.output_tokens),
                Cell::number(tally.cost_in_words(dollars)),
            ]
        })?;
    }
    explain(&total);
    Ok(())
}

fn explain(&Tally { calls, estimated_calls, unpriced_calls, .. }: &Tally) {
    if estimated_calls > 0 {
        screen::note(DIM, format_args!("Estimated (~): {estimated_calls} of {calls} calls reported no usage."));
    }
    if unpriced_calls > 0 {
        let remedy = "set the model's `price` in the configuration";
        screen::note(DIM, format_args!("Unknown: {unpriced_calls} of {calls} calls had no price; {remedy}."));
    }
}

async fn list_calls(api: &Api, query: Query<'_>, limit: usize, format: Format) -> Result<()> {
    let calls: Vec<ModelCall> = api.list("/v1/usage/calls", query, Some(limit)).await?;
    let headings = ["ENDED", "PERSON", "TASK", "MODEL", "OUTCOME", "INPUT", "OUTPUT", "COST"];
    table::print(&calls, format.json, "No model calls.", headings, |call| {
        let mark = if call.estimated { "~" } else { "" };
        [
            Cell::time(call.ended_at),
            Cell::new(&call.person),
            Cell::new(call.task_id.as_ref().map_or("-", TaskId::as_str)),
            Cell::new(&call.model),
            Cell::styled(if call.outcome == "completed" { PLAIN } else { BAD }, &call.outcome),
            Cell::number(format_args!("{mark}{}", call.input_tokens)),
            Cell::number(format_args!("{mark}{}", call.output_tokens)),
            Cell::number(call.cost.map_or_else(|| "unknown".into(), |cost| format!("{mark}{}", dollars(cost)))),
        ]
    })
}

/// Rounded up, so that a small cost never reads as none.
fn dollars(amount: Money) -> String {
    let parts = amount.nanos().div_ceil(FINEST_NANOS);
    format!("${}.{:04}", parts / 10_000, parts % 10_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_cost_never_reads_as_none() {
        let shown = [0, 1, 12_500_000_000].map(|nanos| dollars(Money::from_nanos(nanos)));
        assert_eq!(shown, ["$0.0000", "$0.0001", "$12.5000"]);
    }
}
