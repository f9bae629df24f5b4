//! Budgets, through the API and counted at the model's server.

mod race;

use chancery_tests::{Gate, Installation, ModelRequest, Reply, Response, eventually, in_order, say, status, until};
use reqwest::Method;
use schemas::{
    Code, ServiceName,
    budgets::{Amount, Budget, Source, Standing},
    task::{Task, TaskStatus},
};
use serde_json::{Value, json};

/// A budget that no test reaches.
pub(crate) const AMPLE: &str = "[budgets.all]\nscope = 'org'\nperiod = 'month'\nlimit.tokens = 100_000_000";

async fn put(chancery: &Installation, id: &str, terms: Value) -> Response {
    Response::of(chancery.request(Method::PUT, &format!("/v1/budgets/{id}")).json(&terms)).await
}

async fn set_tokens(chancery: &Installation, id: &str, tokens: u64) -> Budget {
    put(chancery, id, json!({"scope": "org", "period": "month", "limit": {"tokens": tokens}})).await.parse()
}

async fn standing(chancery: &Installation, id: &str) -> Standing {
    let read = async || Some(chancery.get(&format!("/v1/budgets/{id}")).await).filter(|reply| reply.status != 503);
    eventually("the budget", read).await.parse::<Budget>().standings.remove(0)
}

/// The ledger's rows, oldest first: outcome, tokens, and whether they are an estimate.
async fn ledger(chancery: &Installation) -> Vec<(String, u64, bool)> {
    let select =
        "SELECT outcome, input_tokens + output_tokens AS tokens, estimated FROM model_calls ORDER BY message_id";
    let rows = chancery.store(ServiceName::Llm).await.fetch_all(kit::sql!(select)).await.expect("a readable ledger");
    let read = |row: &kit::sql::Row| -> Result<_, schemas::Problem> {
        Ok((row.text("outcome")?, row.integer("tokens")?, row.integer::<u8>("estimated")? == 1))
    };
    rows.iter().map(read).collect::<Result<_, _>>().expect("readable rows")
}

/// Waits until the budget `all` has no reservation, and requires that it and the ledger cover every request.
pub(crate) async fn settled(chancery: &Installation) -> u64 {
    let is_free = async || Some(standing(chancery, "all").await).filter(|standing| standing.reserved.units() == 0);
    let spent = eventually("every reservation to be settled", is_free).await.spent.units();
    let rows = ledger(chancery).await;
    assert_eq!(spent, rows.iter().map(|row| row.1).sum::<u64>(), "{rows:?}");
    assert!(rows.len() >= chancery.model.requests().len(), "{rows:?}");
    spent
}

/// What the dearest tokenizer could make of a request.
fn size(request: &ModelRequest) -> u64 {
    request.body.to_string().len() as u64
}

fn using(input: u64, output: u64) -> Reply {
    Reply::stream().text("Done").usage(input, output).finish("stop")
}

#[track_caller]
fn refusal(task: Task) -> String {
    let problem = task.error.expect("the task was refused");
    assert_eq!((task.status, problem.code), (TaskStatus::Failed, Code::BudgetExceeded), "{problem}");
    problem.detail
}

async fn a_budget_from_start_to_end(chancery: Installation) {
    chancery.model.set_script(|_| using(900, 100));
    chancery.ask("Before any budget").await;
    assert_eq!(chancery.model.last_request().ceiling(), None);
    let budget = set_tokens(&chancery, "all", 1_000_000).await;
    assert_eq!((budget.standings[0].spent, budget.warning), (Amount::Tokens(1000), false));

    let gate = Gate::new();
    let held = using(798_900, 100).after(&gate);
    chancery.model.set_script(move |_| held.clone());
    let task = chancery.submit("Hello").await;
    gate.reached().await;
    let (request, Standing { reserved, remaining, .. }) =
        (chancery.model.last_request(), standing(&chancery, "all").await);
    assert_eq!(request.ceiling(), Some(8192));
    assert!(reserved.units() >= size(&request) + 8192, "{reserved} for {} bytes", size(&request));
    assert_eq!(remaining.units(), 999_000 - reserved.units());
    gate.release();
    chancery.output(&task).await;
    assert_eq!(settled(&chancery).await, 800_000);

    let warning = "the budget `all` (1000000 tokens a month for the organisation) has reached 80%";
    until("the warning", || chancery.log().contains(warning)).await;
    chancery.model.set_script(|_| using(900, 100));
    chancery.ask("Hello").await;
    assert!(chancery.items::<Budget>("/v1/budgets").await[0].warning);
    assert_eq!(chancery.metric("chancery_budget_warnings", "scope=\"org\"").await, 1.0);

    let input = reserved.units() - 8192;
    set_tokens(&chancery, "all", 801_000 + input + 300).await;
    chancery.output(&chancery.submit("Hello").await).await;
    assert_eq!(chancery.model.last_request().ceiling(), Some(300));
    let (requests, detail) = (chancery.model.requests().len(), refusal(chancery.ask("Hello").await));
    let resets = format!("resets at {}", budget.resets_at.expect("a month ends"));
    assert!(["`all`", "802000 tokens spent", &resets].iter().all(|words| detail.contains(words)), "{detail}");
    assert_eq!(chancery.model.requests().len(), requests);
    assert_eq!(chancery.log().matches(warning).count(), 1);

    chancery.delete("/v1/budgets/all").await.ok();
    chancery.get("/v1/budgets/all").await.problem(404, "not_found");
    chancery.output(&chancery.submit("Hello").await).await;
    assert_eq!(chancery.metric("chancery_budget_warnings", "scope=\"org\"").await, 0.0);

    for (scope, limit) in [("task", json!({"tokens": 9})), ("person", json!({"dollars": 1}))] {
        let each: Budget =
            put(&chancery, scope, json!({"scope": scope, "period": "month", "limit": limit})).await.parse();
        let top = &each.standings[0];
        match scope {
            "task" => assert_eq!((top.subject.as_str(), top.spent.units()), (task.id.as_str(), 799_000)),
            _ => assert_eq!((top.subject.as_str(), top.unpriced_calls), ("owner", 5)),
        }
    }
}

