//! The command line, in pipes and on a pseudo-terminal.

use std::process::Stdio;

use chancery_tests::{
    Gate, Installation, ModelRequest, Reply, binary, call, call_then_report, in_order, run, say, status, within,
};
use schemas::task::TaskStatus;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
    process::{Child, Command},
};

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const ALLOW: &str = "Allow? [y/s/a/n] ";
const CHAT_PROMPT: &str = "\x1b[K> ";
const AFTER_EFFECT: &str = "tools.after_run";

/// A command on a pseudo-terminal, which `script` from util-linux provides.
struct Terminal {
    child: Child,
    screen: Vec<u8>,
    /// How much of the screen earlier expectations have used up.
    seen: usize,
}

impl Terminal {
    fn open(chancery: &Installation, arguments: &str) -> Self {
        Self::shell(chancery, &format!("NO_COLOR=1 exec \"$CHANCERY\" {arguments}"))
    }

    fn shell(chancery: &Installation, line: &str) -> Self {
        let mut script = Command::new("script");
        script.args(["--quiet", "--return", "--command", line, "/dev/null"]).env_clear();
        script.envs(chancery.command(&[]).as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
        script.env("CHANCERY", binary()).env("TERM", "xterm").env("SHELL", "/bin/sh");
        let child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn();
        Self { child: child.expect("`script` is installed"), screen: Vec::new(), seen: 0 }
    }

    async fn press(&mut self, keys: &str) {
        self.child.stdin.as_mut().expect("piped").write_all(keys.as_bytes()).await.expect("the terminal is open");
    }

    async fn read(&mut self) -> usize {
        let reading = self.child.stdout.as_mut().expect("piped").read_buf(&mut self.screen);
        within("the terminal", reading).await.expect("the terminal is readable")
    }

    /// Waits for `text` to appear after whatever was expected last.
    async fn expect(&mut self, text: &str) {
        loop {
            if let Some(at) = self.screen[self.seen..].windows(text.len()).position(|part| part == text.as_bytes()) {
                self.seen += at + text.len();
                return;
            }
            assert!(self.read().await > 0, "the command ended without showing {text:?}");
        }
    }

    async fn answer(&mut self, prompt: &str, line: &str) {
        self.expect(prompt).await;
        self.press(&format!("{line}\r")).await;
    }

    /// Requires this exit code, and returns all that was shown.
    async fn exits(mut self, code: i32) -> String {
        while self.read().await > 0 {}
        assert_eq!(self.child.wait().await.expect("our child").code(), Some(code));
        String::from_utf8_lossy(&self.screen).into_owned()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the terminal ---\n{}", String::from_utf8_lossy(&self.screen).replace('\x1b', "␛"));
        }
    }
}

fn write_note() -> impl Fn(&ModelRequest) -> Reply + Send + Sync {
    call_then_report([("fs_write", json!({"path": "note.txt", "content": "new line\n"}))])
}

fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap_or_else(|| panic!("no {key} in {value}"))
}

#[tokio::test]
async fn run_keeps_standard_output_for_the_answer() {
    let looking = Reply::stream().text("Let me look.").calls([("fs_read", json!({"path": "a.txt"}))]);
    let script = in_order([looking.finish("tool_calls"), say("It says \x1b[2Jhello.")]);
    let chancery = Installation::builder().script(script).file("a.txt", "hello\x1b]0;title\x07").start().await;

    let output = chancery.cli(&["run", "Read", "a.txt"]).await;
    for progress in ["Let me look.", "→ fs_read path=\"a.txt\"", "✓ fs_read"] {
        assert!(output.stderr.contains(progress), "{output:?}");
    }
    assert!(!output.stderr.contains('\x1b'), "{output:?}");
    assert_eq!(output.ok(), "It says \\u{1b}[2Jhello.\n");
    assert_eq!(chancery.model.last_request().prompt(), "Read a.txt");

    let task = run(&mut chancery.command(&["run", "--json"]), "\u{feff}piped\r\n".as_bytes()).await.json();
    assert_eq!(task["output"], "It says \x1b[2Jhello.");
    let session = text(&task, "session_id");
    run(&mut chancery.command(&["run", "--session", session, "-"]), b"again").await.ok();
    assert_eq!(chancery.model.last_request().texts("user"), ["piped", "again"]);
    let shown = chancery.cli(&["sessions", "show", session]).await.ok();
    assert!(shown.contains("#3\n> again\n\n#4\nIt says \\u{1b}[2Jhello."), "{shown}");

    chancery.model.set_script(|_| status(401, json!({"error": {"message": "no such key"}})));
    let failed = chancery.cli(&["run", "hello"]).await;
    assert_eq!((failed.code, failed.stdout.as_str()), (Some(1), ""));
    assert!(failed.stderr.contains("model_rejected"), "{failed:?}");
}

