//! Every operation's real request and reply, held to the OpenAPI document.

mod generated;

use std::collections::BTreeSet;

use chancery_tests::{Installation, Response, call_then_report, eventually};
use serde_json::{Value, json};

use crate::{
    gateways::{CONSOLE, Console},
    http::{named, operations, post_text},
    interop::sign_in::Guarded,
    memory,
};

/// Holds requests and replies against the OpenAPI document, and notes which operations it has seen.
struct Conformance<'a> {
    chancery: &'a Installation,
    document: Value,
    unseen: BTreeSet<(String, String)>,
}

impl Conformance<'_> {
    fn check(&mut self, method: &str, route: &str, part: &[&str], value: &Value) {
        self.unseen.remove(&(method.into(), route.into()));
        let operation = &self.document["paths"][route][method.to_lowercase()];
        let mut schema = part.iter().fold(operation, |object, key| &object[key])["schema"].clone();
        assert!(schema.is_object(), "{method} {route} does not describe {part:?}");
        schema["components"] = self.document["components"].clone();
        let validator = jsonschema::draft202012::new(&schema).expect("a valid schema");
        validator.validate(value).unwrap_or_else(|error| panic!("{method} {route}: {error}"));
        assert!(!validator.is_valid(&json!([])), "{method} {route} has a schema that takes anything");
    }

    /// Sends `request`, such as `GET /v1/tasks/{id}?wait=1`, and returns the reply's body.
    async fn send(&mut self, request: &str, id: &Value, body: Value) -> Value {
        let (method, target) = request.split_once(' ').expect("a method and a path");
        let route = target.split_once('?').map_or(target, |(route, _)| route);
        let path = target.replace("{name}", "{id}").replace("{id}", id.as_str().unwrap_or_default());
        let mut request = self.chancery.request(method.parse().expect("a method"), &path);
        if !body.is_null() {
            let media_type = if route.starts_with("/scim/") { "application/scim+json" } else { "application/json" };
            self.check(method, route, &["requestBody", "content", media_type], &body);
            request = request.json(&body);
        }
        let response = Response::of(request).await;
        let responses = &self.document["paths"][route][method.to_lowercase()]["responses"];
        let success = if responses["200"].is_object() { "200" } else { "2XX" };
        let status = if response.status < 300 { success } else { "default" };
        if response.status == 204 {
            assert_eq!(success, "2XX", "{route}");
            self.unseen.remove(&(method.into(), route.into()));
            return Value::Null;
        }
        let media_type = response.header("content-type").and_then(|it| it.split(';').next()).expect("a content type");
        let body = if !media_type.ends_with("json") { json!(response.text) } else { response.json.clone() };
        self.check(method, route, &["responses", status, "content", media_type], &body);
        body
    }

    /// Like `send`, for a request that has no body and must succeed.
    async fn fetch(&mut self, request: &str, id: &Value) -> Value {
        let body = self.send(request, id, Value::Null).await;
        assert!(body.get("code").is_none(), "{request}: {body}");
        body
    }
}