#[tokio::test]
async fn a_budget_reserves_warns_lowers_the_ceiling_and_refuses() {
    a_budget_from_start_to_end(Installation::builder().start().await).await;
}

#[tokio::test]
async fn a_budget_does_the_same_on_postgresql() {
    a_budget_from_start_to_end(Installation::builder().postgres().start().await).await;
}

#[tokio::test]
async fn only_an_attempt_that_may_have_been_served_is_charged_in_full() {
    let gate = Gate::new();
    let script = in_order([
        status(429, "{}"),
        Reply::stream().text("Hel").hang_up(),
        say("No usage"),
        Reply::stream().text("Hel").hold(&gate),
        status(400, "{}"),
    ]);
    let toml = "[models.default]\noptions.max_tokens = 500";
    let chancery = Installation::builder().script(script).toml(AMPLE).toml(toml).start().await;
    chancery.output(&chancery.submit("Hello").await).await;
    let cancelled = chancery.submit("Hello").await;
    gate.reached().await;
    let whole = standing(&chancery, "all").await.reserved.units();
    chancery.cancel(&cancelled).await;
    chancery.ask("Hello").await;
    settled(&chancery).await;

    let expected = [
        ("model_rate_limited", 0),
        ("model_unreachable", whole),
        ("completed", whole),
        ("abandoned", whole),
        ("model_rejected", 0),
    ];
    assert_eq!(ledger(&chancery).await, expected.map(|(outcome, tokens)| (outcome.into(), tokens, tokens > 0)));
    assert_eq!(chancery.model.last_request().ceiling(), Some(500));
}

#[tokio::test]
async fn calls_that_do_not_fit_together_take_turns() {
    let gate = Gate::new();
    let reply = using(10, 10).after(&gate);
    let chancery = Installation::builder().script(move |_| reply.clone()).start().await;
    set_tokens(&chancery, "all", 1_000_000).await;
    let first = chancery.submit("Hello").await;
    gate.reached().await;
    set_tokens(&chancery, "all", standing(&chancery, "all").await.reserved.units() + 100).await;

    let [second, cancelled] = [chancery.submit("Hello").await, chancery.submit("Hello").await];
    for task in [&second, &cancelled] {
        chancery.reaches(task, TaskStatus::Running).await;
    }
    chancery.cancel(&cancelled).await;
    chancery.reaches(&cancelled, TaskStatus::Cancelled).await;
    assert_eq!(chancery.model.requests().len(), 1);
    gate.release();
    for task in [first, second] {
        chancery.output(&task).await;
    }
    assert_eq!((settled(&chancery).await, chancery.model.last_request().ceiling()), (40, Some(8192)));
}

