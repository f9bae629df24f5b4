use schemars::JsonSchema;
use schemas::{ArtifactId, Timestamp, artifact::Artifact, call::Tier};
use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::{
    membrane::AdmittedCall,
    output::MAX_RESULT_BYTES,
    tool::{Plan, Tool},
};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Repeats a text, as its result or into an artifact.
struct Repeat(Artifacts);

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    text: String,
    times: usize,
    save_as: Option<String>,
}

impl Tool for Repeat {
    type Arguments = Arguments;
    const NAME: &str = "repeat";
    const DESCRIPTION: &str = "A test's tool.";
    const TIER: Tier = Tier::Read;
    const IDEMPOTENT: bool = true;

    async fn preview(&self, _: Arguments) -> anyhow::Result<Plan> {
        Ok(String::new().into())
    }

    async fn run(&self, call: &AdmittedCall, arguments: Arguments) -> anyhow::Result<ToolOutput> {
        let text = arguments.text.repeat(arguments.times);
        let Some(name) = arguments.save_as else { return Ok(ToolOutput::untrusted(text)) };
        Ok(ToolOutput { artifacts: vec![self.0.save(call, &name, text).await?], ..ToolOutput::report("") })
    }
}

/// Calls that share a session and a task.
struct Conversation {
    bench: Bench,
    first: ToolCall,
}

impl Conversation {
    fn new() -> Self {
        let mut bench = Bench::new();
        bench.toolbox.register(Repeat(bench.artifacts.clone())).unwrap();
        Self { bench, first: call("repeat", json!({})) }
    }

    fn call(&self, tool: &str, arguments: Value) -> ToolCall {
        ToolCall { id: CallId::generate(), tool: tool.into(), arguments, ..self.first.clone() }
    }

    async fn run(&self, call: ToolCall) -> ToolOutput {
        match self.bench.execute(&Scripted::default(), call).await.unwrap() {
            Execution::Finished { output } => output,
            other => panic!("{other:?}"),
        }
    }

    async fn save(&self, name: &str, text: &str) -> Artifact {
        let saving = self.call("repeat", json!({"text": text, "times": 1, "save_as": name}));
        self.run(saving).await.artifacts.remove(0)
    }

    async fn read(&self, artifact: &str, offset: usize) -> ToolOutput {
        self.run(self.call("read_artifact", json!({"artifact": artifact, "offset": offset}))).await
    }

    /// Follows the notes, as a model would.
    async fn read_from(&self, id: &ArtifactId, mut offset: usize) -> String {
        let mut whole = String::new();
        loop {
            let page = self.read(id.as_str(), offset).await;
            assert!(page.tainted && !page.is_error && page.artifacts.is_empty(), "{page:?}");
            let Some((text, note)) = page.text.split_once("\n[It has ") else { return whole + &page.text };
            whole += text;
            offset = offset_in(note);
        }
    }
}

fn offset_in(note: &str) -> usize {
    note.split_once("offset=").unwrap().1.split_once('.').unwrap().0.parse().unwrap()
}

#[test]
fn an_oversized_result_pages_back_whole() {
    let conversation = Conversation::new();
    for_all(
        12,
        ("[a-z€😀\0]{1,5}", MAX_RESULT_BYTES + 1..4 * MAX_RESULT_BYTES),
        async |(text, size): (String, usize)| {
            let times = size.div_ceil(text.len());
            let output = conversation.run(conversation.call("repeat", json!({"text": text, "times": times}))).await;
            let ((head, note), whole) = (output.text.split_once("\n[").unwrap(), text.repeat(times));
            let (note, tail) = note.split_once("]\n").unwrap();
            assert!(output.text.len() < MAX_RESULT_BYTES && tail.len() > 4000 && whole.ends_with(tail));
            let rest = conversation.read_from(&output.artifacts[0].id, offset_in(note)).await;
            assert!(head.to_owned() + &rest == whole);
        },
    );
}