#[tokio::test]
async fn run_asks_for_a_subagents_approval() {
    use crate::subagents::{delegating, obey, writing};
    let prompt = delegating(&[&delegating(&[&writing("a.txt")])]);
    let chancery = Installation::builder().script(obey).env("PROMPT", &prompt).start().await;
    let mut terminal = Terminal::open(&chancery, "run \"$PROMPT\"");
    terminal.answer(ALLOW, "y").await;
    terminal.expect("Subagent 1: completed").await;
    terminal.exits(0).await;
    assert_eq!(chancery.read("a.txt"), "x");
}

#[tokio::test]
async fn off_a_terminal_a_held_task_says_how_to_go_on() {
    let chancery = Installation::builder().script(write_note()).file("note.txt", "old line\n").start().await;
    let elsewhere = async |args: &[&str]| run(chancery.command(args).env_remove("CHANCERY_DATA"), b"").await;
    let held = elsewhere(&["run", "--data", chancery.data().to_str().unwrap(), "Write it"]).await;
    assert_eq!((held.code, held.stdout.as_str()), (Some(3), ""), "{held:?}");
    let printed = |start: &str| -> Vec<&str> {
        let command = held.stderr.lines().find(|line| line.contains(start)).expect(start);
        command.split_whitespace().skip(1).collect()
    };

    let shown = elsewhere(&printed("approvals show")).await.ok();
    assert!(shown.contains("│ -old line\n    │ +new line"), "{shown}");
    let [approval] = chancery.pending().await;
    assert!(chancery.cli(&["approvals"]).await.ok().contains(approval.id.as_str()));
    let behind = chancery.cli(&["run", "--json", "--session", approval.session_id.as_str(), "Next"]).await;
    assert!(behind.code == Some(3) && behind.stderr.contains(approval.id.as_str()), "{behind:?}");
    let behind: Value = serde_json::from_str(&behind.stdout).unwrap();
    chancery.cli(&["tasks", "cancel", text(&behind, "id")]).await.ok();
    assert_eq!(chancery.cli(&["tasks", "show", text(&behind, "id"), "--wait"]).await.code, Some(4));

    chancery.cli(&[printed("approvals approve"), vec!["--for", "always"]].concat()).await.ok();
    assert!(chancery.cli(&printed("tasks show")).await.ok().contains("completed"));
    assert_eq!(chancery.read("note.txt"), "new line\n");
    assert_eq!(chancery.cli(&printed("approvals deny")).await.code, Some(1));
    assert_eq!(chancery.cli(&["approvals", "--json"]).await.json(), json!([]));
    assert_eq!(chancery.cli(&["approvals", "list", "--all", "--json"]).await.json()[0]["decision"], "always");

    chancery.cli(&["run", "Again"]).await.ok();
    let grants = chancery.cli(&["grants", "--json"]).await.json();
    chancery.cli(&["grants", "revoke", text(&grants[0], "id")]).await.ok();
    assert_eq!(chancery.cli(&["run", "Once more"]).await.code, Some(3));
    assert!(chancery.verified_export().await.lines().len() > 3);
}

#[tokio::test]
async fn an_approval_shows_the_change_and_ignores_keys_typed_ahead() {
    let gate = Gate::new();
    let write = call("fs_write", json!({"path": "note.txt", "content": "new\x1b[2K\u{202e} line\n"}));
    let script = in_order([write.after(&gate), say("Understood.")]);
    let chancery = Installation::builder().script(script).file("note.txt", "old line\n").start().await;

    let mut terminal = Terminal::open(&chancery, "run Write it");
    gate.reached().await;
    terminal.press("always\ry").await;
    terminal.expect("always\r\ny").await;
    gate.release();
    terminal.expect("-old line").await;
    terminal.expect("+new\\u{1b}[2K\\u{202e} line").await;
    terminal.answer(ALLOW, "").await;
    terminal.answer(ALLOW, "n").await;
    terminal.expect("denied by owner").await;
    terminal.expect("Understood.").await;
    assert!(!terminal.exits(0).await.contains(['\x1b', '\u{202e}']));
    assert_eq!(chancery.read("note.txt"), "old line\n");
}