/// The routes for memories, the graph and knowledge.
async fn remember(api: &mut Conformance<'_>) {
    let (none, docs) = (&Value::Null, &json!("docs"));
    let fact = &api.send("POST /v1/memories", none, json!({"text": "Ada likes to write"})).await["id"];
    let edge = api.send("POST /v1/graph/edges", none, memory::link("Ada", "likes", "Tea")).await;
    for (request, id, body) in [
        ("PATCH /v1/memories/{id}", fact, json!({"status": "active"})),
        ("PUT /v1/memory", none, json!({"learning": true})),
        ("PATCH /v1/graph/edges/{id}", &edge["id"], json!({"relation": "drinks"})),
        ("PATCH /v1/graph/nodes/{id}", &edge["from"]["id"], json!({"name": "Ada", "kind": "person"})),
        ("PUT /v1/collections/{id}", docs, json!({"label": "internal"})),
        ("POST /v1/collections/{id}/urls", docs, json!({"url": api.chancery.model.origin()})),
    ] {
        let reply = api.send(request, id, body).await;
        assert!(reply.get("code").is_none(), "{request}: {reply}");
    }
    let document = json!(memory::add(api.chancery, "docs", "a.md", "# Ada\n\nLikes to write").await);
    api.check(
        "POST",
        "/v1/collections/{id}/documents",
        &["responses", "200", "content", "application/json"],
        &document,
    );
    let passage = &api.fetch("GET /v1/documents/{id}/passages", &document["id"]).await["items"][0]["id"];
    for path in ["memories", "sessions", "knowledge"] {
        assert!(api.fetch(&format!("GET /v1/{path}/search?q=write"), none).await["items"][0].is_object(), "{path}");
    }
    for path in ["memories", "memories/export", "memory", "graph/edges", "collections", "collections/{id}/documents"] {
        api.fetch(&format!("GET /v1/{path}"), docs).await;
    }
    api.fetch("GET /v1/passages/{id}", passage).await;
    for (path, id) in [("memories", fact), ("documents", &document["id"]), ("collections", docs)] {
        api.fetch(&format!("GET /v1/{path}/{{id}}"), id).await;
        api.fetch(&format!("DELETE /v1/{path}/{{id}}"), id).await;
    }
    for request in ["DELETE /v1/graph/edges/{id}", "DELETE /v1/memories", "POST /v1/memory/reindex"] {
        api.fetch(request, &edge["id"]).await;
    }
}

/// The routes for skills, evaluations, schedules and the inbox.
async fn automate(api: &mut Conformance<'_>, task: &Value) {
    let (none, tea) = (&Value::Null, &json!("tea"));
    let digest = &api
        .send("POST /v1/skills", none, json!({"files": {"SKILL.md": crate::skills::manifest("tea", "eval(x)")}}))
        .await["digest"];
    let schedule =
        &api.send("POST /v1/schedules", none, json!({"prompt": "Hi", "trigger": {"type": "webhook"}})).await["id"];
    for (request, id, body) in [
        ("POST /v1/agent-versions", none, json!({"source": "---\nhandle: tea\ndescription: Brews\n---\nBrew."})),
        ("POST /v1/agents/{name}/promote", tea, json!({"version": 1})),
        ("POST /v1/skills/{name}/promote", tea, json!({"digest": digest, "visibility": "organisation"})),
        ("POST /v1/skills/{name}/rollback", tea, json!({"version": 1})),
        (
            "PUT /v1/evaluation-sets/{name}",
            tea,
            json!({"cases": [{"name": "a", "prompt": "A", "expect": [{"lacks": "b"}]}]}),
        ),
        ("POST /v1/evaluation-sets/{name}/cases", tea, json!({"task_id": task["id"]})),
        ("POST /v1/schedule-previews", none, json!({"cron": "@daily"})),
        ("PATCH /v1/schedules/{id}", schedule, json!({"deliver": [{"type": "inbox"}]})),
        ("POST /v1/schedules/{id}/secrets", schedule, json!({})),
        ("POST /v1/schedules/{id}/grants", schedule, json!({"tool": "shell"})),
        ("POST /v1/inbox/read", none, json!({})),
    ] {
        let reply = api.send(request, id, body).await;
        assert!(reply.get("code").is_none(), "{request}: {reply}");
    }
    let evaluation = &api.send("POST /v1/evaluations", none, json!({"subject": "tea"})).await["id"];
    let run = &api.fetch("POST /v1/schedules/{id}/runs", schedule).await["id"];
    eventually("a notice", async || api.chancery.items::<Value>("/v1/inbox").await.pop()).await;
    for (request, id, body, status) in [
        ("POST /v1/skill-archives", none, Value::Null, 400),
        ("POST /v1/skill-drafts", none, json!({"name": "a", "session_id": "none"}), 404),
        ("POST /v1/runs/{id}/retry", run, Value::Null, 400),
        ("POST /hooks/{id}", schedule, Value::Null, 401),
    ] {
        assert_eq!(api.send(request, id, body).await["status"], status, "{request}");
    }
    for (paths, id) in [
        ("skills skills/{name} skills/{name}/versions skills/{name}/review catalogue evaluation-sets/{name}", tea),
        ("evaluations evaluations/{id}", evaluation),
        ("schedules schedules/{id} schedules/{id}/grants schedules/{id}/runs inbox", schedule),
        ("runs/{id}", run),
    ] {
        for path in paths.split(' ') {
            api.fetch(&format!("GET /v1/{path}"), id).await;
        }
    }
    for request in ["POST /v1/schedules/{id}/pause", "POST /v1/schedules/{id}/resume", "DELETE /v1/schedules/{id}"] {
        api.fetch(request, schedule).await;
    }
    api.fetch("DELETE /v1/skills/{name}", tea).await;
}