#[tokio::test]
async fn a_result_that_fits_is_left_alone() {
    let conversation = Conversation::new();
    let output = conversation.run(conversation.call("repeat", json!({"text": "a", "times": MAX_RESULT_BYTES}))).await;
    assert_eq!((output.text.len(), output.artifacts), (MAX_RESULT_BYTES, vec![]));
}

#[tokio::test]
async fn a_repeated_attempt_saves_nothing_new_and_takes_no_more_room() {
    let conversation = Conversation::new();
    let saving = conversation.call("repeat", json!({"text": "a", "times": 5 << 20, "save_as": "out/chart.PNG"}));
    let (first, second) = (conversation.run(saving.clone()).await, conversation.run(saving.clone()).await);
    assert_eq!(first, second);
    assert!(first.tainted && first.text.ends_with(": out_chart.PNG (image/png, 5242880 bytes)]"), "{first:?}");

    let refused = conversation.run(conversation.call("repeat", saving.arguments)).await;
    assert!(refused.is_error && refused.text.contains("8 MiB (`artifacts.megabytes_per_task`)"), "{refused:?}");
    let unkept = conversation.run(conversation.call("repeat", json!({"text": "a", "times": 4 << 20}))).await;
    assert!(!unkept.is_error && unkept.artifacts.is_empty() && unkept.text.contains("could not be kept"));
}

#[tokio::test]
async fn a_model_reads_only_its_own_session_and_is_told_what_that_has() {
    let conversation = Conversation::new();
    let id = conversation.save("notes.txt", "\u{feff}one\r\ntwo\r\n").await.id;
    let later_task =
        ToolCall { task_id: TaskId::generate(), ..conversation.call("read_artifact", json!({"artifact": id})) };
    assert_eq!(conversation.run(later_task).await, ToolOutput::untrusted("one\ntwo\n"));
    for wanted in [id.as_str(), "notes.txt"] {
        conversation.bench.fails("read_artifact", json!({"artifact": wanted}), "has no artifact").await;
    }
    let misspelt = conversation.read("note.txt", 0).await;
    assert!(
        misspelt.is_error && misspelt.tainted && misspelt.text.contains(&format!("{id}: notes.txt")),
        "{misspelt:?}"
    );
    assert!(conversation.read("notes.txt", 13).await.text.contains("only 13 bytes"));
    conversation.save("empty", "").await;
    assert_eq!(conversation.read("empty", 0).await.text, "[The artifact is empty.]");
}

#[tokio::test]
async fn what_a_task_holds_outlasts_a_day_and_expires_when_the_operator_says_unless_a_hold_keeps_it() {
    let conversation = Conversation::new();
    conversation.save("a.txt", "a").await;
    for (days, is_held, is_gone) in [(29, false, false), (31, true, false), (31, false, true)] {
        conversation.bench.artifacts.sweep(Timestamp::now() + DAY * days, async |_| Ok(is_held)).await.unwrap();
        assert_eq!(conversation.read("a.txt", 0).await.is_error, is_gone, "{days}");
    }
}

#[test]
fn a_bad_store_is_refused_with_its_cause() {
    let s3 = |more: Value| {
        let mut settings = json!({"store": "s3", "bucket": "b", "account": "a", "endpoint": "http://127.0.0.1:1"});
        settings.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        settings
    };
    for (settings, cause) in [
        (json!({"bucket": "b"}), "need `store"),
        (s3(json!({"bucket": null})), "`bucket` is missing"),
        (s3(json!({"endpoint": "127.0.0.1:1"})), "must start with"),
        (s3(json!({})), "give one of"),
        (s3(json!({"key_env": "NO_SUCH_KEY"})), "NO_SUCH_KEY is not set"),
    ] {
        let config = serde_json::from_value(json!({"artifacts": settings})).unwrap();
        let error = format!("{:#}", crate::check_artifacts(&config).unwrap_err());
        assert!(error.starts_with("[artifacts]") && error.contains(cause), "{error}");
    }
}
