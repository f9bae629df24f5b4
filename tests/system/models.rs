//! The `llm` service, between a running installation and a provider that misbehaves.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use chancery_tests::{
    Gate, Installation, Reply, call, call_then_report, chunk, eventually, in_order, raw, say, status,
};
use schemas::{Code, Problem, ServiceName, event::Delta, task::TaskStatus};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

const KEY: &str = "sk-test-0123456789abcdef";

fn refusal(code: u16, message: &str) -> Reply {
    status(code, json!({"error": {"message": message}}))
}

fn note() -> Value {
    json!({"path": "note.txt", "content": "hello"})
}

async fn failure(chancery: &Installation) -> Problem {
    let task = chancery.submit("Hello").await;
    chancery.reaches(&task, TaskStatus::Failed).await.error.expect("a failed task has an error")
}

/// The ledger's rows, oldest first: outcome, tokens, and whether they are an estimate.
async fn ledger(chancery: &Installation) -> Vec<(String, u64, bool)> {
    let store = chancery.store(ServiceName::Llm).await;
    let select = kit::sql!(
        "SELECT outcome, input_tokens + output_tokens AS tokens, estimated FROM model_calls
         WHERE org = 'default' ORDER BY message_id"
    );
    let read = |row: &kit::sql::Row| -> Result<_, Problem> {
        Ok((row.text("outcome")?, row.integer("tokens")?, row.integer::<u8>("estimated")? == 1))
    };
    let rows = store.fetch_all(select).await.expect("the ledger is readable");
    rows.iter().map(read).collect::<Result<_, _>>().expect("the rows are readable")
}

#[tokio::test]
async fn a_request_carries_the_key_and_options_and_leaves_a_usage_row() {
    let script = in_order([Reply::stream().usage(0, 0).text("Hi").usage(50, 20).finish("stop"), say("Hi")]);
    let toml =
        "[models.default]\nbase_url = '{model}/chat/completions/'\napi_key_env = 'MY_KEY'\noptions.temperature = 0.5";
    let chancery = Installation::builder().script(script).toml(toml).env("MY_KEY", KEY).start().await;

    let (reported, guessed) = (chancery.ask("Hello").await.usage, chancery.ask("Hello").await.usage);
    assert_eq!((reported.input_tokens, reported.output_tokens, reported.estimated), (50, 20, false));
    assert!(guessed.estimated && guessed.tokens() > 0, "{guessed:?}");
    assert_eq!(
        ledger(&chancery).await,
        [("completed".into(), 70, false), ("completed".into(), guessed.tokens(), true)]
    );

    let request = chancery.model.last_request();
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!((&request.body["stream"], &request.body["temperature"]), (&json!(true), &json!(0.5)));
}

#[tokio::test]
async fn calls_share_a_connection() {
    let mut chancery = Installation::builder().prepare().await;
    let model = chancery.model.url().trim_start_matches("http://").trim_end_matches("/v1").to_owned();
    let (relay, connections) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicUsize::new(0)));
    chancery.configure(&format!("[models.default]\nbase_url = 'http://{}/v1'", relay.local_addr().unwrap()));
    let counter = connections.clone();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = relay.accept().await {
            counter.fetch_add(1, Ordering::Relaxed);
            let mut far = TcpStream::connect(&model).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
    });
    chancery.start().await;

    for _ in 0..10 {
        assert_eq!(chancery.output(&chancery.submit("Hello").await).await, "Hello");
    }
    // A call can begin before the last one's connection is back in the pool.
    assert!(connections.load(Ordering::Relaxed) <= 3, "{connections:?} connections");
}