/// The routes for MCP servers and workers.
async fn reach_out(api: &mut Conformance<'_>) {
    let (none, name, crm) = (&Value::Null, &json!("crm"), Guarded::start().await);
    api.send("PUT /v1/mcp-servers/{id}", name, json!({"url": format!("{}/mcp", crm.origin)})).await;
    let address = crm.agree(&api.fetch("POST /v1/mcp-servers/{id}/sign-in", name).await, "ada").await;
    for (request, body) in [
        ("PUT /v1/mcp-servers/{id}/sign-in", json!({"address": address})),
        ("PUT /v1/mcp-servers/{id}/token", json!({"token": "a"})),
    ] {
        assert_eq!(api.send(request, name, body).await["is_signed_in"], true);
    }
    let tool = json!({"name": "a", "description": "A", "parameters": {"type": "object"}, "idempotent": false});
    api.send("POST /v1/workers", none, json!({"tools": [tool]})).await;
    let change = &api.fetch("GET /v1/tool-changes", none).await["items"][0]["id"];
    api.fetch("POST /v1/tool-changes/{name}/accept", change).await;
    for request in
        ["GET /v1/workers", "GET /v1/mcp-servers", "DELETE /v1/mcp-servers/{id}/token", "DELETE /v1/mcp-servers/{id}"]
    {
        api.fetch(request, name).await;
    }
    api.fetch("DELETE /v1/workers/{id}", &json!("owner")).await;
}

/// The routes for chat bots.
async fn chat(api: &mut Conformance<'_>) {
    let (none, bot) = (&Value::Null, &json!("console"));
    Console::paired(api.chancery, api.chancery, "me").await;
    for request in ["GET /v1/gateways", "POST /v1/gateways/{id}/pause", "POST /v1/gateways/{id}/resume"] {
        api.fetch(request, bot).await;
    }
    assert!(api.send("POST /v1/pairing-codes", none, Value::Null).await["expires_at"].is_string());
    assert_eq!(api.send("POST /hooks/gateways/{id}", bot, Value::Null).await["status"], 401);
    let link = &api.fetch("GET /v1/chat-links", none).await["items"][0]["id"];
    assert_eq!(api.send("PATCH /v1/chat-links/{id}", link, json!({"forwards_inbox": true})).await["id"], *link);
    api.fetch("DELETE /v1/chat-links/{id}", link).await;
}