#[tokio::test]
async fn a_piped_prompt_is_still_approved_on_the_terminal_and_in_colour() {
    let chancery = Installation::builder().script(write_note()).start().await;
    let mut terminal = Terminal::shell(&chancery, "echo Write it | \"$CHANCERY\" run");
    terminal.expect("\x1b[32m+new line").await;
    terminal.answer("[y/s/a/n] ", "y").await;
    terminal.exits(0).await;
    assert_eq!(chancery.read("note.txt"), "new line\n");
}

#[tokio::test]
async fn a_question_settled_elsewhere_leaves_the_screen() {
    let chancery = Installation::builder().script(write_note()).start().await;
    let mut terminal = Terminal::open(&chancery, "chat");
    terminal.answer(CHAT_PROMPT, "Write it").await;
    terminal.expect(ALLOW).await;
    terminal.press("half an ans").await;
    terminal.expect("half an ans").await;
    let [approval] = chancery.pending().await;
    chancery.decide(&approval, "once").await;
    terminal.expect("approved once by owner").await;

    terminal.answer(CHAT_PROMPT, "Second").await;
    terminal.expect(ALLOW).await;
    assert_eq!(chancery.model.last_request().prompt(), "Second");
    terminal.press(CTRL_C).await;
    terminal.expect("Cancelled.").await;
    terminal.answer(CHAT_PROMPT, "/exit").await;
    terminal.exits(0).await;
}

#[tokio::test]
async fn an_agents_question_is_answered_in_place_by_number_in_words_or_elsewhere() {
    const ANSWER: &str = "Answer (a number, or your own words): ";
    let script = call_then_report([("ask_user", json!({"question": "Which shade?", "choices": ["crimson", "navy"]}))]);
    let chancery = Installation::builder().script(script).start().await;
    let mut terminal = Terminal::open(&chancery, "run Paint");
    terminal.expect("│ Which shade?\r\n    [1] crimson\r\n    [2] navy").await;
    terminal.answer(ANSWER, "").await;
    terminal.answer(ANSWER, "2").await;
    terminal.exits(0).await;
    assert_eq!(chancery.model.last_request().tool_results(), ["navy"]);

    let mut terminal = Terminal::open(&chancery, "chat");
    terminal.answer(CHAT_PROMPT, "Paint").await;
    terminal.answer(ANSWER, "Pale,\rthen dark").await;
    terminal.answer(CHAT_PROMPT, "Again").await;
    terminal.expect(ANSWER).await;
    assert_eq!(chancery.model.last_request().texts("tool"), ["Pale,\nthen dark"]);
    let [question] = chancery.asked().await;
    chancery.cli(&["questions", "answer", question.id.as_str(), "teal"]).await.ok();
    terminal.expect("No answer is needed any more: answered by owner: teal").await;
    terminal.answer(CHAT_PROMPT, "Once more").await;
    terminal.expect(ANSWER).await;
    terminal.press(CTRL_D).await;
    assert!(terminal.exits(3).await.contains("questions answer qst_"));
}

#[tokio::test]
async fn an_expired_approval_does_not_strand_its_task() {
    let chancery = Installation::builder().script(write_note()).toml("approvals.expire_seconds = 2").start().await;
    let screen = Terminal::open(&chancery, "run Write it").exits(0).await;
    assert!(screen.contains("✗ fs_write") && screen.contains("expired"), "{screen}");
    assert!(!chancery.root().join("note.txt").exists());
}

