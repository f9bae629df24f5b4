//! Seeing what was spent: over HTTP, as CSV, on the command line and in the dashboard.

use std::collections::{HashMap, HashSet};

use chancery_tests::{Installation, ModelRequest, Reply, status};
use schemas::{
    Page, ServiceName,
    llm::{Spend, Tally},
    usage::{Grouping, ModelCall, UsageReport},
};
use serde_json::json;

const PRICED: &str = "[models.default]\nprice = { input = 2, output = 10 }";

/// A reply that reports its usage costs $0.25.
fn script(request: &ModelRequest) -> Reply {
    let usage = json!({"usage": {"prompt_tokens": 100_000, "completion_tokens": 5_000}});
    match request.prompt().as_str() {
        "Fail" => status(400, json!({"error": {"message": "no"}})),
        "Report nothing" => Reply::stream().text("Hi").finish("stop"),
        _ => Reply::stream().text("Hi").bytes(format!("data: {usage}\n\n")).finish("stop"),
    }
}

fn rows(csv: &str) -> Vec<HashMap<String, String>> {
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[track_caller]
fn assert_holds(text: &str, wanted: &[&str]) {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for wanted in wanted {
        assert!(words.contains(wanted), "{wanted:?} is not in: {words}");
    }
}

/// A page's text, as a reader sees it.
async fn read(chancery: &Installation, path: &str) -> String {
    let page = chancery.page(path).await;
    assert_eq!(page.status, 200, "{}", page.text);
    page.text.split('<').filter_map(|piece| Some(piece.split_once('>')?.1)).collect::<Vec<_>>().join(" ")
}

async fn check_reports(mut chancery: Installation) {
    assert_holds(&read(&chancery, "/usage").await, &["No model calls in these days", "No budget is set"]);
    assert_holds(&chancery.cli(&["usage"]).await.stderr, &["No model calls"]);
    chancery.ask("Hello").await;
    assert_holds(&chancery.cli(&["usage", "--by", "model"]).await.ok(), &["scripted 1 0 100000 0 5000 unknown"]);
    assert_holds(&read(&chancery, "/usage").await, &["Cost unknown", "1 model call had no price"]);

    chancery.configure(PRICED);
    chancery.restart().await;
    let priced = chancery.ask("Hello").await;
    chancery.ask("Fail").await;
    let report: UsageReport = chancery.get("/v1/usage").await.parse();
    let Tally { calls, failed_calls, unpriced_calls, known_cost, .. } = report.total;
    assert_eq!((calls, failed_calls, unpriced_calls, known_cost.nanos()), (3, 1, 1, 250_000_000));
    assert_eq!(report.total, chancery.get("/v1/spend").await.parse::<Spend>().total);
    for (by, name) in [(Grouping::Model, "scripted"), (Grouping::Agent, "default"), (Grouping::Person, "owner")] {
        assert_eq!(json!(report.by(by)), json!([{"name": name, "tally": report.total}]));
        assert_eq!(chancery.get(&format!("/v1/usage?{by}={name}")).await.json["total"]["calls"], 3);
        assert_eq!(chancery.get(&format!("/v1/usage?{by}=other")).await.json["total"]["calls"], 0);
    }
    assert_eq!(chancery.get("/v1/usage?until=2d").await.json["days"], json!([]));
    assert_eq!(chancery.cli(&["usage", "--json", "--since", "-29d"]).await.json()["total"], json!(report.total));
    let by_person = rows(&chancery.cli(&["usage", "--by", "person", "--csv"]).await.ok());
    assert_eq!(["person", "cost_usd", "known_cost_usd"].map(|name| &by_person[0][name]), ["owner", "unknown", "0.25"]);

    let calls: Vec<ModelCall> = chancery.items(&format!("/v1/usage/calls?task_id={}", priced.id)).await;
    assert!(
        matches!(&calls[..], [call] if call.session_id == Some(priced.session_id) && call.cost == Some(known_cost))
    );
    chancery.ask("Report nothing").await;
    let export = chancery.get("/v1/usage/export").await;
    assert_eq!(export.header("content-type"), Some("text/csv; charset=utf-8"));
    let exported = rows(&export.text);
    let marks: Vec<_> = exported.iter().map(|row| [&row["estimated"], &row["cost_usd"]]).collect();
    assert_eq!(marks[1..], [["false", "0.00"], ["false", "0.25"], ["false", "unknown"]]);
    assert_eq!(marks[0][0], "true");
    assert_holds(&chancery.cli(&["usage", "--calls", "-n", "1"]).await.ok(), &["scripted completed ~", " ~$0.0"]);
    assert_holds(&read(&chancery, "/usage").await, &["Cost ~$0.2", "+ unknown", "1 model call reported no usage"]);
    assert_eq!(chancery.page("/v1/usage/export").await.text, export.text);

    check_long_export(&chancery).await;
    check_refusals(&chancery).await;
}

/// More rows than two pages hold, which end in the same few milliseconds, beside another organisation's.
async fn check_long_export(chancery: &Installation) {
    let fill = kit::sql!(
        "INSERT INTO model_calls (org, message_id, actor, session_id, task_id, purpose, model, outcome,
             input_tokens, output_tokens, estimated, started_at, ended_at)
         WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 2600)
         SELECT CASE WHEN n > 2500 THEN 'theirs' ELSE 'default' END, 'msg_' || n, 'owner', 's', '-A1', 'turn',
             '=SUM(1,\"2\")', 'completed', 1, 1, 0, 0, n % 3 FROM numbers"
    );
    chancery.store(ServiceName::Llm).await.execute(fill).await.unwrap();
    let exported = rows(&chancery.cli(&["usage", "--csv", "--since", "1 Jan 1970", "--until", "1970"]).await.ok());
    assert_eq!((exported.len(), exported.iter().map(|row| &row["id"]).collect::<HashSet<_>>().len()), (2500, 2500));
    assert_eq!([&exported[0]["model"], &exported[0]["task_id"]], ["'=SUM(1,\"2\")", "'-A1"]);
    let page: Page<ModelCall> = chancery.get("/v1/usage/calls?task_id=-A1").await.parse();
    assert!(page.items.len() == 100 && page.next.is_some());
}

