//! Rings, workspaces and their files.

use std::path::Path;

use chancery_tests::{Account, Installation, Response};
use reqwest::Method;
use schemas::task::Task;
use serde_json::{Value, json};

use super::{answer, comes_to, obey, order, requester, start, write};
use crate::artifacts::upload;

async fn sees(account: &Account, task: &Task) -> bool {
    let is_listed = account.items::<Task>("/v1/tasks").await.iter().any(|listed| listed.id == task.id);
    assert_eq!(account.get(&format!("/v1/sessions/{}", task.session_id)).await.status == 200, is_listed);
    is_listed
}

#[tokio::test]
async fn each_ring_shows_a_session_to_its_own_people_while_they_are_in_it() {
    let chancery = Installation::builder().start().await;
    let ada = chancery.hire("Ada", "member").await;
    let people = [chancery.hire("Mate", "member").await, chancery.hire("Neighbour", "member").await];
    chancery.post("/v1/teams", json!({"name": "Ops", "members": ["ada", "mate"]})).await.ok();
    chancery.post("/v1/workspaces", json!({"name": "Ops", "members": ["ada", "neighbour"]})).await.ok();
    for (account, path) in [(&ada, "workspaces"), (&people[0], "teams"), (&people[1], "workspaces")] {
        comes_to(account, &format!("/v1/{path}/ops"), 200).await;
    }
    let rings = [
        ("private", [false, false]),
        ("team:ops", [true, false]),
        ("workspace:ops", [false, true]),
        ("organisation", [true, true]),
    ];
    for (ring, seen) in rings {
        let task = start(&ada, json!({"prompt": "Hello", "visibility": ring})).await;
        assert_eq!([sees(&people[0], &task).await, sees(&people[1], &task).await], seen, "{ring}");
    }

    let [mate, _] = &people;
    let task = start(&ada, json!({"prompt": "Hello", "visibility": "team:ops"})).await;
    let reply = mate.ask_in(&task.session_id, "Hello to you").await;
    assert!(requester(&reply) == "mate" && sees(&ada, &reply).await);
    let mut events = mate.events(&task.session_id).await;
    chancery.patch("/v1/teams/ops", json!({"remove": ["mate"]})).await.ok();
    while events.next().await.is_some() {}
    assert!(!sees(mate, &task).await);
}

#[tokio::test]
async fn a_workspace_has_its_own_instructions_and_files_and_so_has_an_organisation() {
    let shell =
        "[[rules]]\ntool = 'shell'\ndecision = 'allow'\nup_to = 'destructive'\n[sandbox]\nenvironment = 'unbuilt'";
    let builder = Installation::builder().script(obey).allow("fs_write").toml(shell).file("host.txt", "the host's");
    let shelf = tempfile::tempdir().unwrap();
    std::fs::write(shelf.path().join("data"), "the host's").unwrap();
    let chancery = builder.toml(&format!("read_only = [{:?}]", shelf.path())).start().await;
    let (ada, bob) = (chancery.hire("Ada", "member").await, chancery.hire("Bob", "member").await);
    let acme = chancery.found("Acme").await;
    chancery.post("/v1/workspaces", json!({"name": "Lab", "members": ["ada"], "instructions": "Use SI."})).await.ok();
    acme.post("/v1/workspaces", json!({"name": "Lab"})).await.ok();
    comes_to(&ada, "/v1/workspaces/lab", 200).await;
    answer(&ada, json!({"prompt": write("notes.txt", "ochre"), "workspace": "lab"})).await;
    assert!(chancery.model.last_request().system().contains("Use SI."));
    let file = chancery.data().join("roots/default/workspaces/lab/notes.txt");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "ochre");
    bob.post("/v1/tasks", json!({"prompt": "Hello", "workspace": "lab"})).await.problem(404, "not_found");

    let host = chancery.root().join("host.txt");
    let read = |path: Value| order("fs_read", json!({"path": path}));
    let attempts = [
        read(json!("notes.txt")),
        read(json!(file)),
        read(json!("../../../default/workspaces/lab/notes.txt")),
        order("shell", json!({"command": format!("cat notes.txt {}", file.display())})),
    ];
    for prompt in attempts {
        assert!(!answer(&bob, json!({"prompt": prompt})).await.contains("ochre"), "{prompt}");
        assert!(!answer(&acme, json!({"prompt": prompt, "workspace": "lab"})).await.contains("ochre"), "{prompt}");
    }
    for prompt in [read(json!("notes.txt")), order("shell", json!({"command": "cat notes.txt"}))] {
        assert!(answer(&ada, json!({"prompt": prompt, "workspace": "lab"})).await.contains("ochre"), "{prompt}");
    }
    let cat = |file: &Path| order("shell", json!({"command": format!("cat {}", file.display())}));
    for prompt in [read(json!(host)), cat(&host), cat(&shelf.path().join("data"))] {
        assert!(!answer(&acme, json!({"prompt": prompt})).await.contains("the host's"), "{prompt}");
        assert!(answer(&bob, json!({"prompt": prompt})).await.contains("the host's"), "{prompt}");
    }
}

#[tokio::test]
async fn knowing_an_artifacts_id_or_an_idempotency_key_gives_nothing() {
    let chancery = Installation::builder().script(obey).start().await;
    let (ada, bob) = (chancery.hire("Ada", "member").await, chancery.hire("Bob", "member").await);
    let artifact = upload(&ada, "notes.txt", "ochre").await;
    let read = order("read_artifact", json!({"artifact": artifact.id}));
    assert!(answer(&ada, json!({"prompt": read, "attachments": [artifact.id]})).await.contains("ochre"));
    assert!(!answer(&bob, json!({"prompt": read})).await.contains("ochre"));
    bob.post("/v1/tasks", json!({"prompt": "Look", "attachments": [artifact.id]})).await.problem(404, "not_found");

    let keyed = async |account: &Account| {
        let request = account.request(Method::POST, "/v1/tasks").header("Idempotency-Key", "same");
        Response::of(request.json(&json!({"prompt": "Hello"}))).await.parse::<Task>()
    };
    assert_ne!(keyed(&ada).await.id, keyed(&bob).await.id);

    let shared =
        start(&ada, json!({"prompt": "Look", "attachments": [artifact.id], "visibility": "organisation"})).await;
    assert!(sees(&bob, &shared).await);
    let path = format!("/v1/artifacts/{}", artifact.id);
    assert_eq!(bob.get(&format!("{path}/content")).await.text, "ochre");
    bob.delete(&path).await.problem(403, "forbidden");
}
