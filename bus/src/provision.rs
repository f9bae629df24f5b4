//! Creating the streams and consumers. Safe to repeat, and no service has the right to do it.

use std::time::Duration;

use async_nats::jetstream::{
    self,
    consumer::{AckPolicy, pull},
    stream::{Config, DiscardPolicy, Republish, RetentionPolicy},
};
use schemas::{OrgId, Problem, subject};

use crate::{
    Address, ConnectError, Keyring,
    broker_config::{CLIENTS_ADMIN, SERVICES_ADMIN},
    connect::connect,
    queue::{ACK_WAIT, CONSUMER},
    unavailable,
};

const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    /// Copies of each stream.
    pub replicas: usize,
    /// Tasks that one organisation may have running. Parked ones do not count.
    pub concurrent_tasks: u32,
    /// Tasks that one organisation may have queued or running. More are refused.
    pub queued_tasks: u32,
}

pub async fn provision(address: &Address, keyring: &Keyring, capacity: Capacity) -> Result<(), ConnectError> {
    let admin = async |user| connect(address, user, &keyring.password(user), "_INBOX_admin").await.map(jetstream::new);
    let (services, clients) = (admin(SERVICES_ADMIN).await?, admin(CLIENTS_ADMIN).await?);
    let org = OrgId::default();
    // A full stream refuses what is new. By default it would drop what was accepted.
    let stream = |name: &str, subjects: &[&str]| Config {
        name: name.into(),
        subjects: subjects.iter().map(ToString::to_string).collect(),
        discard: DiscardPolicy::New,
        num_replicas: capacity.replicas,
        ..Config::default()
    };
    let bucket = |name: &str, max_age| Config {
        max_age,
        allow_rollup: true,
        allow_direct: true,
        ..stream(&format!("OBJ_{name}"), &[&format!("$O.{name}.C.>"), &format!("$O.{name}.M.>")])
    };
    let stored = Republish { source: "session.>".into(), destination: "stored.session.>".into(), headers_only: true };
    for config in [
        Config { allow_direct: true, republish: Some(stored), ..stream(subject::SESSIONS_STREAM, &["session.*"]) },
        Config { max_age: WEEK, ..stream(subject::APPROVALS_STREAM, &["approvals.*"]) },
        bucket(subject::TRANSIT_BUCKET, Duration::from_secs(300)),
        bucket(subject::BODIES_BUCKET, Duration::ZERO),
    ] {
        services.create_or_update_stream(config).await.map_err(unavailable)?;
    }
    let tasks = Config {
        max_messages: capacity.queued_tasks.into(),
        ..stream(&subject::tasks_stream(&org), &[&subject::tasks(&org), &subject::intake(&org)])
    };
    create_queue(&services, tasks, capacity.concurrent_tasks).await?;
    // Unlimited, so that a cancel never waits behind the tasks that it would stop.
    create_queue(&services, stream(subject::INPUTS_STREAM, &["inputs.*"]), u32::MAX >> 1).await?;
    let results = Config { max_age: WEEK, ..stream(&subject::results_stream(&org), &[&format!("results.{org}.>")]) };
    clients.create_or_update_stream(results).await.map_err(unavailable)?;
    Ok(())
}

async fn create_queue(jetstream: &jetstream::Context, config: Config, in_hand: u32) -> Result<(), Problem> {
    let name = config.name.clone();
    let queue = Config { retention: RetentionPolicy::WorkQueue, ..config };
    jetstream.create_or_update_stream(queue).await.map_err(unavailable)?;
    let consumer = pull::Config {
        durable_name: Some(CONSUMER.into()),
        ack_policy: AckPolicy::Explicit,
        ack_wait: ACK_WAIT,
        max_ack_pending: in_hand.into(),
        ..pull::Config::default()
    };
    jetstream.create_consumer_on_stream(consumer, name).await.map(drop).map_err(unavailable)
}
