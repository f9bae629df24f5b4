//! The usage ledger as CSV, in which no text can pass for a formula.

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use schemas::{
    Problem,
    money::Money,
    usage::{Grouping, ModelCall, UsageGroup},
};
use serde_json::json;

use crate::openapi::{Describe, Operation};

/// The last four are the full-width forms, which some locales take too.
const FORMULA_STARTS: &str = "=+-@＝＋－＠";

/// A column's heading, and how to fill its cell.
type Column<T> = (&'static str, fn(&T) -> String);

const CALL_COLUMNS: &[Column<ModelCall>] = &[
    ("ended_at", |call| call.ended_at.to_string()),
    ("person", |call| call.person.to_string()),
    ("agent", |call| or_blank(&call.agent)),
    ("model", |call| call.model.clone()),
    ("purpose", |call| call.purpose.clone()),
    ("outcome", |call| call.outcome.clone()),
    ("input_tokens", |call| call.input_tokens.to_string()),
    ("cached_input_tokens", |call| call.cached_input_tokens.to_string()),
    ("cache_write_tokens", |call| call.cache_write_tokens.to_string()),
    ("output_tokens", |call| call.output_tokens.to_string()),
    ("estimated", |call| call.estimated.to_string()),
    ("cost_usd", |call| or_unknown(call.cost)),
    ("model_name", |call| or_blank(&call.model_name)),
    ("provider", |call| or_blank(&call.provider)),
    ("task_id", |call| or_blank(&call.task_id)),
    ("parent_task_id", |call| or_blank(&call.parent_task_id)),
    ("session_id", |call| or_blank(&call.session_id)),
    ("id", |call| call.id.to_string()),
    ("started_at", |call| call.started_at.to_string()),
];

const SUM_COLUMNS: &[Column<UsageGroup>] = &[
    ("calls", |group| group.tally.calls.to_string()),
    ("failed_calls", |group| group.tally.failed_calls.to_string()),
    ("estimated_calls", |group| group.tally.estimated_calls.to_string()),
    ("unpriced_calls", |group| group.tally.unpriced_calls.to_string()),
    ("input_tokens", |group| group.tally.input_tokens.to_string()),
    ("cached_input_tokens", |group| group.tally.cached_input_tokens.to_string()),
    ("output_tokens", |group| group.tally.output_tokens.to_string()),
    ("cost_usd", |group| or_unknown(group.tally.cost())),
    ("known_cost_usd", |group| group.tally.known_cost.to_string()),
];

pub(crate) fn calls(calls: &[ModelCall], with_headings: bool) -> Result<String, Problem> {
    write(CALL_COLUMNS, calls, with_headings)
}

pub(crate) fn sums(by: Grouping, groups: &[UsageGroup]) -> Result<String, Problem> {
    let name: Column<UsageGroup> = (by.into(), |group| group.name.clone());
    write(&[&[name], SUM_COLUMNS].concat(), groups, true)
}

fn write<T>(columns: &[Column<T>], rows: &[T], with_headings: bool) -> Result<String, Problem> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    if with_headings {
        writer.write_record(columns.iter().map(|(heading, _)| heading)).map_err(Problem::internal)?;
    }
    for row in rows {
        writer.write_record(columns.iter().map(|(_, cell)| inert(cell(row)))).map_err(Problem::internal)?;
    }
    String::from_utf8(writer.into_inner().map_err(Problem::internal)?).map_err(Problem::internal)
}

/// A spreadsheet may drop leading blanks before it looks for a formula.
fn inert(cell: String) -> String {
    let is_live = |first: char| FORMULA_STARTS.contains(first) || first.is_whitespace() || first.is_control();
    if cell.starts_with(is_live) { format!("'{cell}") } else { cell }
}

fn or_blank(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

/// A formula would read a blank as zero.
fn or_unknown(cost: Option<Money>) -> String {
    cost.map_or_else(|| "unknown".into(), |cost| cost.to_string())
}

pub(crate) struct Spreadsheet {
    /// Ours alone, and with no extension.
    pub(crate) name: String,
    pub(crate) body: Body,
}

impl IntoResponse for Spreadsheet {
    fn into_response(self) -> Response {
        let headers = [
            (header::CONTENT_TYPE, "text/csv; charset=utf-8".into()),
            (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{}.csv\"", self.name)),
        ];
        (headers, self.body).into_response()
    }
}

impl Describe for Spreadsheet {
    fn describe(operation: &mut Operation<'_>) {
        operation.response("200", "A line of headings, then the rows", "text/csv", json!({ "type": "string" }));
    }
}

#[cfg(test)]
mod tests {
    use schemas::llm::Tally;

    use super::*;

    fn cells(name: &str, tally: Tally) -> csv::StringRecord {
        let text = sums(Grouping::Model, &[UsageGroup { name: name.into(), tally }]).unwrap();
        let mut rows: Vec<_> = csv::Reader::from_reader(text.as_bytes()).into_records().collect();
        assert_eq!(rows.len(), 1, "{text}");
        rows.remove(0).unwrap()
    }

    #[test]
    fn text_stays_in_its_cell_and_is_never_a_formula() {
        for name in ["=1+1", "+1", "-A1", "@SUM(A1)", "\t=1", "\r=1", " =1", "＝1"] {
            assert_eq!(cells(name, Tally::default())[0], format!("'{name}"));
        }
        for name in ["gpt-5", "a,=1", "a\"\n=1", "日本", ""] {
            assert_eq!(&cells(name, Tally::default())[0], name);
        }
    }

    #[test]
    fn a_sum_with_an_unknown_part_is_unknown() {
        let tally = Tally { calls: 2, unpriced_calls: 1, known_cost: Money::from_nanos(5), ..Tally::default() };
        assert_eq!(cells("m", tally).iter().skip(8).collect::<Vec<_>>(), ["unknown", "0.000000005"]);
    }
}