#[tokio::test]
async fn a_budget_in_dollars_needs_a_price_and_the_api_cannot_lift_the_configurations() {
    let daily = "[budgets.daily]\nscope = 'person'\nperiod = 'day'\nlimit.dollars = 0.5\n";
    let mut chancery = Installation::builder().script(|_| using(1000, 100)).toml(daily).start().await;
    let detail = refusal(chancery.ask("Hello").await);
    assert!(detail.contains("($0.50 a day for person owner)") && detail.contains("price is unknown"), "{detail}");
    assert!(chancery.model.requests().is_empty());

    let more = json!({"scope": "person", "subject": "owner", "period": "day", "limit": {"dollars": "100"}});
    put(&chancery, "daily", more.clone()).await.problem(403, "forbidden");
    chancery.delete("/v1/budgets/daily").await.problem(403, "forbidden");
    put(&chancery, "more", more).await.ok();
    for (terms, words) in [
        (json!({"scope": "org", "limit": {"tokens": 1}}), "`period`"),
        (json!({"scope": "org", "subject": "other", "period": "day", "limit": {"tokens": 1}}), "`subject`"),
        (json!({"scope": "task", "subject": "a b", "limit": {"tokens": 1}}), "`subject`"),
        (json!({"scope": "task", "limit": {"tokens": u64::MAX}}), "at most"),
        (json!({"scope": "task", "limit": {"dollars": "-1"}}), "dollars"),
        (json!({"scope": "task", "limit": {"euros": 1}}), "euros"),
        (json!({"scope": "task", "limit": {"tokens": 1}, "per": "day"}), "per"),
    ] {
        let reply = put(&chancery, "bad", terms).await;
        assert!(reply.problem(400, "invalid_request").contains(words), "{}", reply.text);
    }

    chancery.configure(&format!("{daily}[models.default]\nprice = {{input = 0, output = 1000}}"));
    chancery.restart().await;
    chancery.output(&chancery.submit("Hello").await).await;
    assert_eq!(chancery.model.last_request().ceiling(), Some(500));
    let listed = chancery.items::<Budget>("/v1/budgets").await;
    let left = listed.iter().map(|budget| (budget.source, budget.standings[0].remaining.to_string()));
    assert_eq!(Vec::from_iter(left), [(Source::Configuration, "$0.40".into()), (Source::Api, "$99.90".into())]);
}

#[tokio::test]
async fn a_budget_that_lacks_its_period_stops_the_start_and_names_its_line() {
    let chancery = Installation::builder().toml("[budgets.all]\nscope = 'org'\nlimit.tokens = 5").prepare().await;
    let config = chancery.config_file();
    let output = chancery.cli(&["up", "--listen", "127.0.0.1:0", "--config", config.to_str().unwrap()]).await;
    assert!(output.code != Some(0) && output.stderr.contains("line 1: set `period`"), "{}", output.stderr);
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_crash_charges_for_no_call_that_only_waited_at_its_providers_limit() {
    let gate = Gate::new();
    let held = using(10, 10).after(&gate);
    let builder = Installation::builder().toml(AMPLE).toml("[models.default]\nconcurrent_calls = 1");
    let chancery = builder.script(move |_| held.clone()).start().await;
    let tasks = futures::future::join_all((0..4).map(|_| chancery.submit("Hello"))).await;
    gate.reached().await;
    let others_wait = async || (chancery.metric("chancery_model_calls_waiting", "").await == 3.0).then_some(());
    eventually("three calls to wait", others_wait).await;
    chancery.process("llm").await.signal(chancery_tests::Signal::SIGKILL);
    gate.release();
    for task in &tasks {
        chancery.output(task).await;
    }
    settled(&chancery).await;
    assert_eq!(ledger(&chancery).await.iter().filter(|row| row.0 == "lost").count(), 1);
}

#[tokio::test]
async fn a_reply_that_stops_short_is_an_estimate_and_a_filtered_one_is_charged_as_counted() {
    let claude = "[routing]\nmodel = 'claude'\n[models.claude]\nprovider = 'anthropic'\nbase_url = '{model}'\nmodel = 'm'\nretries = 0";
    let script = in_order([
        Reply::stream().text(&"word ".repeat(4000)).usage(100, 1).hang_up(),
        Reply::stream().text("No").usage(100, 5).finish("refusal"),
    ]);
    let chancery = Installation::builder().toml(claude).script(script).start().await;
    chancery.ask("Hello").await;
    set_tokens(&chancery, "all", 1_000_000).await;
    chancery.ask("Hello").await;
    let [broken, filtered] = ledger(&chancery).await.try_into().unwrap();
    assert!(broken.1 > 4000 && broken.2, "{broken:?}");
    assert_eq!(filtered, ("model_rejected".into(), 105, false));
}

#[tokio::test]
async fn a_stand_in_that_a_budget_refuses_leaves_the_first_choice_its_retries() {
    let toml = "[budgets.all]\nscope = 'org'\nperiod = 'day'\nlimit.dollars = 100\n\
        [models.local]\nprovider = 'openai'\nbase_url = '{model}'\nmodel = 'unpriced'\n\
        [models.default]\nprice = { input = 1, output = 1 }\nfailover = ['local']";
    let script = in_order([status(429, "{}").header("retry-after", "1"), using(10, 10)]);
    let chancery = Installation::builder().toml(toml).script(script).start().await;
    assert_eq!(chancery.output(&chancery.submit("Hello").await).await, "Done");
    assert!(chancery.model.requests().iter().all(|request| request.body["model"] != "unpriced"));
    let named = chancery.post("/v1/tasks?wait=100", json!({"prompt": "Hello", "model": "local"})).await.parse();
    assert!(refusal(named).ends_with("(model `local`)"));
}
