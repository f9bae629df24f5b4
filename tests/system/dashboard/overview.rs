//! The overview, and the prices behind its spend.

use chancery_tests::{Installation, ModelRequest, Reply, Signal, call, eventually, say, status};
use schemas::{
    llm::{Spend, Tally},
    task::TaskStatus,
};
use serde_json::json;

const PRICED: &str = "[models.default]\nprice = { input = 2, output = '10.00', cached_input = 0.2 }";

fn script(request: &ModelRequest) -> Reply {
    let cached = json!({"cached_tokens": 80_000});
    let usage =
        json!({"usage": {"prompt_tokens": 100_000, "completion_tokens": 5_000, "prompt_tokens_details": cached}});
    match request.prompt().as_str() {
        "Fail" => status(400, json!({"error": {"message": "no"}})),
        "Write" => call("fs_write", json!({"path": "note.txt", "content": "hello"})),
        "Ask" => call("ask_user", json!({"question": "Is <b>this</b> right?"})),
        "Hi <i>there</i>" => say("Hi"),
        _ => Reply::stream().text("Hi").bytes(format!("data: {usage}\n\n")).finish("stop"),
    }
}

fn part<'a>(page: &'a str, name: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!("id=\"overview-{name}\"")).expect("the page has the part");
    rest.split_once("</section>").expect("the part ends").0
}

/// The words of a part, as a reader sees them.
fn words(page: &str, name: &str) -> String {
    let texts = part(page, name).split('<').filter_map(|piece| Some(piece.split_once('>')?.1));
    texts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

/// The page, once that part says this.
async fn page_with(chancery: &Installation, name: &str, wanted: &str) -> String {
    let probe = async || {
        let page = chancery.page("/").await;
        assert_eq!(page.status, 200, "{}", page.text);
        words(&page.text, name).contains(wanted).then_some(page.text)
    };
    eventually(&format!("the {name} part to say {wanted:?}"), probe).await
}

#[track_caller]
fn assert_says(page: &str, name: &str, wanted: &str) {
    let words = words(page, name);
    assert!(words.contains(wanted), "{name} lacks {wanted:?}: {words}");
}

async fn spend(chancery: &Installation, span: &str) -> Spend {
    chancery.get(&format!("/v1/spend?span={span}")).await.parse()
}

#[tokio::test]
async fn a_fresh_page_says_what_to_do_and_then_shows_the_work_and_what_waits() {
    let chancery = Installation::builder().script(script).toml(PRICED).start().await;
    let fresh = page_with(&chancery, "attention", "Ready for a first task").await;
    assert_says(&fresh, "tasks", "No task ended");

    for prompt in ["Hello", "Hello", "Hello", "Fail"] {
        chancery.ask(prompt).await;
    }
    let page = page_with(&chancery, "tasks", "4 ended").await;
    assert_says(&page, "attention", "Nothing needs a person");
    assert_says(&page, "latency", "95% were answered within");
    assert_says(&page, "errors", "25.0% of tasks 1 of 4 tasks and 1 of 4 model calls failed");
    assert_says(&page, "spend", "$0.32 4 model calls, 315,000 tokens");
    assert_says(&page, "services", "llm up 1");
    assert_says(&page, "queues", "0 waiting");
    assert_says(&page, "latest", "Fail failed");
    for span in ["hour", "week", "month"] {
        assert_says(&chancery.page(&format!("/?span={span}")).await.text, "spend", "$0.32");
    }
    assert_eq!(chancery.page("/?span=year").await.status, 400);

    for prompt in ["Hi <i>there</i>", "Write", "Ask"] {
        chancery.ask(prompt).await;
    }
    let [approval] = chancery.pending().await;
    let page = page_with(&chancery, "attention", "Needs a person 2").await;
    assert!(part(&page, "attention").contains(&format!("href=\"approvals/{}\"", approval.id)));
    assert!(part(&page, "attention").contains(&format!("expires <time datetime=\"{}\"", approval.expires_at)));
    assert_says(&page, "attention", "Question Is &#60;b&#62;this");
    assert_says(&page, "latest", "Hi &#60;i&#62;there");
}

#[tokio::test]
async fn an_outage_blanks_only_the_parts_that_need_the_service() {
    let chancery = Installation::builder().script(script).toml(PRICED).start().await;
    chancery.ask("Hello").await;
    chancery.reaches(&chancery.submit("Write").await, TaskStatus::AwaitingApproval).await;
    page_with(&chancery, "tasks", "1 ended").await;

    let llm = chancery.signal("llm", Signal::SIGSTOP).await;
    let page = page_with(&chancery, "spend", "the llm service is not answering").await;
    assert_says(&page, "services", "llm down 0");
    assert_says(&page, "errors", "0 of 1 tasks failed. Model calls are left out: the llm service");
    assert_says(&page, "tasks", "1 ended");
    llm.signal(Signal::SIGCONT);

    let session = chancery.signal("session", Signal::SIGSTOP).await;
    page_with(&chancery, "spend", "2 model calls").await;
    let page = page_with(&chancery, "tasks", "the session service is not answering").await;
    assert_says(&page, "latest", "the session service is not answering");
    assert_says(&page, "attention", "Needs a person 1");
    assert_says(&page, "attention", "Dead letters cannot be listed");
    session.signal(Signal::SIGCONT);
}

/// An unknown price is never zero, and a new one is exact and changes no earlier call.
async fn check_prices(mut chancery: Installation) {
    chancery.ask("Hello").await;
    let page = page_with(&chancery, "spend", "Unknown 1 model call had no price: set one for scripted").await;
    assert!(!part(&page, "spend").contains('$'));

    chancery.configure(PRICED);
    chancery.restart().await;
    chancery.ask("Hello").await;
    chancery.ask("Fail").await;
    let expected = Tally {
        calls: 3,
        failed_calls: 1,
        estimated_calls: 0,
        unpriced_calls: 1,
        input_tokens: 200_000,
        cached_input_tokens: 160_000,
        output_tokens: 10_000,
        known_cost: "0.106".parse().expect("an amount"),
    };
    for span in ["hour", "day", "week", "month"] {
        let Spend { total, buckets, models } = spend(&chancery, span).await;
        assert_eq!((total, models[0].model.as_str(), models[0].tally), (expected, "scripted", expected));
        assert_eq!(buckets.iter().map(|bucket| bucket.tally.calls).sum::<u64>(), 3);
    }
    page_with(&chancery, "spend", "$0.11 and more").await;
    let metrics = chancery.get("/metrics").await.text;
    let cost = metrics.lines().find(|line| line.starts_with("chancery_model_cost_dollars_total{"));
    assert!(cost.is_some_and(|line| line.contains("model=\"scripted\"") && line.ends_with(" 0.106")), "{cost:?}");
    chancery.get("/v1/spend?span=year").await.problem(400, "invalid_request");
}

#[tokio::test]
async fn calls_are_priced_on_sqlite() {
    check_prices(Installation::builder().sqlite().script(script).start().await).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn calls_are_priced_on_postgres() {
    check_prices(Installation::builder().postgres().script(script).start().await).await;
}

#[tokio::test]
async fn the_demo_is_free() {
    let chancery = Installation::builder().no_config().start().await;
    chancery.ask("Hello").await;
    let total = spend(&chancery, "day").await.total;
    assert_eq!((total.calls, total.unpriced_calls, total.known_cost.nanos()), (1, 0, 0));
}
