//! The messages and the durable writes of one turn, so that a slower design shows without a clock.

use std::{collections::BTreeMap, fs, time::Duration};

use bus::raw::jetstream;
use chancery_tests::{Installation, eventually, write_own_name};
use futures::{StreamExt, stream::select_all};
use serde_json::{Value, json};

/// Asked for at most once a second, however many turns there are, or on a clock.
const SHARED: &str = "authenticate get_catalogue get_instructions get_offer get_safeguards get_skill_index get_traits \
                      get_task list_orgs record_turns renew_lease";

/// The transactions in a store's write-ahead log. Each ends with a frame that gives the database's size.
fn commits(chancery: &Installation, service: &str) -> usize {
    const HEADER: usize = 32;
    const FRAME: usize = 24 + 4096;
    let log = fs::read(chancery.data().join(format!("stores/{service}.sqlite-wal"))).unwrap();
    log[HEADER..].chunks_exact(FRAME).filter(|frame| frame[4..8] != [0; 4]).count()
}

async fn turn(chancery: &Installation, name: &str) {
    assert_eq!(chancery.post("/v1/tasks?wait=60", json!({"prompt": name})).await.ok()["status"], "completed");
    let streams = jetstream::new(chancery.nats_admin().await);
    let queued = async || streams.get_stream("TASKS_default").await.unwrap().cached_info().state.messages;
    eventually("the task's acknowledgement", async || (queued().await == 0).then_some(())).await;
}

async fn commits_of_turn(chancery: &Installation, name: &str) -> [usize; 5] {
    let stores = ["llm", "receipts", "permissions", "tools", "session"];
    let before = stores.map(|store| commits(chancery, store));
    turn(chancery, name).await;
    std::array::from_fn(|at| commits(chancery, stores[at]) - before[at])
}

#[tokio::test]
async fn a_turn_takes_nine_requests_and_six_stored_messages() {
    let chancery = Installation::builder().sqlite().script(write_own_name).allow("fs_write").start().await;
    turn(&chancery, "warm").await;
    let mut traffic = select_all(chancery.overhear().await);
    let [llm, receipts, permissions, tools, session] = commits_of_turn(&chancery, "counted").await;

    let mut heard = BTreeMap::<String, usize>::new();
    let mut seen = std::collections::HashSet::new();
    while let Ok(Some(message)) = tokio::time::timeout(Duration::from_millis(100), traffic.next()).await {
        let kind = match message.subject.split('.').collect::<Vec<_>>()[..] {
            ["rpc", _, _, name] if !SHARED.split_whitespace().any(|shared| shared == name) => name,
            ["session", _] => "append",
            [kind @ ("intake" | "inputs" | "approvals" | "results"), ..] => kind,
            _ => continue,
        };
        // Two accounts may hear one message, and a slow machine may have one sent again.
        if seen.insert((message.subject.to_string(), message.payload)) {
            *heard.entry(kind.into()).or_default() += 1;
        }
    }
    let requests = json!({
        "submit_task": 1, "recollect": 1, "complete": 2, "decide": 1, "record_decision": 1, "execute": 1, "admit": 1,
        "record_outcome": 1, "intake": 1, "append": 4, "results": 1,
    });
    assert_eq!(Value::from_iter(heard), requests);
    assert_eq!((llm, permissions, tools), (2, 0, 0));
    assert!((3..=6).contains(&receipts) && (2..=8).contains(&session), "{receipts} and {session} commits");

    // Time makes other writes due, such as checkpoints, so the cheapest turn counts. A slow one also reports its progress.
    let (mut receipts, mut session) = (usize::MAX, usize::MAX);
    for number in 0..40 {
        let counted = commits_of_turn(&chancery, &format!("turn-{number}")).await;
        (receipts, session) = (receipts.min(counted[1]), session.min(counted[4]));
        if receipts <= 3 && session <= 3 {
            break;
        }
    }
    assert!(receipts == 3 && (2..=3).contains(&session), "{receipts} and {session} commits");
}