/// The routes for policy, containment and evidence.
async fn govern(api: &mut Conformance<'_>, task: &Value) {
    let (none, name) = (&Value::Null, &json!("wire"));
    api.chancery.hire("Idle", "member").await;
    let dlp =
        json!({"scope": "org", "kind": "dlp", "configuration": {"rules": [{"detector": "email", "action": "flag"}]}});
    let limits = json!({"signal": "dlp_hits", "limit": 1, "window_seconds": 60, "containment": "notify"});
    let ban = json!({"scope": "org", "kind": "rules", "configuration": {"rules": [{"tool": "*", "decision": "deny"}]}});
    for (request, id, body) in [
        ("PUT /v1/policies/{id}", &json!("dlp"), dlp),
        ("PUT /v1/policies/{id}", name, json!({"scope": "org", "kind": "breaker", "configuration": limits})),
        ("POST /v1/tasks", none, json!({"prompt": "a@example.org", "label": "restricted"})),
        ("POST /v1/policy/explain", none, json!({"tool": "fs_list"})),
        ("POST /v1/policy/simulate", none, json!({"name": "ban", "draft": ban})),
        ("POST /v1/dlp/simulate", none, json!({"text": "a@example.org", "stage": "answer"})),
        ("POST /v1/kill-switches", none, json!({"scope": "tool", "target": "shell", "reason": "A drill"})),
        ("POST /v1/erasures", none, json!({"person": "idle"})),
    ] {
        let reply = api.send(request, id, body).await;
        assert!(reply.get("code").is_none(), "{request}: {reply}");
    }
    for path in [
        "policies",
        "policies/{id}",
        "policies/{id}/versions",
        "policy/suggestions",
        "receipts/alarm",
        "receipts/checkpoint",
    ] {
        api.fetch(&format!("GET /v1/{path}"), name).await;
    }
    let (switches, incidents) =
        (api.fetch("GET /v1/kill-switches", none).await, api.fetch("GET /v1/incidents", none).await);
    api.fetch("DELETE /v1/kill-switches/{id}", &switches["items"][0]["id"]).await;
    api.fetch("GET /v1/incidents/{id}", &incidents["items"][0]["id"]).await;
    assert_eq!(
        api.send("POST /v1/incidents/{id}/close", &incidents["items"][0]["id"], json!({})).await["status"],
        "closed"
    );
    api.fetch("DELETE /v1/policies/{id}", name).await;
    api.fetch("DELETE /v1/receipts/alarm", none).await;
    api.fetch("GET /v1/tasks/{id}/proof", task).await;
    assert_eq!(api.send("POST /v1/receipts/keys/{name}/compromise", name, Value::Null).await["status"], 404);
}

/// The routes for organisations, people and agents.
async fn administer(api: &mut Conformance<'_>) {
    let source = json!({"source": "---\nhandle: poet\ndescription: Rhymes\n---\nRhyme."});
    let patch = json!({"Operations": [{"op": "replace", "path": "externalId", "value": "1"}]});
    let changes = [
        ("POST /v1/orgs", "", json!({"name": "Acme"})),
        ("PUT /v1/orgs/{id}/quotas", "acme", json!({"queued_tasks": 5})),
        ("POST /v1/orgs/{id}/owner-key", "acme", Value::Null),
        ("POST /v1/people", "", json!({"name": "Ada"})),
        ("PATCH /v1/people/{id}", "ada", json!({"role": "admin"})),
        ("POST /v1/people/{id}/invitation", "ada", Value::Null),
        ("POST /v1/teams", "", json!({"name": "Ada"})),
        ("PATCH /v1/teams/{id}", "ada", json!({"add": ["ada"]})),
        ("POST /v1/workspaces", "", json!({"name": "Ada"})),
        ("PATCH /v1/workspaces/{id}", "ada", json!({"add": ["ada"]})),
        ("POST /v1/agent-checks", "", source.clone()),
        ("POST /v1/agents", "", source),
        ("POST /v1/agents/{name}/rollback", "poet", json!({"version": 1})),
        ("PUT /v1/provider-keys/{name}", "default", json!({"secret": "an-own-key"})),
        ("PUT /v1/secrets/{name}", "crm", json!({"secret": "an-own-secret"})),
        ("POST /scim/v2/Users", "", json!({"userName": "bob"})),
        ("PUT /scim/v2/Users/{id}", "bob", json!({"userName": "bob"})),
        ("PATCH /scim/v2/Users/{id}", "bob", patch.clone()),
        ("POST /scim/v2/Groups", "", json!({"displayName": "Bob"})),
        ("PUT /scim/v2/Groups/{id}", "bob", json!({"displayName": "Bob"})),
        ("PATCH /scim/v2/Groups/{id}", "bob", patch),
    ];
    for (request, id, body) in changes {
        let reply = api.send(request, &json!(id), body).await;
        assert!(reply.get("detail").is_none(), "{request}: {reply}");
    }
    let key = api.send("POST /v1/keys", &Value::Null, json!({"name": "spare"})).await;
    api.fetch("DELETE /v1/keys/{id}", &key["id"]).await;
    let lists = "me orgs people teams workspaces keys agents provider-keys secrets audit sign-ins".split(' ');
    let directory = "ServiceProviderConfig ResourceTypes Schemas Users Groups".split(' ');
    for path in lists.map(|list| format!("v1/{list}")).chain(directory.map(|list| format!("scim/v2/{list}"))) {
        api.fetch(&format!("GET /{path}"), &Value::Null).await;
    }
    api.fetch("GET /scim/v2/ResourceTypes/{id}", &json!("Group")).await;
    api.fetch("GET /scim/v2/Schemas/{id}", &json!("urn:ietf:params:scim:schemas:core:2.0:Group")).await;
    for part in ["file", "versions", "diff"] {
        api.fetch(&format!("GET /v1/agents/{{name}}/{part}"), &json!("poet")).await;
    }
    let people = ["v1/teams", "v1/workspaces", "v1/people"].map(|list| (format!("{list}/{{id}}"), "ada"));
    let provisioned = ["Groups", "Users"].map(|list| (format!("scim/v2/{list}/{{id}}"), "bob"));
    for (path, id) in people.into_iter().chain(provisioned).chain([("v1/agents/{name}".into(), "poet")]) {
        api.fetch(&format!("GET /{path}"), &json!(id)).await;
        api.fetch(&format!("DELETE /{path}"), &json!(id)).await;
    }
    api.fetch("DELETE /v1/provider-keys/{name}", &json!("default")).await;
    api.fetch("DELETE /v1/secrets/{name}", &json!("crm")).await;
}

