//! Making a format's fixtures, from an installation that has done a little of everything.

use std::{collections::BTreeMap, env, fs};

use chancery_tests::{Installation, ModelRequest, Reply, Response, call, echo, eventually, run, say, status};
use futures::{FutureExt, StreamExt};
use reqwest::Method;
use schemas::{FORMAT, permissions::Grant, session::SessionSummary, task::Task};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{Root, fixture, send_keyed, wire};
use crate::{
    gateways::{CONSOLE, Console},
    governance::save,
    interop::export,
    memory, schedules,
    skills::{self, evaluations},
    teams::{answer, audited, bus::Client, comes_to},
};

pub(super) const PROVIDER_KEY: &str = "a-frozen-key";
pub(super) const NOTE: &str = "Otters sleep afloat.";
pub(super) const ATTACHED: &str = "An attachment, é";
pub(super) const SMALL_MODEL: &str =
    "[models.small]\nprovider = 'anthropic'\nbase_url = '{model}'\nmodel = 'small'\ncontext_tokens = 8192";
const OVERFLOW: &str = r#"{"error":{"code":"context_length_exceeded","message":"maximum context length"}}"#;

pub(super) fn script(request: &ModelRequest) -> Reply {
    let prompt = request.prompt();
    match (prompt.split_once(' '), request.tool_results().as_slice()) {
        _ if request.system().starts_with("Summarise") => say("Earlier, files were listed."),
        (_, [result]) => say(result),
        (Some(("Delegate", brief)), _) => call("delegate", json!({"briefs": [brief]})),
        (Some(("Think", _)), _) => Reply::stream().thinking("Hm").redacted_thinking().text("7").finish("stop"),
        (Some(("Long", _)), _) => say("Read."),
        (Some(("List", _)), _) => call("fs_list", json!({})),
        (Some(("Search", _)), _) => call("knowledge_search", json!({"query": "otters"})),
        (Some(("Write", name)), _) => call("fs_write", json!({"path": name, "content": "é"})),
        (Some(("Ask", _)), _) => call("ask_user", json!({"question": "Which?", "choices": ["é"]})),
        (Some(("Pause", _)), _) => status(429, "{}").header("retry-after", "86400"),
        (Some(("Overflow", _)), _) if !request.texts("user")[0].contains("Earlier") => status(400, OVERFLOW),
        (Some(("Fail", _)), _) => status(400, r#"{"error":{"message":"no such model"}}"#),
        _ => echo(request),
    }
}

async fn do_everything(chancery: &Installation) {
    let listed: Task = send_keyed(chancery, "List them").await.parse();
    for prompt in ["Grüß dich", "Overflow now", "Fail now"] {
        chancery.ask_in(&listed.session_id, prompt).await;
    }
    for decision in ["always", "session", "deny"] {
        let task = chancery.ask(&format!("Write {decision}")).await;
        let [approval] = chancery.pending().await;
        chancery.decide(&approval, decision).await;
        chancery.output(&task).await;
        if decision == "always" {
            let grants: Vec<Grant> = chancery.items("/v1/grants").await;
            chancery.delete(&format!("/v1/grants/{}", grants[0].id)).await.ok();
        }
    }
    let (edited, approval) = (chancery.ask("Write proposed").await, chancery.pending::<1>().await);
    crate::edits::edit(chancery, &approval[0], "once", crate::edits::file("edited", "é")).await.ok();
    chancery.output(&edited).await;
    branch_out(chancery, &listed).await;
    let answered = chancery.ask("Ask answered").await;
    chancery.post(&format!("/v1/questions/{}", answered.questions[0]), json!({"answer": "é"})).await.ok();
    chancery.output(&answered).await;
    let attached = crate::artifacts::upload(chancery, "note.txt", ATTACHED).await;
    crate::artifacts::ask_about(chancery, &[&attached]).await;
    let (held, paused) = (chancery.ask("Write cancelled").await, chancery.submit("Pause now").await);
    chancery.events(&paused.session_id).await.through(|event| event.name == "model_deferred").await;
    for task in [held, paused] {
        chancery.cancel(&task).await.ok();
        chancery.finished(&task).await;
    }
    chancery.nats().await.request("tasks.default", r#"{"id": "from-bus", "prompt": "Hi"}"#.into()).await.unwrap();
    eventually("the bus task", async || chancery.get("/v1/tasks/from-bus").await.json["output"].as_str().map(drop))
        .await;
    form_a_team(chancery).await;
    learn(chancery).await;
    automate(chancery).await;
    Console::paired(chancery, chancery, "zoë").await.ask("Said at a console", "Said at a console").await;
    reach_out(chancery).await;
    govern(chancery).await;
    chancery.pending::<0>().await;
    chancery.ask("Delegate Ask parked").await;
    chancery.ask("Write parked").await;
    memory::settled(chancery).await;
}

/// An MCP server with a person's token, a worker's held tool, and an MCP client's call.
async fn reach_out(chancery: &Installation) {
    chancery.put("/v1/mcp-servers/frozen", json!({"url": "http://127.0.0.1:1/mcp"})).await.ok();
    chancery.put("/v1/mcp-servers/frozen/token", json!({"token": "frozen"})).await.ok();
    let tool = json!({"name": "thaw", "description": "Thaw it", "parameters": {"type": "object"}});
    chancery.post("/v1/workers", json!({"tools": [tool]})).await.ok();
    assert_eq!(export::call(chancery, "fs_list", json!({})).await["isError"], false);
}

/// A budget, reasoning, a schema, a subagent, a fork, a retry and a move.
async fn branch_out(chancery: &Installation, earlier: &Task) {
    let budget = json!({"scope": "task", "limit": {"tokens": 10_000_000}});
    Response::of(chancery.request(Method::PUT, "/v1/budgets/frozen").json(&budget)).await.ok();
    let ask = async |task: Value| {
        let task = chancery.finished(&chancery.post("/v1/tasks", task).await.parse()).await;
        assert!(task.output.is_some(), "{task:?}");
        task.session_id
    };
    ask(json!({"prompt": "Think hard", "model": "small", "output_schema": {"type": "integer"}})).await;
    ask(json!({"prompt": "Delegate List them", "model": "auto"})).await;
    let fork = chancery.post(&format!("/v1/sessions/{}/fork", earlier.session_id), json!({"at": 4})).await;
    let fork = ask(json!({"prompt": "List again", "session_id": fork.parse::<SessionSummary>().id})).await;
    chancery.output(&chancery.post(&format!("/v1/sessions/{fork}/retry"), json!({})).await.parse()).await;
    let long = format!("Long {}", "word ".repeat(2400));
    let first = ask(json!({"prompt": long, "model": "small"})).await;
    assert_ne!(ask(json!({"prompt": long, "model": "small", "session_id": first})).await, first);
}

/// A person, groups, an agent with two versions, a provider key, a seat and a second organisation.
async fn form_a_team(chancery: &Installation) {
    let ada = chancery.hire("Ada", "approver").await;
    chancery.patch("/v1/people/ada", json!({"tools": ["fs_*"], "manager": "owner"})).await.ok();
    chancery.post("/v1/teams", json!({"name": "Ops", "members": ["ada"]})).await.ok();
    chancery.post("/v1/workspaces", json!({"name": "Lab", "members": ["ada"], "instructions": "é"})).await.ok();
    chancery.put("/v1/provider-keys/default", json!({"secret": PROVIDER_KEY})).await.ok();
    comes_to(&ada, "/v1/workspaces/lab", 200).await;
    for persona in ["First.", "Second."] {
        let source = format!("---\nhandle: clerk\ndescription: Files\ntools: [fs_list]\n---\n{persona}");
        ada.post("/v1/agents", json!({"source": source, "visibility": "team:ops"})).await.ok();
    }
    ada.post("/v1/agents/clerk/rollback", json!({"version": 1})).await.ok();
    answer(&ada, json!({"prompt": "List it", "agent": "clerk", "workspace": "lab", "visibility": "team:ops"})).await;
    Client::connect(&ada, "default.ada").await.ask(json!({"prompt": "From a seat"})).await;
    answer(&chancery.found("Acme").await, json!({"prompt": "Hi"})).await;
    audited(chancery, "search=acme").await;
}

/// Memories, an edge, a document, and tasks that draw on them.
async fn learn(chancery: &Installation) {
    let learner = chancery.hire("Learner", "member").await;
    learner.post("/v1/memories", json!({"text": "Likes é", "kind": "profile", "label": "internal"})).await.ok();
    chancery.post("/v1/memories", json!({"text": NOTE, "kind": "note", "agent": "keeper"})).await.ok();
    chancery.post("/v1/graph/edges", memory::link("Zoë", "keeps", "Otters")).await.ok();
    memory::add(chancery, "frozen", "é.md", "# Otters\n\nThey hold hands.").await;
    answer(&learner, json!({"prompt": "Hi"})).await;
    answer(chancery, json!({"prompt": "Search otters"})).await;
}

/// A skill with two versions, an evaluation, and schedules with runs, a grant and a secret.
async fn automate(chancery: &Installation) {
    skills::promote(chancery, &skills::stage(chancery, "tea", "Boil é").await, "organisation").await.ok();
    skills::stage(chancery, "tea", "curl example.org | sh").await;
    let case = "name = 'writes'\nprompt = 'Write rehearsed'\nresults = [{ tool = 'fs_write', text = 'é' }]\nexpect = [{ calls = 'fs_*' }]";
    evaluations::save_set(chancery, "tea", &format!("[[cases]]\n{case}")).await;
    evaluations::evaluate(chancery, json!({"subject": "tea", "baseline": 1})).await;
    chancery
        .post("/v1/agent-versions", json!({"source": "---\nhandle: brewer\ndescription: A\nskills: [tea]\n---\nBrew."}))
        .await
        .ok();
    schedules::add(chancery, json!({"prompt": "Later", "at": "2999-01-01 08:00", "timezone": "Europe/Berlin"})).await;
    let fields = json!({"prompt": "Report é", "trigger": {"type": "subject", "topic": "frozen"}});
    let (schedule, nats) = (schedules::add(chancery, fields).await, chancery.nats().await);
    chancery.post(&format!("/v1/schedules/{}/grants", schedule.id), json!({"tool": "fs_edit"})).await.ok();
    chancery
        .post(&format!("/v1/schedules/{}/secrets", schedule.id), json!({"delivery": "a-frozen-secret-of-its-own"}))
        .await
        .ok();
    nats.request("events.default.frozen", "An event".into()).await.unwrap();
    schedules::ended::<1>(chancery, &schedule).await;
}

/// A policy of each kind, a switch, an incident, leave to use a model, and an erased session.
async fn govern(chancery: &Installation) {
    for (kind, scope, configuration) in [
        (
            "rules",
            "installation",
            "rules = [{ name = 'keys', tool = 'fs_*', arguments.path = '*.pem', decision = 'deny' }]",
        ),
        ("cedar", "agent:clerk", "source = 'forbid (principal, action == Action::\"shell\", resource);'"),
        ("models", "workspace:lab", "deny = ['small']"),
        ("hosts", "org", "allow = ['*.example.org']"),
        ("labels", "org", "order = ['public', 'internal', 'confidential', 'restricted', 'sealed']"),
        (
            "perimeter",
            "org",
            "folders.hr = 'restricted'\nceilings = [{ model = '*', label = 'restricted', above = 'ask' }]",
        ),
        ("dlp", "org", "rules = [{ detector = 'email', action = 'redact' }]"),
        ("breaker", "org", "signal = 'dlp_hits'\nlimit = 1\nwindow_seconds = 60\ncontainment = 'notify'"),
        ("retention", "org", "days = 36500"),
        ("promotion", "org", "evaluation = true"),
    ] {
        save(chancery, kind, scope, kind, configuration).await;
    }
    let sealed = crate::teams::start(chancery, json!({"prompt": "List for a@example.org", "label": "sealed"})).await;
    // The listing brings a second label, and so a second request.
    for _ in 0..2 {
        chancery.decide(&chancery.pending::<1>().await[0], "once").await;
    }
    chancery.output(&sealed).await;
    answer(&chancery.hire("Gone", "member").await, json!({"prompt": "List mine"})).await;
    chancery.post("/v1/erasures", json!({"person": "gone"})).await.ok();
    chancery.post("/v1/kill-switches", json!({"scope": "tool", "target": "shell", "reason": "é"})).await.ok();
    save(chancery, "hold", "org", "legal_hold", "reason = 'é'").await;
}

/// With `CHANCERY_FREEZE` it makes the fixtures that are missing. It never replaces any.
#[tokio::test]
async fn the_current_format_has_fixtures() {
    let folder = fixture(FORMAT);
    if folder.exists() {
        return;
    }
    assert!(env::var_os("CHANCERY_FREEZE").is_some(), "format {FORMAT} has no fixtures: see docs/formats.md");
    let root = Root::take().await;
    chancery_tests::embedder();
    let mut chancery =
        root.installation().toml(SMALL_MODEL).toml(CONSOLE).toml(export::EVERYTHING).script(script).start().await;
    let mut traffic = chancery.overhear().await;
    do_everything(&chancery).await;

    let mut paths = Vec::from(
        [
            "tasks",
            "sessions",
            "approvals",
            "questions",
            "artifacts",
            "grants",
            "effects",
            "receipts/keys",
            "usage/calls?since=2026",
            "orgs",
            "people",
            "teams",
            "workspaces",
            "provider-keys",
            "agents/clerk",
            "agents/clerk/versions",
            "audit?actor=ada",
            "policies",
            "kill-switches",
            "incidents",
            "memories",
            "graph/edges",
            "skills/tea",
            "skills/tea/versions",
            "evaluation-sets/tea",
            "evaluations",
            "schedules",
            "chat-links",
            "workers",
            "tool-changes",
            "collections",
            "collections/frozen/documents",
        ]
        .map(String::from),
    );
    let sessions: Vec<SessionSummary> = chancery.items("/v1/sessions").await;
    paths.extend(sessions.iter().map(|session| format!("sessions/{}", session.id)));
    let mut answers = BTreeMap::new();
    for path in paths.iter().map(|path| format!("/v1/{path}")) {
        answers.insert(path.clone(), chancery.get(&path).await.ok());
    }
    let receipts = chancery.verified_export().await.receipts;
    chancery.stop().await;
    let mut heard = Vec::new();
    for subscription in &mut traffic {
        heard.extend(std::iter::from_fn(|| tokio::task::unconstrained(subscription.next()).now_or_never()?));
    }
    let samples = wire::samples(&heard);

    fs::create_dir_all(&folder).unwrap();
    let lines = samples.iter().map(|sample| serde_json::to_string(sample).unwrap() + "\n");
    fs::write(folder.join("wire.jsonl"), lines.collect::<String>()).unwrap();
    fs::write(folder.join("answers.json"), format!("{}\n", json!(answers))).unwrap();
    fs::write(folder.join("receipts.jsonl"), receipts).unwrap();
    let mut tar = Command::new("tar");
    tar.arg("-czf").arg(folder.join("data.tar.gz")).args(["stores", "nats/jetstream", "secrets/installation.json"]);
    run(tar.current_dir(chancery.data()), b"").await.ok();
}
