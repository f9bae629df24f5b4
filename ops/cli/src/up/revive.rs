//! Bringing nats-server back after a full disk. A stream whose write has failed takes no other until a restart, and
//! the server answers pings all the while.

use std::{path::PathBuf, time::Duration};

use bus::{Address, Keyring, health::Monitor};
use nix::sys::signal::SIGKILL;
use tokio::time::sleep;

use super::roster::Roster;
use crate::process;

const POLL: Duration = Duration::from_millis(500);
/// Spaces out restarts for a fault that they do not mend.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// With less, the next server would fail as this one did.
const ENOUGH_MEGABYTES: u64 = 2;

pub(super) async fn watch(bus: Address, keyring: Keyring, store: PathBuf, roster: Roster) {
    let monitor = loop {
        match Monitor::connect(&bus, &keyring).await {
            Ok(monitor) => break monitor,
            Err(_) => sleep(POLL).await,
        }
    };
    let (mut was_faulty, mut pause) = (false, POLL);
    loop {
        sleep(POLL).await;
        let Some(fault) = monitor.fault().await else {
            (was_faulty, pause) = (false, POLL.max(pause.saturating_sub(POLL)));
            continue;
        };
        // A stream that is being created looks broken for a moment, so one report is not enough.
        if !std::mem::replace(&mut was_faulty, true) {
            tracing::warn!(fault, "nats-server cannot store; it will be restarted once the disk has room");
        } else if kit::files::free_megabytes(&store).is_ok_and(|free| free >= ENOUGH_MEGABYTES)
            && let Some(nats) = roster.instances().iter().find(|process| process.service == "nats")
        {
            // All that it acknowledged is on disk, and a clean stop would save state that the failed write has spoilt.
            process::send(nats.pid, Some(SIGKILL));
            sleep(pause).await;
            (was_faulty, pause) = (false, LONGEST_PAUSE.min(pause * 2));
        }
    }
}