#[tokio::test]
async fn every_operation_answers_as_the_openapi_document_says() {
    let write = call_then_report([("fs_write", json!({"path": "a.txt", "content": "a"}))]);
    let rule = "[[rules]]\ntool = \"fs_list\"\ndecision = \"allow\"";
    let personal = "[connections.crm]\nbase_url = 'http://127.0.0.1:1'\npersonal = true";
    let embedder = chancery_tests::wires::embeddings::serve().await;
    let vectors = format!(
        "[models.vectors]\nprovider = 'openai'\nbase_url = '{}/v1'\nmodel = 'm'\nembeddings = true",
        embedder.origin()
    );
    let chancery =
        Installation::builder().script(write).toml(rule).toml(&vectors).toml(personal).toml(CONSOLE).start().await;
    let document = chancery.get("/openapi.json").await.ok();
    let mut api = Conformance { chancery: &chancery, unseen: operations(&document), document };
    let none = &Value::Null;

    let task = api.send("POST /v1/tasks?wait=100", none, json!({"prompt": "write"})).await;
    let approval = &api.fetch("GET /v1/approvals?status=pending", none).await["items"][0]["id"];
    api.fetch("GET /v1/approvals/{id}", approval).await;
    let edit = json!({"arguments": {"path": "b.txt", "content": "b"}});
    assert_eq!(api.send("POST /v1/approvals/{id}/preview", approval, edit).await["tier"], "write");
    assert_eq!(
        api.send("POST /v1/approvals/{id}", approval, json!({"decision": "always"})).await["status"],
        "approved"
    );
    chancery.finished(&serde_json::from_value(task.clone()).unwrap()).await;
    api.fetch("GET /v1/tasks/{id}", &task["id"]).await;
    api.fetch("GET /v1/tasks/{id}/timeline", &task["id"]).await;
    api.fetch("GET /v1/tasks/{id}/tree", &task["id"]).await;
    api.fetch("POST /v1/tasks/{id}/cancel", &task["id"]).await;
    api.fetch("GET /v1/sessions/{id}", &task["session_id"]).await;

    let grant = &api.fetch("GET /v1/grants", none).await["items"][0]["id"];
    api.fetch("DELETE /v1/grants/{id}", grant).await;
    let rule = &api.fetch("GET /v1/rules", none).await["items"][0]["id"];
    api.fetch("POST /v1/rules/{id}/revoke", rule).await;
    api.fetch("POST /v1/rules/{id}/restore", rule).await;
    let effect = &api.fetch("GET /v1/effects?status=succeeded", none).await["items"][0]["id"];
    api.fetch("GET /v1/effects/{id}", effect).await;
    assert_eq!(api.send("POST /v1/effects/{id}", effect, json!({"resolution": "retry"})).await["status"], 409);

    chancery.model.set_script(call_then_report([("ask_user", json!({"question": "Which?", "choices": ["a"]}))]));
    let question = &api.send("POST /v1/tasks?wait=100", none, json!({"prompt": "ask"})).await["questions"][0];
    api.fetch("GET /v1/questions?status=pending", none).await;
    api.fetch("GET /v1/questions/{id}", question).await;
    assert_eq!(api.send("POST /v1/questions/{id}", question, json!({"answer": "a"})).await["status"], "answered");

    let upload = post_text(&chancery, "/v1/artifacts?name=a.txt", "text").await.ok();
    api.check("POST", "/v1/artifacts", &["responses", "200", "content", "application/json"], &upload);
    api.send("POST /v1/tasks", none, json!({"prompt": "read", "attachments": [upload["id"]]})).await;
    let artifact = &api.fetch("GET /v1/artifacts", none).await["items"][0]["id"];
    for request in ["GET /v1/artifacts/{id}", "GET /v1/artifacts/{id}/content", "DELETE /v1/artifacts/{id}"] {
        api.fetch(request, artifact).await;
    }

    let damaged = kit::sql!("INSERT INTO outbox VALUES ('default:damaged', 1, '{')");
    chancery.store(schemas::ServiceName::Permissions).await.execute(damaged).await.unwrap();
    eventually("a dead letter", async || chancery.items::<Value>("/v1/dead-letters").await.pop()).await;
    let letter = &api.fetch("GET /v1/dead-letters", none).await["items"][0]["id"];
    api.fetch("GET /v1/dead-letters/{id}", letter).await;
    api.fetch("POST /v1/dead-letters/{id}/discard", letter).await;
    assert_eq!(api.send("POST /v1/dead-letters/{id}/replay", letter, Value::Null).await["status"], 409);

    chancery.model.set_script(chancery_tests::echo);
    api.send("POST /v1/sessions/{id}/fork", &task["session_id"], json!({"at": 1})).await;
    assert_eq!(
        api.send("POST /v1/sessions/{id}/retry?wait=100", &task["session_id"], json!({})).await["output"],
        "write"
    );
    api.fetch("GET /v1/sessions/{id}/export", &task["session_id"]).await;
    api.fetch("GET /v1/sessions/{id}/export?format=markdown", &task["session_id"]).await;
    assert_eq!(api.send("POST /v1/embeddings", none, json!({"input": "a"})).await["object"], "list");
    let (budget, terms) = (&json!("all"), json!({"scope": "org", "period": "day", "limit": {"dollars": "5"}}));
    api.send("PUT /v1/budgets/{id}", budget, terms).await;
    for request in ["GET /v1/budgets", "GET /v1/budgets/{id}", "DELETE /v1/budgets/{id}", "GET /v1/llm/models"] {
        api.fetch(request, budget).await;
    }

    administer(&mut api).await;
    govern(&mut api, &task["id"]).await;
    remember(&mut api).await;
    automate(&mut api, &task).await;
    chat(&mut api).await;
    reach_out(&mut api).await;
    api.fetch("POST /v1/sign-in-links", none).await;
    let lists = ["tasks", "sessions", "tools", "status", "queues", "activity", "spend", "configuration", "receipts"];
    for path in lists.into_iter().chain(["receipts/keys", "receipts/export", "receipts/verify"]) {
        api.fetch(&format!("GET /v1/{path}"), none).await;
    }
    for path in ["/v1/usage", "/v1/usage/calls", "/v1/usage/export", "/metrics", "/healthz", "/readyz"] {
        api.fetch(&format!("GET {path}"), none).await;
    }
    let session = serde_json::from_value(task["session_id"].clone()).unwrap();
    for event in chancery.events(&session).await.through(named("task_ended")).await {
        let part = ["responses", "200", "content", "text/event-stream"];
        api.check("GET", "/v1/sessions/{id}/events", &part, &event.data);
    }
    assert_eq!(api.unseen, BTreeSet::new());
}
