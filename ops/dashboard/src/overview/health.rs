//! Each service's instances, and the depths of the queues between them.

use std::time::Duration;

use gateway::queues::queue_depths;
use schemas::{
    Problem, ServiceName,
    service::{Instance, QueueDepth},
};

use crate::visitor::Visitor;

/// The broker answers at once, or is gone.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Health {
    pub(super) services: Result<Vec<Service>, Problem>,
    pub(super) queues: Result<Vec<QueueDepth>, Problem>,
}

pub(super) struct Service {
    pub(super) name: &'static str,
    pub(super) instances: Vec<Instance>,
}

impl Health {
    pub(super) async fn read(visitor: &Visitor) -> Self {
        let queues = tokio::time::timeout(PATIENCE, queue_depths(&visitor.caller));
        let (present, queues) = tokio::join!(visitor.caller.gateway.present(), queues);
        let services = present.map(|present| {
            let instances = |name| present.iter().filter(|process| process.service == name).cloned().collect();
            ServiceName::NAMES.iter().map(|&name| Service { name, instances: instances(name) }).collect()
        });
        Self { services, queues: queues.unwrap_or_else(|_| Err(Problem::unavailable("not answering: nats"))) }
    }
}

impl Service {
    /// A restart shows as a recent start.
    pub(super) fn newest(&self) -> Option<&Instance> {
        self.instances.iter().max_by_key(|process| process.started_at)
    }

    pub(super) fn whereabouts(&self) -> String {
        let line = |process: &Instance| format!("{}, pid {}, version {}", process.host, process.pid, process.version);
        self.instances.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

pub(super) fn purpose(queue: &QueueDepth) -> &'static str {
    match queue.name.as_str() {
        "tasks" => "Accepted, and not yet finished or parked",
        "inputs" => "Wake-ups and cancels",
        _ => "",
    }
}
