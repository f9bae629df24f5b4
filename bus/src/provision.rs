//! Creating the streams and consumers. Safe to repeat. The host does it, but for the queues and seats that `identity` adds.

use std::time::Duration;

use async_nats::jetstream::{
    self,
    consumer::{AckPolicy, pull},
    response::Response,
    stream::{Config, DiscardPolicy, Info, Republish, RetentionPolicy},
};
use schemas::{
    OrgId, Problem,
    partition::{Partition, Partitions},
    seat::Seat,
    subject,
};

use crate::{
    Address, Bus, ConnectError, Keyring,
    broker_config::{SERVICES_ADMIN, results_admin, seat_stream_request},
    connect::connect,
    layout,
    queue::{ACK_WAIT, CONSUMER},
    unavailable,
};

const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
const SEAT_CONSUMERS: i32 = 100;
const UNLIMITED: i64 = -1;

#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    /// Copies of each stream.
    pub replicas: usize,
    /// Tasks that one organisation may have running. Parked ones do not count.
    pub concurrent_tasks: u32,
    /// Tasks that one organisation may have queued or running. More are refused.
    pub queued_tasks: u32,
    /// The size of those tasks.
    pub queued_megabytes: u32,
    /// The size of the session logs in each partition.
    pub log_megabytes: Option<u32>,
    pub log_partitions: Partitions,
}

impl Capacity {
    /// A full stream refuses what is new. By default it would drop what was accepted.
    fn stream(&self, name: &str, subjects: &[&str]) -> Config {
        Config {
            name: name.into(),
            subjects: subjects.iter().map(ToString::to_string).collect(),
            discard: DiscardPolicy::New,
            num_replicas: self.replicas,
            ..Config::default()
        }
    }

    fn logs(&self, partition: Partition) -> Config {
        let (source, destination) = (partition.subject(">"), "stored.session.>".into());
        Config {
            allow_direct: true,
            republish: Some(Republish { source, destination, headers_only: true }),
            max_bytes: self.log_megabytes.map_or(UNLIMITED, bytes),
            ..self.stream(&partition.stream(), &[&partition.subject("*")])
        }
    }

    fn tasks(&self, org: &OrgId) -> Config {
        Config {
            max_messages: self.queued_tasks.into(),
            max_bytes: bytes(self.queued_megabytes),
            ..self.stream(
                &subject::tasks_stream(org),
                &[&subject::tasks(org), &subject::intake(org), &subject::events(org)],
            )
        }
    }
}

impl Bus {
    /// How many copies the installation keeps of each stream.
    pub async fn replicas(&self) -> Result<usize, Problem> {
        let inputs = self.jetstream.get_stream(subject::INPUTS_STREAM).await.map_err(unavailable)?;
        Ok(inputs.cached_info().config.num_replicas)
    }

    /// Creates or updates an organisation's queue, and has it take these seats' tasks.
    pub async fn provision_queue(&self, org: &OrgId, capacity: Capacity, seats: &[Seat]) -> Result<(), Problem> {
        let mut tasks = capacity.tasks(org);
        tasks.subjects.extend(seats.iter().flat_map(|seat| [seat.queue_subject(), seat.events_subject()]));
        create_queue(&self.jetstream, tasks, capacity.concurrent_tasks).await
    }

    /// Creates the stream of a seat's results, unless it is there.
    pub async fn provision_seat(&self, seat: &Seat, capacity: Capacity) -> Result<(), Problem> {
        let name = subject::results_stream(&seat.org);
        let results =
            Config { max_age: WEEK, max_consumers: SEAT_CONSUMERS, ..capacity.stream(&name, &[&seat.results()]) };
        let config = serde_json::to_vec(&results).map_err(Problem::internal)?;
        let reply = self.client.request(seat_stream_request(seat.number, &name), config.into()).await;
        let reply = reply.map_err(|error| match error.kind() {
            async_nats::RequestErrorKind::NoResponders => Problem::forbidden(format!(
                "the broker has no seat {}: raise `limits.bus_seats`, or a cluster's `--bus-seats`",
                seat.number + 1
            )),
            _ => unavailable(error),
        })?;
        match serde_json::from_slice(&reply.payload).map_err(unavailable)? {
            Response::<serde::de::IgnoredAny>::Ok(_) => Ok(()),
            Response::Err { error } => Err(unavailable(error)),
        }
    }
}

