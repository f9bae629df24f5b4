//! Writes that are under way when NATS loses its quorum or PostgreSQL goes away.

use bus::{Bus, raw::jetstream};
use chancery_tests::{Cluster, Gate, Installation, NODES, PATIENCE, Signal, eventually, say, until};
use kit::sql;
use schemas::{InstanceId, OrgId, ServiceName, TaskId, subject};

/// The name of the node that leads the results' stream, and a connection to it alone.
async fn leader_of_results(cluster: &Cluster, client: &jetstream::Context) -> (String, Bus) {
    let find_leader = async || {
        let results = client.get_stream(subject::results_stream(&OrgId::default())).await.ok()?;
        results.cached_info().cluster.clone()?.leader
    };
    let leader = eventually("the results' leader", find_leader).await;
    let mut credentials = cluster.credentials(ServiceName::Session).bus;
    credentials.address.urls.retain(|url| url.contains(&format!("{}:", cluster.host(&leader).ip)));
    let connect = async || Bus::connect(credentials.clone(), InstanceId::generate()).await.ok();
    (leader.clone(), eventually("a connection to the leader", connect).await)
}

async fn client_of(cluster: &Cluster) -> jetstream::Context {
    let options = cluster.nats_options().add_root_certificates(cluster.data().join("tls/ca.pem"));
    let every_node = cluster.credentials(ServiceName::Session).bus.address.urls;
    jetstream::new(options.connect(every_node).await.unwrap())
}

#[tokio::test]
#[ignore = "make test-full"]
async fn an_id_that_stays_in_flight_does_not_bar_its_message() {
    let cluster = Installation::builder().cluster().await;
    let (org, client) = (OrgId::default(), client_of(&cluster).await);
    let (leader, bus) = leader_of_results(&cluster, &client).await;
    let followers = || NODES.into_iter().filter(|node| *node != leader).map(|node| cluster.member(node));
    let subject = subject::result(&org, &TaskId::generate());
    let publish = |text: &str| bus.record(subject.clone(), "one-id", text.into());

    followers().for_each(|node| node.signal(Signal::SIGSTOP));
    // With no quorum the first stays in flight, as one does that an election has dropped.
    let answers = tokio::join!(biased; publish("first"), publish("second"));
    followers().for_each(|node| node.signal(Signal::SIGCONT));

    assert!(answers.0.is_err() && answers.1.is_err(), "{answers:?}");
    let results = client.get_stream_no_info(subject::results_stream(&org)).await.unwrap();
    let is_stored = async || results.get_last_raw_message_by_subject(&subject).await.ok();
    eventually("the second", async || is_stored().await.filter(|stored| stored.payload == "second")).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_result_that_one_node_alone_holds_does_not_pass_for_stored() {
    let cluster = Installation::builder().cluster().await;
    let (org, client) = (OrgId::default(), client_of(&cluster).await);
    let (leader, bus) = leader_of_results(&cluster, &client).await;
    let followers = || NODES.into_iter().filter(|node| *node != leader).map(|node| cluster.member(node));
    let subject = subject::result(&org, &TaskId::generate());
    let publish = || bus.record_once(subject.clone(), "text/plain", b"done".into());

    followers().for_each(|node| node.signal(Signal::SIGSTOP));
    // The leader takes the first, and turns the second away because of it. Then it dies with the only copy.
    let answers = tokio::join!(publish(), publish());
    assert!(answers.0.is_err() && answers.1.is_err(), "{answers:?}");
    cluster.member(&leader).kill().await;
    followers().for_each(|node| node.signal(Signal::SIGCONT));

    let connect =
        async || Bus::connect(cluster.credentials(ServiceName::Session).bus, InstanceId::generate()).await.ok();
    let bus = eventually("a connection to a survivor", connect).await;
    bus::retry(PATIENCE, || bus.record_once(subject.clone(), "text/plain", b"done".into())).await.unwrap();
    let results = client.get_stream_no_info(subject::results_stream(&org)).await.unwrap();
    let stored = eventually("the result", async || results.get_last_raw_message_by_subject(&subject).await.ok()).await;
    assert_eq!(stored.payload, "done");
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_model_call_that_ends_while_the_database_is_down_is_still_recorded() {
    let gate = Gate::new();
    let reply = say("Hello").after(&gate);
    let chancery = Installation::builder().postgres().script(move |_| reply.clone()).start().await;
    let task = chancery.submit("Hello").await;
    gate.reached().await;
    chancery.postgres().daemon.kill().await;
    gate.release();
    until("llm to go on without its row", || chancery.log().contains("a model call")).await;
    chancery.postgres().revive().await;

    assert_eq!(chancery.output(&task).await, "Hello");
    let ledger = chancery.store(ServiceName::Llm).await;
    let has_rows = async || Some(ledger.fetch_all(sql!("SELECT 1 FROM model_calls")).await.ok()?.len());
    let requests = chancery.model.requests().len();
    eventually("a row for each request", async || has_rows().await.filter(|&rows| rows == requests)).await;
}
