//! `make chaos`: tasks on a cluster in network namespaces, under kills, pauses and partitions.

mod clients;
mod enclosure;
mod havoc;
mod job;
mod load;
mod network;
mod person;
mod schedule;
mod tally;

use std::{collections::HashMap, num::NonZeroUsize, process::ExitCode, sync::Arc, time::Duration};

use chancery_tests::{Cluster, Export, Installation, Model, within};
use clap::Parser;
use futures::{StreamExt, stream};
use rand::{SeedableRng, rngs::StdRng};
use reqwest::Method;
use schemas::task::Task;
use tokio::time::{Instant, sleep};

use crate::{
    clients::{Clients, persist},
    havoc::Havoc,
    job::Job,
    load::Load,
    network::{BRIDGE, Network},
    person::Person,
    schedule::{Fault, Harm, Member},
    tally::{Heard, Tally},
};

const EXPORT_TIME: Duration = Duration::from_secs(100);

/// Runs tasks on a cluster under faults, and fails if any is lost or any effect is repeated. Needs Linux and root.
#[derive(Parser)]
struct Options {
    /// Fixes the tasks and the faults, but not how they interleave
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value = "2400")]
    tasks: NonZeroUsize,
    /// Kills, pauses and partitions, in turn
    #[arg(long, default_value = "120")]
    faults: NonZeroUsize,
    /// The most faults that stand at once
    #[arg(long, default_value = "2")]
    overlap: NonZeroUsize,
    /// The least time between two faults' rounds
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 1500)]
    gap: u64,
    #[arg(long, value_name = "SECONDS", default_value_t = 1800)]
    time_limit: u64,
    /// Have the model repeat one task's effects and skip another's, to see the count fail
    #[arg(long)]
    plant: bool,
    #[arg(long, hide = true)]
    enclosed: bool,
}

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    let options = Options::parse();
    if !options.enclosed {
        return enclosure::run_enclosed(Duration::from_secs(options.time_limit)).await;
    }
    enclosure::move_in().await?;
    let (members, mut random) = (schedule::members(), StdRng::seed_from_u64(options.seed));
    let faults = schedule::faults(options.faults.get(), &members, &mut random);
    let jobs: Arc<[Job]> = (0..options.tasks.get()).map(|number| Job::draw(number, &mut random)).collect();

    let network = Network::build(members.iter().map(|member| member.host)).await;
    let model = Model::start_on(BRIDGE.into(), job::script(jobs.clone(), options.plant)).await;
    let cluster = start_cluster(&members, &model).await;
    let root = cluster.root();
    jobs.iter().try_for_each(|job| job.create_file(&root))?;
    let clients = Clients::of(&cluster).await;
    let (havoc, person) =
        (Havoc::new(&cluster, &network, &members), Person { clients: &clients, jobs: &jobs, root: &root });

    let began = Instant::now();
    let trial = async {
        let heard = storm(&options, &havoc, &faults, &Load::new(&clients), &jobs).await;
        let count = |is: fn(&Harm) -> bool| faults.iter().filter(|fault| is(&fault.harm)).count();
        let (kills, pauses) = (count(|harm| *harm == Harm::Kill), count(|harm| *harm == Harm::Pause));
        println!("\nseed      {}, {:.0?}", options.seed, began.elapsed());
        println!("faults    {kills} kills, {pauses} pauses, {} partitions", faults.len() - kills - pauses);
        println!("exits     {} that no fault ordered", havoc.exits.get());
        audit(&cluster, &clients, &jobs, &heard).await
    };
    let passed = tokio::select! {
        passed = trial => passed,
        () = havoc.supervise() => false,
        () = person.decide_approvals() => false,
        () = person.resolve_effects(|| havoc.tools_resume_at()) => false,
    };
    // Nothing is dropped, so the logs are left for the parent to keep or remove. The kernel ends the processes.
    std::process::exit(i32::from(!passed))
}

async fn start_cluster(members: &[Member], model: &Model) -> Cluster {
    let place = |name: &str| {
        let member = members.iter().find(|member| member.to_string() == name);
        member.unwrap_or_else(|| panic!("no host is planned for {name}")).host.entrance()
    };
    let builder = Installation::builder().toml(&format!("[models.default]\nbase_url = {:?}", model.url()));
    builder.allow("fs_edit").cluster_on(place).await
}

/// Each fault has an equal share of the tasks, which start just before it and while it stands.
async fn storm(options: &Options, havoc: &Havoc<'_>, faults: &[Fault], load: &Load<'_>, jobs: &[Job]) -> Vec<Heard> {
    let started_before = |round: usize| round * jobs.len() / faults.len();
    let rounds = stream::iter(faults.iter().enumerate()).then(async |round| {
        sleep(Duration::from_millis(options.gap)).await;
        load.has_room().await;
        round
    });
    let striking = rounds.for_each_concurrent(options.overlap.get(), async |(round, fault)| {
        let share = started_before(round + 1) - started_before(round);
        tokio::join!(load.release(share, fault.after + fault.lasts), havoc.strike(fault, || load.in_flight()));
    });
    tokio::join!(load.run(jobs), striking).0
}

/// Prints the count, and says whether it passes. The files are read last, so that a late repeat is seen too.
async fn audit(cluster: &Cluster, clients: &Clients, jobs: &[Job], heard: &[Heard]) -> bool {
    let listed: Vec<Task> = within("the list of tasks", persist(|| clients.list("/v1/tasks"))).await;
    let listed: HashMap<_, _> = listed.iter().map(|task| (&task.id, task)).collect();
    let fetch =
        |path| within(path, persist(move || clients::text(clients.request(Method::GET, path).timeout(EXPORT_TIME))));
    let export = Export { receipts: fetch("/v1/receipts/export").await, keys: fetch("/v1/receipts/keys").await };
    let (verdict, mut tally) = (export.verify().await, Tally::new(&export.lines()));
    for (job, heard) in jobs.iter().zip(heard) {
        let task = heard.accepted_as.first().and_then(|id| listed.get(id).copied());
        tally.add(job, heard, task, &job.effects(&cluster.root()));
    }
    println!("{tally}\nreceipts  {}{}", verdict.stdout.trim_end(), verdict.stderr.trim_end());
    tally.passes() && verdict.code == Some(0)
}
