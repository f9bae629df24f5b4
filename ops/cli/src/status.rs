//! `chancery status`: the live processes. Locally it reads what `up` wrote, so it needs neither NATS nor the gateway.

use anstream::println;
use schemas::service::Instance;

use crate::{Target, client, data_dir::DataDir, json_file, process::Condition};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args, target: &Target) -> anyhow::Result<()> {
    let instances = match target.url {
        Some(_) => client::remote_status(target).await?,
        None => local(&DataDir::new(&target.data)?)?,
    };
    if args.json {
        println!("{}", serde_json::to_string_pretty(&instances)?);
        return Ok(());
    }
    println!("{:<12} {:>8}  {:<8} STARTED", "SERVICE", "PID", "VERSION");
    for Instance { service, pid, version, started_at, .. } in instances {
        // A remote installation chooses this text.
        let [service, version] = [service, version].map(|text| text.escape_debug().to_string());
        println!("{service:<12} {pid:>8}  {version:<8} {started_at}");
    }
    Ok(())
}

fn local(data: &DataDir) -> anyhow::Result<Vec<Instance>> {
    data.require_running()?;
    let mut instances: Vec<Instance> = json_file::read(&data.roster())?;
    instances.retain(|instance| Condition::of(instance.pid) != Condition::Gone);
    Ok(instances)
}
