//! The messages and the durable writes of one turn, so that a slower design shows without a clock.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    time::{Duration, Instant},
};

use bus::raw::{Message, jetstream};
use chancery_tests::{Installation, eventually, write_own_name};
use futures::{Stream, StreamExt, stream::select_all};
use serde_json::json;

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

#[derive(Debug)]
struct Cost {
    messages: BTreeMap<String, usize>,
    /// Of `llm`, `permissions`, `tools`, `receipts` and `session`.
    commits: [usize; 5],
    time: Duration,
}

async fn cost_of_turn(
    chancery: &Installation,
    name: &str,
    traffic: &mut (impl Stream<Item = Message> + Unpin),
) -> Cost {
    let stores = ["llm", "permissions", "tools", "receipts", "session"];
    let (began, before) = (Instant::now(), stores.map(|store| commits(chancery, store)));
    turn(chancery, name).await;
    let commits = std::array::from_fn(|at| commits(chancery, stores[at]) - before[at]);
    let (mut cost, mut seen) = (Cost { messages: BTreeMap::new(), commits, time: began.elapsed() }, HashSet::new());
    while let Ok(Some(message)) = tokio::time::timeout(Duration::from_millis(100), traffic.next()).await {
        let kind = match message.subject.split('.').collect::<Vec<_>>()[..] {
            ["rpc", _, _, name] if !SHARED.split_whitespace().any(|shared| shared == name) => name,
            ["session", _] => "append",
            [kind @ ("intake" | "inputs" | "approvals" | "results"), ..] => kind,
            _ => continue,
        };
        // Two accounts may hear one message, and a slow machine may have one sent again.
        if seen.insert((message.subject.to_string(), message.payload)) {
            *cost.messages.entry(kind.into()).or_default() += 1;
        }
    }
    cost
}

#[tokio::test]
async fn a_turn_takes_nine_requests_and_six_stored_messages() {
    let chancery = Installation::builder().sqlite().script(write_own_name).allow("fs_write").start().await;
    turn(&chancery, "warm").await;
    let mut traffic = select_all(chancery.overhear().await);
    let messages = json!({
        "submit_task": 1, "recollect": 1, "complete": 2, "decide": 1, "record_decision": 1, "execute": 1, "admit": 1,
        "record_outcome": 1, "intake": 1, "append": 4, "results": 1,
    });

    // Time makes other writes due: checkpoints, reports of progress, and an append if the catalogue is slow to come.
    // So every turn has loose bounds, and some turn must meet the exact ones.
    let (mut turns, mut has_messages, mut has_receipts, mut has_session) = (Vec::new(), false, false, false);
    while !(has_messages && has_receipts && has_session) {
        assert!(turns.len() < 40, "{turns:#?}");
        let cost = cost_of_turn(&chancery, &format!("turn-{}", turns.len()), &mut traffic).await;
        let ([llm, permissions, tools, receipts, session], due) = (cost.commits, cost.time.as_millis() as usize / 250);
        assert_eq!((llm, permissions, tools), (2, 0, 0), "{cost:?}");
        assert!((3..=6 + due).contains(&receipts) && (2..=8 + due).contains(&session), "{cost:?}");
        has_messages |= json!(cost.messages) == messages;
        has_receipts |= receipts == 3;
        has_session |= session <= 3;
        turns.push(cost);
    }
}