#[tokio::test]
async fn chat_edits_lines_cancels_and_resumes() {
    let gate = Gate::new();
    let endless = Reply::stream().hold(&gate).text("Once upon").hold(&Gate::new()).finish("stop");
    let list = call("fs_list", json!({"path": "."}));
    let write = call("fs_write", json!({"path": "note.txt", "content": "x"}));
    let script = in_order([say("Hi."), list, endless, write, say("Done.")]);
    let chancery = Installation::builder().script(script).start().await;

    let mut terminal = Terminal::open(&chancery, "chat");
    terminal.answer(CHAT_PROMPT, "ello\x01H").await;
    terminal.expect("Hi.").await;
    terminal.answer(CHAT_PROMPT, "\x1b[A, a story").await;
    terminal.expect("✓ fs_list").await;
    gate.release();
    terminal.expect("Once upon").await;
    terminal.press(CTRL_C).await;
    terminal.expect("Cancelled.").await;
    terminal.answer(CHAT_PROMPT, "Write it").await;
    terminal.expect(ALLOW).await;
    terminal.press(CTRL_D).await;
    assert!(terminal.exits(3).await.contains("chancery chat --session "));

    let mut terminal = Terminal::open(&chancery, "chat --continue");
    terminal.expect("> Hello\r\nHi.").await;
    terminal.expect("> Hello, a story").await;
    terminal.answer(ALLOW, "yes").await;
    terminal.expect("Done.").await;
    terminal.expect(CHAT_PROMPT).await;
    terminal.press(CTRL_D).await;
    terminal.exits(0).await;
    assert_eq!(chancery.read("note.txt"), "x");
    let tasks = chancery.cli(&["tasks", "--json"]).await.json();
    let statuses: Vec<_> = tasks.as_array().unwrap().iter().map(|task| text(task, "status")).collect();
    assert_eq!(statuses, ["completed", "cancelled", "completed"]);
}

#[tokio::test]
async fn a_reply_is_shown_once_across_a_gateway_restart() {
    let (start, rest) = (Gate::new(), Gate::new());
    let reply = Reply::stream().hold(&start).text("First half, ").hold(&rest).text("second half.").finish("stop");
    let script = in_order([call("fs_list", json!({"path": "."})), reply]);
    let chancery = Installation::builder().script(script).start().await;

    let mut terminal = Terminal::open(&chancery, "run Speak");
    terminal.expect("✓ fs_list").await;
    start.release();
    terminal.expect("First half,").await;
    chancery.kill("gateway").await;
    rest.release();
    let screen = terminal.exits(0).await;
    for once in ["→ fs_list", "First half", "First half, second half.\r\n"] {
        assert_eq!(screen.matches(once).count(), 1, "{once:?} in {screen}");
    }
}

#[tokio::test]
async fn a_question_outlasts_a_restart_on_another_port() {
    let mut chancery = Installation::builder().script(write_note()).start().await;
    let mut terminal = Terminal::open(&chancery, "run Write it");
    terminal.expect(ALLOW).await;
    chancery.restart().await;
    terminal.press("y\r").await;
    assert_eq!(terminal.exits(0).await.matches("Approval needed").count(), 1);
    assert_eq!(chancery.read("note.txt"), "new line\n");
}

