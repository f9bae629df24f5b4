//! Measures how long work stands still after each single fault of a cluster. Arguments name the members to fault.
//!
//! Clients run tasks back to back. The figure is the time from submission to answer of the slowest task, among those
//! under way at the fault or begun soon after it. A member stays down until they have all ended.

use std::time::{Duration, Instant};

use chancery_tests::{Cluster, Installation, NODES, Signal, write_own_name};
use futures::future::join_all;
use schemas::ServiceName;

const CLIENTS: usize = 4;
const BEFORE: Duration = Duration::from_secs(1);
const AFTER: Duration = Duration::from_secs(3);

#[tokio::main]
async fn main() {
    let cluster = Installation::builder().script(write_own_name).allow("fs_write").cluster().await;
    let mut names: Vec<_> = std::env::args().skip(1).collect();
    if names.is_empty() {
        names.extend(ServiceName::ALL.iter().map(|service| format!("{service}-1")));
        names.extend(NODES.into_iter().chain(["postgres"]).map(String::from));
    }
    measure(&cluster, "no-fault", async {}).await;
    for name in names {
        if name == "postgres" {
            measure(&cluster, "restart-postgres", cluster.postgres.restart()).await;
            continue;
        }
        let member = cluster.member(&name);
        measure(&cluster, &format!("pause-{name}"), async { member.signal(Signal::SIGSTOP) }).await;
        measure(&cluster, &format!("resume-{name}"), async { member.signal(Signal::SIGCONT) }).await;
        measure(&cluster, &format!("kill-{name}"), member.kill()).await;
        measure(&cluster, &format!("start-{name}"), cluster.revive(&name)).await;
    }
    cluster.verified_export().await;
}

async fn measure(cluster: &Cluster, label: &str, fault: impl Future<Output = ()>) {
    let end = Instant::now() + BEFORE + AFTER;
    let client = async |client| {
        let mut times = Vec::new();
        while Instant::now() < end {
            let began = Instant::now();
            cluster.write(&format!("{label}-{client}-{}", times.len()), client).await;
            times.push(began.elapsed());
        }
        times
    };
    let strike = async {
        tokio::time::sleep(BEFORE).await;
        fault.await;
    };
    let times = tokio::join!(join_all((0..CLIENTS).map(client)), strike).0.concat();
    let slowest = times.iter().max().copied().unwrap_or_default();
    println!("{label:<22} {:>5.1} s, the slowest of {} tasks", slowest.as_secs_f64(), times.len());
}
