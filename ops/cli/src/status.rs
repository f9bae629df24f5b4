//! `chancery status`: the live processes. Under `up` it reads what `up` wrote, so it needs neither NATS nor the
//! gateway. On a cluster it asks the nodes, so it needs neither the gateway nor the database.

use std::{collections::BTreeMap, time::Duration};

use anstream::{eprintln, println};
use anyhow::ensure;
use bus::Address;
use futures::future::join_all;
use schemas::{
    Context, OrgId, ServiceName, Timestamp,
    gateways::{Bot, ListBots},
    service::{Instance, QueueDepth},
    text::{escape_controls, one_line},
};
use serde::Serialize;

use crate::{
    Target,
    client::{
        self,
        table::{self, Cell},
    },
    cluster::Plan,
    data_dir::DataDir,
    json_file,
    process::Condition,
    secrets::Secrets,
    snapshot::config_in_force,
};

/// How long a service has to answer a roll call, and further replicas once each service has.
const ROLL_CALL_LIMIT: Duration = Duration::from_secs(2);
const BOTS_LIMIT: Duration = Duration::from_secs(3);
const STRAGGLERS: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// List the queues and their depths, in place of the processes
    #[arg(long)]
    queues: bool,
}

/// An [`Instance`], or a node of a cluster, which tells its clients neither its process id nor its start.
#[derive(Serialize)]
struct Row {
    service: String,
    instance: String,
    host: String,
    pid: Option<u32>,
    version: String,
    started_at: Option<Timestamp>,
    /// Set on the rows of `gateways`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    bots: Vec<Bot>,
}

impl From<Instance> for Row {
    fn from(Instance { service, instance, host, pid, version, started_at }: Instance) -> Self {
        Self {
            service,
            instance: instance.to_string(),
            host,
            pid: Some(pid),
            version,
            started_at: Some(started_at),
            bots: Vec::new(),
        }
    }
}

pub(crate) async fn run(args: Args, target: &Target) -> anyhow::Result<()> {
    if args.queues {
        return print_queues(&client::queue_depths(target).await?, args.json);
    }
    let data = DataDir::new(&target.data)?;
    let mut rows: Vec<Row> = match target.url {
        Some(_) => client::remote_status(target).await?.into_iter().map(Row::from).collect(),
        None if data.is_cluster() => cluster(&data).await?,
        None => local(&data)?,
    };
    let is_of_bots = |row: &Row| row.service == <&str>::from(ServiceName::Gateways);
    let bots = if rows.iter().any(is_of_bots) { bots(target, &data).await } else { Vec::new() };
    rows.iter_mut().filter(|row| is_of_bots(row)).for_each(|row| row.bots.clone_from(&bots));
    table::print(&rows, args.json, "No process is ready.", ["SERVICE", "PID", "VERSION", "HOST", "STARTED"], |row| {
        let (pid, started) = (Cell::number(or_dash(row.pid)), Cell::new(or_dash(row.started_at)));
        [Cell::new(&row.service), pid, Cell::new(&row.version), Cell::new(&row.host), started]
    })?;
    for complaint in bots.iter().filter(|_| !args.json).filter_map(Bot::complaint) {
        println!("! {}", escape_controls(&one_line(&complaint)));
    }
    Ok(())
}

/// The processes are listed without them if they cannot be read at once.
async fn bots(target: &Target, data: &DataDir) -> Vec<Bot> {
    let read = async {
        if target.url.is_none() && data.is_cluster() {
            let bus = Secrets::load(data)?.connect(ServiceName::Gateway, Plan::load(data)?.bus(data.root())).await?;
            return Ok(bus
                .call(&Context::system(OrgId::default()), &ListBots { everywhere: true }, Duration::ZERO)
                .await?
                .items);
        }
        let has_none = target.url.is_none() && config_in_force(None, data)?.gateways.is_empty();
        if has_none { Ok(Vec::new()) } else { client::all_bots(target).await }
    };
    let read = tokio::time::timeout(BOTS_LIMIT, read).await.unwrap_or_else(|late| Err(late.into()));
    read.inspect_err(|error| eprintln!("the chat bots cannot be read now ({error})")).unwrap_or_default()
}

fn print_queues(queues: &[QueueDepth], json: bool) -> anyhow::Result<()> {
    table::print(queues, json, "No queues.", ["QUEUE", "WAITING", "IN HAND", "CAPACITY"], |queue| {
        let capacity = Cell::number(or_dash(queue.capacity));
        [Cell::new(&queue.name), Cell::number(queue.waiting), Cell::number(queue.in_hand), capacity]
    })
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

fn local(data: &DataDir) -> anyhow::Result<Vec<Row>> {
    data.require_running()?;
    let instances: Vec<Instance> = json_file::read(&data.roster())?;
    Ok(instances.into_iter().filter(|instance| Condition::of(instance.pid) != Condition::Gone).map(Row::from).collect())
}

/// Calls the roll on every node, since one that is cut off hears only its own clients.
async fn cluster(data: &DataDir) -> anyhow::Result<Vec<Row>> {
    let (plan, secrets) = (Plan::load(data)?, Secrets::load(data)?);
    let Address { urls, ca_file } = plan.bus(data.root());
    let ask = async |url| {
        let bus = secrets.connect(ServiceName::Gateway, Address { urls: vec![url], ca_file: ca_file.clone() }).await?;
        anyhow::Ok((bus.server_version(), kit::roll::call(&bus, ROLL_CALL_LIMIT, STRAGGLERS).await?))
    };
    let (mut rows, mut present) = (Vec::new(), BTreeMap::new());
    for (node, answer) in plan.nodes.iter().zip(join_all(urls.into_iter().map(ask)).await) {
        match answer {
            Ok((version, heard)) => {
                let (instance, host) = (node.name.clone(), node.host.to_string());
                rows.push(Row {
                    service: "nats".into(),
                    instance,
                    host,
                    pid: None,
                    version,
                    started_at: None,
                    bots: Vec::new(),
                });
                present.extend(heard.into_iter().map(|process| (process.instance.clone(), process)));
            }
            Err(error) => eprintln!("not answering: {} ({error})", node.name),
        }
    }
    ensure!(!rows.is_empty(), "no node of the cluster answers");
    let absent = kit::roll::absent(present.values());
    if !absent.is_empty() {
        eprintln!("not answering: {}", absent.join(", "));
    }
    rows.extend(present.into_values().map(Row::from));
    rows.sort_by(|a, b| a.service.cmp(&b.service));
    Ok(rows)
}