pub async fn provision(address: &Address, keyring: &Keyring, capacity: Capacity) -> Result<(), ConnectError> {
    let services = admin(address, keyring, SERVICES_ADMIN).await?;
    if capacity.replicas > 1 {
        require_leader(&services).await?;
    }
    let stream = |name: &str, subjects: &[&str]| capacity.stream(name, subjects);
    let bucket = |name: &str, max_age| Config {
        max_age,
        allow_rollup: true,
        allow_direct: true,
        ..stream(&format!("OBJ_{name}"), &[&format!("$O.{name}.C.>"), &format!("$O.{name}.M.>")])
    };
    // Unlimited, so that a cancel never waits behind the tasks that it would stop.
    create_queue(&services, stream(subject::INPUTS_STREAM, &["inputs.*"]), u32::MAX >> 1).await?;
    let layout = layout::plan(&services, capacity.log_partitions).await?;
    for partition in layout.partitions().skip(1) {
        create_stream(&services, capacity.logs(partition)).await?;
    }
    for config in [
        // After the streams that its record names.
        Config { metadata: layout::metadata(&layout)?, ..capacity.logs(Partition::FIRST) },
        Config { max_age: WEEK, ..stream(subject::APPROVALS_STREAM, &["approvals.*"]) },
        bucket(subject::TRANSIT_BUCKET, Duration::from_secs(300)),
        bucket(subject::BODIES_BUCKET, Duration::ZERO),
        bucket(subject::ARTIFACTS_BUCKET, Duration::ZERO),
    ] {
        create_stream(&services, config).await?;
    }
    provision_org(address, keyring, capacity, &OrgId::default()).await
}

/// Creates an organisation's queue and its results. The broker must have its accounts already.
pub async fn provision_org(
    address: &Address,
    keyring: &Keyring,
    capacity: Capacity,
    org: &OrgId,
) -> Result<(), ConnectError> {
    create_queue(&admin(address, keyring, SERVICES_ADMIN).await?, capacity.tasks(org), capacity.concurrent_tasks)
        .await?;
    let results = Config { max_age: WEEK, ..capacity.stream(&subject::results_stream(org), &[&subject::results(org)]) };
    Ok(create_stream(&admin(address, keyring, &results_admin(org)).await?, results).await?)
}

pub(crate) async fn admin(
    address: &Address,
    keyring: &Keyring,
    user: &str,
) -> Result<jetstream::Context, ConnectError> {
    connect(address, user, &keyring.password(user), &subject::inbox("admin")).await.map(jetstream::new)
}

/// A new cluster drops requests until it has a leader, and each would wait out a long time-out.
pub(crate) async fn require_leader(jetstream: &jetstream::Context) -> Result<(), Problem> {
    let answer = tokio::time::timeout(Duration::from_secs(1), jetstream.query_account()).await;
    let leaderless = || Problem::unavailable("the nodes have no leader: check that they can reach each other");
    answer.ok().and_then(Result::ok).map(drop).ok_or_else(leaderless)
}

fn bytes(megabytes: u32) -> i64 {
    i64::from(megabytes) << 20
}

async fn create_stream(jetstream: &jetstream::Context, mut config: Config) -> Result<(), Problem> {
    let Ok(existing) = jetstream.get_stream(&config.name).await else {
        return jetstream.create_stream(config).await.map(drop).map_err(unavailable);
    };
    let Info { config: old, state, .. } = existing.cached_info();
    for (wanted, current, held) in [
        (&mut config.max_messages, old.max_messages, state.messages),
        (&mut config.max_bytes, old.max_bytes, state.bytes),
    ] {
        if !is_safe_limit(*wanted, current, held) {
            tracing::warn!(stream = old.name, wanted, held, "a lower limit waits for a start at which it is half free");
            *wanted = current;
        }
    }
    // The host knows nothing of the seats that `identity` has added, and a replica may not know of the latest.
    let seats =
        old.subjects.iter().filter(|subject| subject.starts_with("seat.") && !config.subjects.contains(subject));
    config.subjects.extend(seats.cloned().collect::<Vec<_>>());
    jetstream.update_stream(config).await.map(drop).map_err(unavailable)
}

/// The broker meets a lowered limit by dropping the oldest messages. Half is left for those that arrive meanwhile.
fn is_safe_limit(wanted: i64, current: i64, held: u64) -> bool {
    wanted <= 0 || (1..=wanted).contains(&current) || held <= wanted.unsigned_abs() / 2
}

async fn create_queue(jetstream: &jetstream::Context, config: Config, in_hand: u32) -> Result<(), Problem> {
    let name = config.name.clone();
    let queue = Config { retention: RetentionPolicy::WorkQueue, ..config };
    create_stream(jetstream, queue).await?;
    let consumer = pull::Config {
        durable_name: Some(CONSUMER.into()),
        ack_policy: AckPolicy::Explicit,
        ack_wait: ACK_WAIT,
        max_ack_pending: in_hand.into(),
        ..pull::Config::default()
    };
    jetstream.create_consumer_on_stream(consumer, name).await.map(drop).map_err(unavailable)
}