#[tokio::test]
async fn a_submission_whose_reply_is_lost_makes_one_task() {
    let chancery = Installation::builder().start().await;
    let gateway = chancery.endpoint().http.trim_start_matches("http://").to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        for connection in 0.. {
            let (mut client, _) = listener.accept().await.unwrap();
            let mut server = TcpStream::connect(&gateway).await.unwrap();
            if connection > 0 {
                tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
                continue;
            }
            let (mut replies, mut requests) = server.split();
            tokio::select! {
                _ = tokio::io::copy(&mut client, &mut requests) => {}
                _ = replies.read_u8() => {}
            }
        }
    });

    let answer = chancery.cli(&["run", "--url", &url, "--token", &chancery.endpoint().token, "Only once"]).await;
    assert_eq!(answer.ok(), "Only once\n");
    assert_eq!(chancery.cli(&["tasks", "--json"]).await.json().as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn mistakes_get_one_line_and_the_local_key_stays_local() {
    let mut chancery = Installation::builder().start().await;
    let stranger = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", stranger.local_addr().unwrap());
    let refused = async |chancery: &Installation, args: &[&str], cause: &str| {
        let output = chancery.cli(args).await;
        assert_eq!(
            (output.code, output.stdout.as_str(), output.stderr.lines().count()),
            (Some(1), "", 1),
            "{output:?}"
        );
        assert!(output.stderr.contains(cause), "{output:?}");
    };

    refused(&chancery, &["tasks", "--url", &url], "--token").await;
    refused(&chancery, &["status", "--url", &url, "--token", ""], "--token").await;
    stranger.set_nonblocking(true).unwrap();
    assert!(stranger.accept().is_err(), "the other address was contacted");
    refused(&chancery, &["tasks", "--token", "wrong"], "refused the key").await;
    refused(&chancery, &["tasks", "show", "missing"], "no task missing").await;
    refused(&chancery, &["chat", "--session", "missing"], "no session missing").await;
    refused(&chancery, &["chat", "--continue"], "no session to continue").await;
    refused(&chancery, &["run", " "], "empty").await;
    refused(&chancery, &["tasks", "--status", "failed", "list"], "after `list`").await;

    let endpoint = chancery.endpoint();
    let remote = chancery.cli(&["status", "--url", &endpoint.http, "--token", &endpoint.token]).await.ok();
    assert!(remote.contains("session"), "{remote}");
    chancery.stop().await;
    refused(&chancery, &["run", "hello"], "chancery up").await;
}

#[tokio::test]
async fn listings_follow_pages() {
    let chancery = Installation::builder().script(write_note()).start().await;
    let first = chancery.ask("Write it").await;
    assert_eq!(first.status, TaskStatus::AwaitingApproval);
    for _ in 0..schemas::page::PAGE_SIZE {
        chancery.submit_in(&first.session_id, "Wait").await;
    }
    let table = chancery.cli(&["tasks"]).await.ok();
    assert_eq!(table.lines().count(), schemas::page::PAGE_SIZE + 2);
    assert!(table.lines().last().unwrap().starts_with(first.id.as_str()), "{table}");
    assert_eq!(chancery.cli(&["tasks", "--limit", "2"]).await.ok().lines().count(), 3);
    let waiting = chancery.cli(&["tasks", "list", "--status", "awaiting_approval", "--json"]).await.json();
    assert_eq!((text(&waiting[0], "id"), &waiting[1]), (first.id.as_str(), &Value::Null));
    let tools = chancery.cli(&["tools"]).await.ok();
    assert!(tools.lines().any(|row| row.split_whitespace().take(2).eq(["fs_write", "write"])), "{tools}");
}

#[tokio::test]
async fn an_unknown_effect_is_resolved_by_command_or_on_the_terminal() {
    let edit = call_then_report([("fs_edit", json!({"path": "a.txt", "old": "x", "new": "xy"}))]);
    let chancery = Installation::builder().script(edit).allow("fs_edit").file("a.txt", "x").start().await;

    chancery.arm(AFTER_EFFECT);
    let held = chancery.cli(&["run", "--json", "Edit"]).await;
    assert!(held.code == Some(3) && held.stderr.contains("chancery effects resolve"), "{held:?}");
    let effects = chancery.cli(&["effects", "--json"]).await.json();
    let id = text(&effects[0], "id");
    assert!(chancery.cli(&["effects", "show", id]).await.ok().contains("path: \"a.txt\""));
    chancery.cli(&["effects", "resolve", id, "happened"]).await.ok();
    chancery.cli(&["tasks", "show", text(&effects[0], "task_id"), "--wait"]).await.ok();
    assert_eq!(chancery.read("a.txt"), "xy");

    chancery.arm(AFTER_EFFECT);
    let mut terminal = Terminal::open(&chancery, "run Edit");
    terminal.answer("Did it happen? [h/f/r] ", "r").await;
    terminal.exits(0).await;
    assert_eq!(chancery.read("a.txt"), "xyyy");
}

#[tokio::test]
async fn a_reply_that_a_crash_interrupted_is_marked_and_starts_again() {
    let (start, never) = (Gate::new(), Gate::new());
    let interrupted = Reply::stream().hold(&start).text("Wrong").hold(&never);
    let script = in_order([call("fs_list", json!({"path": "."})), interrupted, say("Right")]);
    let chancery = Installation::builder().script(script).start().await;

    let mut terminal = Terminal::open(&chancery, "run Speak");
    terminal.expect("✓ fs_list").await;
    start.release();
    terminal.expect("Wrong").await;
    chancery.kill("llm").await;
    terminal.expect("That reply was interrupted. It starts again:").await;
    terminal.expect("Right").await;
    terminal.exits(0).await;
}
