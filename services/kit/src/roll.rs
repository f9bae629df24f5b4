//! The roll call, by which the live processes are found. Nothing is stored, so nothing goes stale.

use std::{collections::BTreeMap, time::Duration};

use bus::Bus;
use futures::StreamExt;
use schemas::{Problem, ServiceName, service::Instance, subject};
use tokio::time::{Instant, timeout_at};

/// Waits up to `limit` for answers, and only `stragglers` more once every service has given one.
pub async fn call(bus: &Bus, limit: Duration, stragglers: Duration) -> Result<Vec<Instance>, Problem> {
    if !bus.is_connected() {
        return Err(Problem::unavailable("not answering: nats"));
    }
    let mut answers = bus.listen::<Instance>(subject::PRESENT.into()).await?;
    bus.announce(subject::ROLL_CALL, &()).await;
    let mut deadline = Instant::now() + limit;
    // Another roll call's answers arrive here too, so a process can be heard twice.
    let mut present = BTreeMap::new();
    while let Ok(Some((_, process))) = timeout_at(deadline, answers.next()).await {
        present.insert((process.service.clone(), process.instance.clone()), process);
        if absent(present.values()).is_empty() {
            deadline = deadline.min(Instant::now() + stragglers);
        }
    }
    Ok(present.into_values().collect())
}

/// The services that have no replica among `present`.
pub fn absent<'a>(present: impl Iterator<Item = &'a Instance> + Clone) -> Vec<&'static str> {
    ServiceName::NAMES.iter().copied().filter(|name| present.clone().all(|process| process.service != *name)).collect()
}

/// The name of this machine or container.
pub fn host() -> String {
    nix::sys::utsname::uname().map(|system| system.nodename().to_string_lossy().into()).unwrap_or_default()
}
