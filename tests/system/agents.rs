//! Agents: their files, their versions and what they may call.

use std::fs;

use chancery_tests::{Account, Installation, ModelRequest, Response, call};
use reqwest::Method;
use schemas::{
    Code,
    agents::{Agent, AgentVersion, Validation},
    task::Task,
};
use serde_json::json;

use crate::teams::{answer, audited, obey, order, start, write};

fn file(handle: &str, fields: &str, persona: &str) -> String {
    format!("---\nhandle: \"@{handle}\"\ndescription: For a test\n{fields}\n---\n{persona}\n")
}

async fn push(account: &Account, source: String) -> Agent {
    account.post("/v1/agents", json!({"source": source, "visibility": "organisation"})).await.parse()
}

#[tokio::test]
async fn files_are_checked_pushed_compared_and_rolled_back() {
    let chancery = Installation::builder().start().await;
    let agents = async |source: &str, args: &[&str]| {
        fs::write(chancery.home().join("poet.md"), source).unwrap();
        chancery.cli(&[&["agents"], args].concat()).await
    };
    let faulty = agents(&file("poet", "tools: [fs_reed]", "Rhyme."), &["validate", "poet.md"]).await;
    let said = faulty.stdout + &faulty.stderr;
    assert!(faulty.code == Some(1) && said.contains("poet.md:4") && said.contains("fs_read"), "{said}");

    let first = file("poet", "", "Rhyme.");
    agents(&first, &["push", "poet.md"]).await.ok();
    agents(&format!("\u{feff}{}", first.replace('\n', "\r\n")), &["push", "poet.md"]).await.ok();
    agents(&file("poet", "", "Scan."), &["push", "poet.md"]).await.ok();
    assert_eq!(chancery.items::<AgentVersion>("/v1/agents/poet/versions").await.len(), 2);
    assert!(chancery.cli(&["agents", "diff", "@poet"]).await.ok().contains("-Rhyme.\n+Scan."));
    chancery.cli(&["agents", "rollback", "poet"]).await.ok();
    assert_eq!(chancery.cli(&["agents", "show", "poet"]).await.ok(), first);
    let task = chancery.cli(&["run", "--agent", "@Poet", "Hello", "--json"]).await.json();
    assert_eq!((&task["agent"], &task["agent_version"]), (&json!("poet"), &json!(1)));
    assert!(chancery.model.last_request().system().contains("Rhyme."));
    audited(&chancery, "action=agent_rolled_back").await;

    chancery.cli(&["agents", "retire", "poet"]).await.ok();
    assert!(!chancery.cli(&["agents", "list"]).await.ok().contains("poet"));
    assert_ne!(chancery.cli(&["run", "--agent", "poet", "Hello"]).await.code, Some(0));
}

#[tokio::test]
async fn every_organisation_starts_with_a_pack_that_is_valid() {
    let chancery = Installation::builder().start().await;
    let acme = chancery.found("Acme").await;
    let pack: Vec<Agent> = acme.items("/v1/agents").await;
    let handles: Vec<_> = pack.iter().map(|agent| &agent.handle).collect();
    assert_eq!(handles, ["architect", "assistant", "coder", "researcher"]);
    for handle in handles {
        let version: AgentVersion = acme.get(&format!("/v1/agents/{handle}/file")).await.parse();
        let checked: Validation = acme.post("/v1/agent-checks", json!({"source": version.source})).await.parse();
        assert_eq!(checked.errors, [], "{handle}");
        assert_eq!(answer(&acme, json!({"prompt": "Hello", "agent": handle})).await, "Hello");
    }
}