#[tokio::test]
async fn a_full_window_is_compacted_and_the_call_is_made_again() {
    let full = refusal(400, "request (900 tokens) exceeds the available context size (512 tokens)");
    let script = in_order([say("Noted"), full.clone(), say("A summary"), say("Fits"), full]);
    let chancery = Installation::builder().script(script).start().await;
    let session = chancery.ask(&"Remember this. ".repeat(200)).await.session_id;

    assert_eq!(chancery.output(&chancery.submit_in(&session, "Go on").await).await, "Fits");
    assert!(chancery.model.last_request().texts("user").concat().contains("A summary"));
    let hopeless = chancery.ask_in(&session, "And again").await;
    assert_eq!(hopeless.error.map(|problem| problem.code), Some(Code::ContextOverflow));
}

#[tokio::test]
async fn a_whole_call_in_a_broken_attempt_never_runs() {
    let whole = || Reply::stream().text("Writing.").calls([("fs_write", note())]);
    let overloaded = whole().bytes("data: {\"error\":{\"type\":\"overloaded_error\"}}\n\n");
    let script = in_order([overloaded, whole().hang_up(), refusal(503, "loading"), say("Done")]);
    let chancery = Installation::builder().script(script).allow("fs_write").start().await;

    assert_eq!(chancery.output(&chancery.submit("Write").await).await, "Done");
    assert!(!chancery.root().join("note.txt").exists());
    assert_eq!(chancery.model.last_request().body, chancery.model.requests()[0].body);
    let outcomes: Vec<_> = ledger(&chancery).await.into_iter().map(|row| row.0).collect();
    assert_eq!(outcomes, ["model_unreachable", "model_unreachable", "model_unreachable", "completed"]);
}