async fn check_refusals(chancery: &Installation) {
    for (query, cause) in [
        ("?since=01/02/2026", "either way round"),
        ("?since=today&until=2020", "after `until`"),
        ("?model=%00", "NUL"),
        ("?sinse=7d", "sinse"),
        ("/export?by=colour", "person"),
        ("/export?until=2026-02-30", "no such day"),
        ("/calls?cursor=x", "cursor"),
    ] {
        assert_holds(chancery.get(&format!("/v1/usage{query}")).await.problem(400, "invalid_request"), &[cause]);
    }
    let refused = chancery.cli(&["usage", "--since", "3m"]).await;
    assert!(refused.code == Some(2) && refused.stderr.contains("write months as `mo`"), "{refused:?}");
    assert_eq!(chancery.page("/usage?since=soon").await.status, 400);
    assert_holds(&read(chancery, "/usage?since=0001&until=9999").await, &["The chart starts on"]);
    assert!(!chancery.page("/usage?model=%22%3E%3Cb%3E").await.text.contains("\"><b>"));
}

#[tokio::test]
async fn every_surface_tells_the_same_spend_on_sqlite() {
    check_reports(Installation::builder().sqlite().script(script).start().await).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn every_surface_tells_the_same_spend_on_postgres() {
    check_reports(Installation::builder().postgres().script(script).start().await).await;
}

#[tokio::test]
async fn budgets_are_set_watched_and_removed_by_command_and_by_form() {
    let fixed = "[budgets.fixed]\nscope = 'task'\nlimit = { tokens = 50000000 }";
    let chancery = Installation::builder().script(script).toml(PRICED).toml(fixed).start().await;
    let cli = async |line: &str| chancery.cli(&line.split(' ').collect::<Vec<_>>()).await;
    chancery.ask("Hello").await;
    let set = cli("budgets set each --scope person --tokens 1.5M --period month").await.ok();
    assert_eq!(set, "Set each: 1500000 tokens a month for each person\n");
    assert_holds(&cli("budgets").await.ok(), &["api owner 105000 tokens 7% 0 tokens in ", "configuration"]);
    assert_holds(&cli("budgets set bad --dollars 5").await.stderr, &["period"]);
    assert_eq!(cli("budgets set bad --period day").await.code, Some(2));
    assert_eq!(cli("budgets remove fixed").await.code, Some(1));
    assert_holds(&read(&chancery, "/").await, &["Nothing needs a person"]);

    let form = |limit| [("name", "team"), ("limit", limit), ("unit", "dollars"), ("period", "month"), ("scope", "org")];
    let refused = chancery.submit_form("/usage/budgets", &form("0,30")).await;
    assert_eq!(refused.status, 400);
    assert_holds(&refused.text, &["with a point for decimals", "value=\"0,30\"", "value=\"month\" selected"]);
    assert_eq!(chancery.submit_form("/usage/budgets", &form("$0.30")).await.status, 303);
    let wanted = ["team $0.30 a month for the organisation $0.25 83%", "owner 105,000 tokens 7%", "Set in the config"];
    assert_holds(&read(&chancery, "/usage").await, &wanted);
    assert_holds(&read(&chancery, "/").await, &["Needs a person 1 Budget team is 83% spent"]);
    assert_holds(&chancery.page("/usage/budgets/each").await.text, &["value=\"1,500,000\"", "\"tokens\" selected"]);

    assert_eq!(chancery.submit_form("/usage/budgets/team/remove", &[]).await.status, 303);
    assert_holds(&cli("budgets remove each").await.ok(), &["Removed each"]);
    assert_eq!(cli("budgets --json").await.json().as_array().map(Vec::len), Some(1));
    assert_holds(&read(&chancery, "/").await, &["Nothing needs a person"]);
}