#[tokio::test]
async fn a_parked_task_keeps_its_version_and_its_receipts_name_it() {
    let mut chancery = Installation::builder().script(obey).start().await;
    push(&chancery, file("clerk", "tools: [fs_write]", "First.")).await;
    let task = start(&chancery, json!({"prompt": write("a.txt", "a"), "agent": "clerk"})).await;
    push(&chancery, file("clerk", "tools: []", "Second.")).await;
    chancery.restart().await;
    let [approval] = chancery.pending().await;
    chancery.decide(&approval, "once").await;
    assert_eq!(chancery.finished(&task).await.agent_version, Some(1));
    assert!(chancery.read("a.txt") == "a" && chancery.model.last_request().system().contains("First."));
    assert!(chancery.verified_export().await.receipts.contains(r#""agent_version":1"#));

    assert_eq!(chancery.ask_in(&task.session_id, "Hello").await.agent_version, Some(2));
    assert!(chancery.model.last_request().system().contains("Second."));
}

#[tokio::test]
async fn a_task_has_the_tools_that_its_agent_its_person_and_the_rules_all_allow() {
    let builder = Installation::builder().script(obey).allow("fs_write").rule("fs_list", "deny");
    let chancery = builder.start().await;
    let ada = chancery.hire("Ada", "member").await;
    chancery.patch("/v1/people/ada", json!({"tools": ["fs_read", "fs_list", "web_*", "delegate"]})).await.ok();
    push(&chancery, file("clerk", "tools: [fs_read, fs_list, fs_write]", "File.")).await;
    push(&chancery, file("reader", "tools: [fs_read, delegate]", "Read.")).await;

    answer(&chancery, json!({"prompt": write("owners.txt", "a"), "agent": "clerk"})).await;
    assert_eq!(chancery.model.last_request().tools(), ["fs_read", "fs_write"]);
    assert!(answer(&ada, json!({"prompt": write("adas.txt", "a"), "agent": "clerk"})).await.contains("was denied"));
    assert_eq!(chancery.model.last_request().tools(), ["fs_read"]);
    let outside = answer(&chancery, json!({"prompt": write("readers.txt", "a"), "agent": "reader"})).await;
    assert!(outside.contains("was denied"), "{outside}");
    let delegation = order("delegate", json!({"agent": "@clerk", "briefs": [write("delegated.txt", "a")]}));
    answer(&chancery, json!({"prompt": delegation, "agent": "reader"})).await;
    let child = chancery.model.requests().into_iter().rfind(|request| request.system().contains("File.")).unwrap();
    assert!(child.prompt().contains("delegated.txt") && child.tools() == ["fs_read"], "{child:?}");
    let written: Vec<_> = fs::read_dir(chancery.root()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(written, ["owners.txt"]);
}

#[tokio::test]
async fn a_private_agent_cannot_be_run_or_delegated_to_by_others() {
    let chancery = Installation::builder().script(obey).start().await;
    let (ada, bob) = (chancery.hire("Ada", "member").await, chancery.hire("Bob", "member").await);
    ada.post("/v1/agents", json!({"source": file("diary", "", "Ochre.")})).await.ok();
    assert!(bob.post("/v1/tasks", json!({"prompt": "Hello", "agent": "diary"})).await.status >= 400);
    let delegation = order("delegate", json!({"agent": "diary", "briefs": ["Hello"]}));
    assert!(answer(&bob, json!({"prompt": delegation})).await.contains("not_found"));
    assert!(chancery.model.requests().iter().all(|request| !request.system().contains("Ochre")));

    let shared = start(&ada, json!({"prompt": "Hello", "agent": "diary", "visibility": "organisation"})).await;
    let events = bob.events(&shared.session_id).await.through(|event| event.name == "task_ended").await;
    assert!(!format!("{events:?}").contains("Ochre"));
    bob.post(&format!("/v1/sessions/{}/retry", shared.session_id), json!({})).await.problem(404, "not_found");
    let follow_up = bob.post("/v1/tasks", json!({"prompt": "Go on", "session_id": shared.session_id})).await;
    assert!(follow_up.problem(404, "not_found").contains("name another"));
    answer(&bob, json!({"prompt": "Go on", "session_id": shared.session_id, "agent": "default"})).await;
}

#[tokio::test]
async fn an_agent_has_its_own_model_and_limits() {
    let small = "[models.small]\nprovider = 'openai'\nbase_url = '{model}'\nmodel = 'small'\ncontext_tokens = 32768";
    let endless = |request: &ModelRequest| call("fs_read", json!({"path": request.messages().len().to_string()}));
    let chancery = Installation::builder().script(endless).toml(small).start().await;
    push(&chancery, file("brief", "model: small\nlimits: { model_calls: 2 }", "Be brief.")).await;
    let task = start(&chancery, json!({"prompt": "Go", "agent": "brief"})).await;
    assert_eq!(task.error.map(|error| error.code), Some(Code::ModelCallLimit));
    let models: Vec<_> = chancery.model.requests().iter().map(|request| request.body["model"].clone()).collect();
    assert_eq!(models, ["small", "small"]);
}

#[tokio::test]
async fn a_retry_runs_the_current_version_and_a_repeat_needs_none() {
    let chancery = Installation::builder().start().await;
    push(&chancery, file("poet", "", "First.")).await;
    let keyed = async |prompt| {
        let request = chancery.request(Method::POST, "/v1/tasks?wait=100").header("Idempotency-Key", "one");
        Response::of(request.json(&json!({"prompt": prompt, "agent": "poet"}))).await
    };
    let task: Task = keyed("Hello").await.parse();
    push(&chancery, file("poet", "", "Second.")).await;
    let retry = format!("/v1/sessions/{}/retry?wait=100", task.session_id);
    assert_eq!(chancery.post(&retry, json!({})).await.ok()["agent_version"], 2);

    chancery.delete("/v1/agents/poet").await.ok();
    chancery.post(&retry, json!({})).await.problem(404, "not_found");
    assert_eq!(keyed("Hello").await.parse::<Task>().id, task.id);
    keyed("Other").await.problem(409, "idempotency_conflict");
}

#[tokio::test]
async fn delegating_to_an_agent_with_the_network_does_not_gain_it() {
    let settings = "[sandbox]\nenvironment = 'unbuilt'\nnetwork_agents = ['online']\n\
        [[rules]]\ntool = 'shell'\ndecision = 'allow'\nup_to = 'destructive'";
    let chancery = Installation::builder().script(obey).toml(settings).start().await;
    let source = file("online", "tools: [shell]", "Fetch.");
    let pushed = chancery.hire("Ada", "member").await.post("/v1/agents", json!({"source": source})).await;
    pushed.problem(403, "forbidden");
    push(&chancery, source).await;
    let command = order("shell", json!({"command": "expr 6 '*' 7", "network": true}));
    assert!(answer(&chancery, json!({"prompt": command, "agent": "online"})).await.contains("42"));
    let delegation = order("delegate", json!({"agent": "online", "briefs": [command]}));
    assert!(answer(&chancery, json!({"prompt": delegation})).await.contains("may not use the network"));
}
