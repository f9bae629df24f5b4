//! `chancery owner reset`: a new key for the installation's owner, on the word of whoever holds the host's credentials.

use std::time::Duration;

use anstream::{eprintln, println};
use anyhow::Context as _;
use kit::credentials::Credentials;
use schemas::{
    Context, Digest, OrgId, ServiceName,
    identity::{KEY_LIFETIME, ResetOwner},
};

use crate::{
    cluster::{self, Plan},
    data_dir::DataDir,
    endpoint::Endpoint,
    json_file,
    secrets::Secrets,
};

/// Longer than a cluster takes to get over a fault.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Replace the owner's API key with a new one, and print it. Needs the data directory, but not the old key
    Reset,
}

pub(crate) async fn run(Command::Reset: Command, data: &DataDir) -> anyhow::Result<()> {
    if !data.is_cluster() {
        data.require_running()?;
    }
    let _lock = Secrets::lock(data)?;
    let mut secrets = Secrets::load(data)?;
    let plan = data.is_cluster().then(|| Plan::load(data)).transpose()?;
    let address = match &plan {
        Some(plan) => plan.bus(data.root()),
        None => Credentials::load(&data.credentials(ServiceName::Identity))?.bus.address,
    };
    let bus = secrets.connect(ServiceName::Identity, address).await.context("the owner's key is unchanged")?;

    let key_digest = secrets.replace_owner_key();
    let finish = async {
        let reset = ResetOwner { key_digest, host: kit::roll::host() };
        bus.call(&Context::system(OrgId::default()), &reset, PATIENCE).await?;
        json_file::write(&data.secrets(), &secrets)?;
        match &plan {
            Some(plan) => cluster::write_derived_files(plan, &secrets, data),
            None => update_files_of_up(&secrets, key_digest, data),
        }
    };
    finish.await.context("the reset did not finish, and the old key may have stopped working; run it again")?;

    // No announcement is sure to reach every gateway, but each forgets a key by itself.
    tokio::time::sleep(KEY_LIFETIME).await;
    println!("{}", secrets.owner_key.expose());
    eprintln!(
        "The old key no longer works, and its browsers are signed out. The new one is also in {}.",
        data.secrets().display()
    );
    Ok(())
}

fn update_files_of_up(secrets: &Secrets, key_digest: Digest, data: &DataDir) -> anyhow::Result<()> {
    let file = data.credentials(ServiceName::Identity);
    json_file::write(&file, &Credentials { owner_key_digest: Some(key_digest), ..Credentials::load(&file)? })?;
    if !data.endpoint().try_exists()? {
        return Ok(());
    }
    let token = secrets.owner_key.expose().into();
    json_file::write(&data.endpoint(), &Endpoint { token, ..json_file::read(&data.endpoint())? })
}
