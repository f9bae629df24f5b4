//! `chancery cluster init`. Only the secrets and the keys are kept; every other file derives from them and the plan.

use std::path::Path;

use anstream::println;
use anyhow::ensure;
use schemas::ServiceName;

use super::plan::{Options, Plan};
use crate::{data_dir::DataDir, endpoint::Endpoint, json_file, secrets::Secrets, tls::Authority};

pub(super) fn run(options: Options, secrets_from: Option<&Path>, data: &DataDir) -> anyhow::Result<()> {
    let plan = if options == Options::default() && data.is_cluster() { Plan::load(data)? } else { Plan::new(options)? };
    ensure!(
        !data.has_run_up(),
        "{} belongs to `chancery up`, whose stores a cluster would not see: name another directory with --data",
        data.root().display()
    );
    let _lock = Secrets::lock(data)?;
    if let Some(source) = secrets_from {
        let theirs = crate::backup::secrets_of(source)?;
        if data.secrets().try_exists()? {
            Secrets::load(data)?.require_same(&theirs, source)?;
        } else {
            json_file::write(&data.secrets(), &theirs)?;
        }
    }
    let secrets = Secrets::load_or_create(data)?;
    if plan.generates_certificates() {
        issue_certificates(&plan, data)?;
    }
    json_file::write(&data.cluster(), &plan.options)?;
    write_derived_files(&plan, &secrets, data)?;
    print_next_steps(&plan, data, secrets_from);
    Ok(())
}

fn issue_certificates(plan: &Plan, data: &DataDir) -> anyhow::Result<()> {
    let authority = Authority::load_or_create(data.root())?;
    for node in &plan.nodes {
        authority.issue(&node.name, &[&node.host])?;
    }
    authority.issue("postgres", &[&plan.postgres.host]).map(drop)
}

pub(crate) fn write_derived_files(plan: &Plan, secrets: &Secrets, data: &DataDir) -> anyhow::Result<()> {
    let root = plan.installed_at(data);
    let bus = plan.bus(root);
    for node in &plan.nodes {
        let config = plan.server(node, root).config_with_leaves(&secrets.keyring, plan.options.nats_leaf_port);
        json_file::write(&data.nats().join(format!("{}.conf", node.name)), &config)?;
    }
    for &service in ServiceName::ALL {
        let mut credentials = secrets.credentials(service, &bus);
        credentials.database_url = plan.database_url(service, &secrets.keyring, root);
        json_file::write(&data.credentials(service), &credentials)?;
    }
    json_file::write_text(&data.root().join("postgres.sql"), &plan.postgres.sql(&secrets.keyring))?;
    json_file::write(&data.endpoint(), &Endpoint::new(plan.gateway.clone(), secrets, &bus))
}

fn print_next_steps(plan: &Plan, data: &DataDir, source: Option<&Path>) {
    println!("The cluster's files are in {}. Back up secrets/installation.json. Next:", data.root().display());
    println!("  psql -v ON_ERROR_STOP=1 -d {} -f postgres.sql", plan.postgres.database);
    for node in &plan.nodes {
        println!("  nats-server --config nats/{}.conf    # on {}", node.name, node.host);
    }
    if let Some(source) = source {
        println!("  chancery {} {}", if source.is_dir() { "migrate" } else { "restore" }, source.display());
    }
    println!("  chancery cluster provision");
    println!("  chancery serve NAME    # {}", ServiceName::NAMES.join(", "));
}