#[tokio::test]
async fn cut_arguments_run_nothing_and_the_model_is_told() {
    let function = json!({"name": "fs_write", "arguments": r#"{"path":"note.txt","content":"hel"#});
    let cut = raw([chunk(json!({"tool_calls": [{"function": function}]}), None)]).finish("length");
    let chancery = Installation::builder().script(in_order([cut, say("Sorry")])).allow("fs_write").start().await;

    assert_eq!(chancery.output(&chancery.submit("Write").await).await, "Sorry");
    assert!(!chancery.root().join("note.txt").exists());
    assert!(chancery.model.last_request().tool_results()[0].contains("length limit"));
}

#[tokio::test]
async fn a_cut_answer_is_flagged_to_the_user() {
    let cut = Reply::stream().text("It was a").finish("length");
    let chancery = Installation::builder().script(in_order([cut])).start().await;

    let answer = chancery.cli(&["run", "Tell a story"]).await.ok();
    assert!(answer.starts_with("It was a\n\n") && answer.contains("length limit"), "{answer}");
}

/// The scripted model itself refuses a history with a repeated id or a blank message.
#[tokio::test]
async fn reused_ids_and_blank_answers_leave_the_history_valid() {
    let write = |path| call("fs_write", json!({"path": path, "content": path}));
    let script = in_order([write("a"), say(" \n"), write("b"), say(""), say("Still here")]);
    let chancery = Installation::builder().script(script).allow("fs_write").start().await;

    let session = chancery.ask("One").await.session_id;
    chancery.ask_in(&session, "Two").await;
    assert_eq!(chancery.output(&chancery.submit_in(&session, "Three").await).await, "Still here");
    assert_eq!([chancery.read("a"), chancery.read("b")], ["a", "b"]);
}

#[tokio::test]
async fn each_failure_has_its_code_and_a_bounded_number_of_attempts() {
    let never = Gate::new();
    let toml = "[models.default]\nretries = 1\nfirst_byte_seconds = 4\nnext_byte_seconds = 3";
    let chancery = Installation::builder().toml(toml).start().await;
    for (reply, code, attempts, words) in [
        (status(429, json!({"error": {"code": "insufficient_quota"}})), Code::ModelQuotaSpent, 1, "add credit"),
        (refusal(404, "no such model"), Code::ModelRejected, 1, "no such model; check the model's name"),
        (status(307, "").header("location", "/v1/chat/completions"), Code::ModelRejected, 1, "307"),
        (status(200, json!({"data": []})), Code::ModelRejected, 1, "no reply in it"),
        (refusal(500, "on fire"), Code::ModelUnreachable, 2, "on fire"),
        (raw(["<html>"]), Code::ModelUnreachable, 2, "not with a Chat Completions stream"),
        (say("Hi").after(&never), Code::ModelUnreachable, 2, "first_byte_seconds"),
        (Reply::stream().text("Hi").hold(&never), Code::ModelUnreachable, 2, "next_byte_seconds"),
    ] {
        let before = chancery.model.requests().len();
        chancery.model.set_script(in_order([reply]));
        let problem = failure(&chancery).await;
        assert_eq!((problem.code, chancery.model.requests().len() - before), (code, attempts), "{problem}");
        assert!(problem.detail.contains(words), "{problem}");
    }
}

#[tokio::test]
async fn a_reply_counts_though_it_is_not_streamed_or_its_socket_stays_open() {
    let document = json!({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]});
    let left_open = raw([chunk(json!({"content": "Hi"}), Some("stop"))]).hold(&Gate::new());
    let chancery = Installation::builder().script(in_order([status(200, document), left_open])).start().await;
    for _ in 0..2 {
        assert_eq!(chancery.output(&chancery.submit("Hello").await).await, "Hi");
    }
    assert_eq!(chancery.model.requests().len(), 2);
}

#[tokio::test]
async fn a_pause_that_the_provider_asks_for_is_kept_and_can_be_cancelled() {
    let pause = |seconds| refusal(429, "slow down").header("retry-after", seconds);
    let script = in_order([pause("1"), say("Hi"), pause("20"), pause("86400")]);
    let chancery = Installation::builder().script(script).start().await;

    let began = Instant::now();
    assert_eq!(chancery.output(&chancery.submit("Hello").await).await, "Hi");
    assert!(began.elapsed() >= Duration::from_secs(1));

    for requests in [3, 4] {
        let task = chancery.submit("Hello").await;
        eventually("the refusal's row", async || (ledger(&chancery).await.len() == requests).then_some(())).await;
        chancery.cancel(&task).await;
        chancery.reaches(&task, TaskStatus::Cancelled).await;
        assert_eq!(chancery.model.requests().len(), requests);
    }
}

#[tokio::test]
async fn cancelling_a_task_closes_the_connection_to_the_provider() {
    let gate = Gate::new();
    let endless = Reply::stream().text("Once").hold(&gate).finish("stop");
    let toml = "[models.default]\nnext_byte_seconds = 600";
    let chancery = Installation::builder().script(in_order([endless])).toml(toml).start().await;

    let task = chancery.submit("Tell a story").await;
    gate.reached().await;
    chancery.cancel(&task).await;
    chancery.model.abandoned(1).await;
    let (outcome, tokens, estimated) = eventually("the call's row", async || ledger(&chancery).await.pop()).await;
    assert_eq!((outcome.as_str(), tokens > 0, estimated), ("abandoned", true, true));
}

#[tokio::test]
async fn text_streams_as_it_comes_and_a_retry_starts_it_afresh() {
    let (broken, last) = (Gate::new(), Gate::new());
    let words: Vec<_> = (0..200).map(|number| format!("€{number} ")).collect();
    let burst: String = words.iter().map(|word| chunk(json!({"content": word}), None)).collect();
    let script = in_order([
        say("Ready"),
        Reply::stream().text("Lost").hold(&broken).hang_up(),
        raw([burst]).hold(&last).finish("stop"),
    ]);
    let chancery = Installation::builder().script(script).start().await;
    let session = chancery.ask("Hello").await.session_id;
    let mut events = chancery.events(&session).await;
    events.next().await;

    let task = chancery.submit_in(&session, "Count").await;
    let mut next_delta = async || -> Delta {
        let delta = events.through(|event| event.name == "delta").await.pop().unwrap();
        serde_json::from_value(delta.data).unwrap()
    };
    let lost = next_delta().await;
    assert_eq!(lost.text, "Lost");
    broken.release();
    let (mut text, mut messages) = (String::new(), 0);
    while text != words.concat() {
        let delta = next_delta().await;
        assert!(delta.message_id > lost.message_id && delta.offset == text.len(), "{delta:?}");
        text += &delta.text;
        messages += 1;
    }
    assert!(messages < words.len() / 4, "{messages} messages");
    last.release();
    assert_eq!(chancery.output(&task).await, text);
}

#[tokio::test]
async fn a_prompt_that_cannot_fit_is_never_sent() {
    let chancery = Installation::builder().toml("[models.default]\ncontext_tokens = 2000").start().await;
    let task = chancery.ask(&"word ".repeat(20_000)).await;
    assert_eq!(task.error.map(|problem| problem.code), Some(Code::ContextOverflow));
    assert!(chancery.model.requests().is_empty());
}

#[tokio::test]
async fn an_unreachable_model_gets_one_line_with_the_remedy_and_no_password() {
    // Bound and never listening, so the port stays ours and refuses connections.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let toml = format!("[models.default]\nbase_url = 'http://me:{KEY}@{address}/v1?key={KEY}'");
    let chancery = Installation::builder().toml(&toml).start().await;

    let Problem { code, detail, .. } = failure(&chancery).await;
    assert_eq!((code, detail.lines().count()), (Code::ModelUnreachable, 1));
    assert!(detail.contains(&format!("http://{address}/v1 ")) && detail.contains("start its server"), "{detail}");
    assert!(!detail.contains(KEY) && !chancery.log().contains(KEY));
}

#[tokio::test]
async fn a_key_that_the_provider_echoes_is_hidden() {
    let builder = Installation::builder().toml("[models.default]\napi_key_env = 'MY_KEY'\nretries = 0");
    let chancery = builder.env("MY_KEY", KEY).start().await;
    let in_stream = |data: Value| raw([format!("data: {data}\n\n")]);
    for reply in [
        refusal(401, &format!("Incorrect key: {KEY}")),
        status(502, format!("<pre>Authorization: Bearer {KEY}</pre>")),
        in_stream(json!({"error": {"message": KEY}})),
        in_stream(json!({"choices": KEY})),
    ] {
        chancery.model.set_script(in_order([reply]));
        let detail = failure(&chancery).await.detail;
        assert!(detail.contains("[secret]") && !detail.contains(KEY), "{detail}");
    }
    assert!(chancery.log().contains("[secret]") && !chancery.log().contains(KEY));
}

#[tokio::test]
async fn variables_name_the_model_when_no_file_does() {
    let builder = Installation::builder().no_config().script(call_then_report([("fs_list", json!({}))]));
    let builder = builder.env("CHANCERY_MODEL_URL", "{model}").env("CHANCERY_MODEL", "chosen");
    let chancery = builder.env("CHANCERY_MODEL_KEY", KEY).file("found.txt", "").start().await;

    assert!(chancery.output(&chancery.submit("List").await).await.contains("found.txt"));
    let request = chancery.model.last_request();
    assert_eq!(request.body["model"], "chosen");
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
}

#[tokio::test]
async fn the_demo_drives_the_real_tools_and_says_what_it_is() {
    let chancery = Installation::builder().no_config().start().await;
    let write = chancery.ask("Write hello to note.txt").await;
    let [approval] = chancery.pending().await;
    chancery.decide(&approval, "once").await;
    let answer = chancery.output(&write).await;
    assert!(answer.contains("demo") && answer.contains("CHANCERY_MODEL_URL"), "{answer}");
    assert_eq!(chancery.read("note.txt"), "hello");

    for (prompt, found) in [
        ("List the files in the workspace.", "note.txt"),
        ("Read note.txt", "hello"),
        ("Find *.txt", "note.txt"),
        ("Search for hel+o", "hello"),
    ] {
        let answer = chancery.output(&chancery.submit(prompt).await).await;
        assert!(answer.contains(" answered:") && answer.contains(found), "{prompt}: {answer}");
        assert!(!answer.contains("untrusted"), "{answer}");
    }
}
