//! Session logs that are spread over several streams.

use bus::Appended;
use chancery_tests::{Installation, eventually, run, within};
use futures::{StreamExt, future::join_all};
use schemas::{
    ServiceName, SessionId,
    partition::{Layout, Partition, Partitions},
    task::Task,
};
use serde_json::json;

use crate::{
    backup::{Belongings, back_up, restore, writers},
    forks::fork,
};

const FOUR: &str = "limits.log_partitions = 4";

/// Where a log begins among four partitions.
fn home(session: &SessionId) -> Partition {
    Layout::new(Partitions::try_from(4).unwrap()).homes(session)[0]
}

async fn partition_of(chancery: &Installation, session: &SessionId) -> Partition {
    Partition::at(chancery.bus_as(ServiceName::Gateway).await.read_log(session, 0).await.unwrap().sequence).0
}

/// A task in a new session, which four partitions would not put in the first.
async fn ask_elsewhere(chancery: &Installation, prompt: &str) -> Task {
    let ask = async || Some(chancery.ask(prompt).await).filter(|task| home(&task.session_id) != Partition::FIRST);
    eventually("a session with another home", ask).await
}

async fn require_history(chancery: &Installation, session: &SessionId, earlier: &[&str], prompt: &str) {
    chancery.output(&chancery.ask_in(session, prompt).await).await;
    assert_eq!(chancery.model.last_request().texts("user"), [earlier, &[prompt]].concat());
}

#[tokio::test]
async fn a_log_stays_where_it_began_as_partitions_come_and_go() {
    let mut chancery = Installation::builder().start().await;
    let old = ask_elsewhere(&chancery, "old").await.session_id;
    chancery.configure(FOUR);
    chancery.restart().await;

    let new = ask_elsewhere(&chancery, "new").await.session_id;
    chancery.nats_admin().await.request(home(&old).subject(&old), "A stranger's".into()).await.unwrap();
    require_history(&chancery, &old, &["old"], "old again").await;
    require_history(&chancery, &fork(&chancery, &old, json!({})).await, &["old", "old again"], "forked").await;
    assert_eq!(partition_of(&chancery, &old).await, Partition::FIRST);
    assert_eq!(partition_of(&chancery, &new).await, home(&new));
    let bus = chancery.bus_as(ServiceName::Session).await;
    let opening = bus.read_log(&old, 0).await.unwrap().entries.remove(0);
    assert_eq!(bus.append(&old, 0, &opening).await.unwrap(), Appended::Conflict, "the log began a second time");

    let reader = chancery.bus_as(ServiceName::Gateway).await;
    let (mut appends, mut events) = (reader.watch_log(&new).await.unwrap(), chancery.events(&new).await);
    require_history(&chancery, &new, &["new"], "followed").await;
    within("word of the append", appends.next()).await.unwrap();
    events.through(|event| event.data.to_string().contains("followed")).await;

    drop(events);
    let tasks: Vec<Task> = chancery.items("/v1/tasks").await;
    chancery.stop().await;
    chancery.configure("");
    chancery.remove_store(ServiceName::Session).await;
    chancery.start().await;
    eventually("the tasks", async || (chancery.items::<Task>("/v1/tasks").await == tasks).then_some(())).await;
    require_history(&chancery, &new, &["new", "followed"], "still there").await;
    assert!(chancery.get(&format!("/v1/sessions/{new}/export")).await.text.contains("still there"));
    assert_eq!(partition_of(&chancery, &ask_elsewhere(&chancery, "last").await.session_id).await, Partition::FIRST);
}

#[tokio::test]
async fn erasure_reaches_a_log_in_any_partition() {
    let chancery = Installation::builder().toml(FOUR).start().await;
    let ada = chancery.hire("Ada", "member").await;
    let ask = async || Some(ada.ask("xanthic").await.session_id).filter(|id| home(id) != Partition::FIRST);
    let session = eventually("a session with another home", ask).await;
    let erase = async || chancery.post("/v1/erasures", json!({"person": "ada"})).await.ok()["sessions"] == 0;
    eventually("the erasure to end", async || erase().await.then_some(())).await;
    let log = chancery.bus_as(ServiceName::Gateway).await.read_log(&session, 0).await.unwrap().entries;
    assert!(log.len() == 1 && !format!("{log:?}").contains("xanthic"), "{log:?}");
}

#[tokio::test]
async fn a_backup_holds_every_partition_and_the_record_of_them() {
    let original = writers().toml(FOUR).start().await;
    let belongings = Belongings::make(&original).await;
    belongings.require_in(&restore(writers(), &back_up(&original).await).await).await;
}

#[tokio::test]
#[ignore = "starts a cluster"]
async fn a_cluster_changes_its_partitions_only_while_no_session_replica_runs() {
    let cluster = Installation::builder().cluster().await;
    let old = ask_elsewhere(&cluster, "old").await.session_id;
    cluster.configure(FOUR);
    let provision = async |wait| {
        let mut command = cluster.command(&["cluster", "provision", "--wait", wait, "--config"]);
        run(command.arg(cluster.config_file()).env_remove("CHANCERY_URL"), b"").await
    };
    let refusal = provision("1").await.stderr;
    assert!(refusal.contains("stop every replica of `session`"), "{refusal}");

    let replicas = ["session-1", "session-2"];
    join_all(replicas.map(|name| cluster.member(name).kill())).await;
    provision("30").await.ok();
    join_all(replicas.map(|name| cluster.revive(name))).await;
    let new = ask_elsewhere(&cluster, "new").await.session_id;
    cluster.events(&new).await.through(|event| event.data.to_string().contains("new")).await;
    require_history(&cluster, &old, &["old"], "old again").await;
    assert_eq!(partition_of(&cluster, &new).await, home(&new));
}
