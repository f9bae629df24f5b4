//! The way to an installation's streams and stores, whether it is running, stopped or a cluster.

use std::{collections::BTreeMap, os::unix::fs::MetadataExt as _, time::Duration};

use anyhow::{Context as _, ensure};
use bus::{Address, snapshot::Streams};
use kit::{
    credentials::{Credentials, Secret},
    sql::Database,
};
use schemas::{Problem, ServiceName};

use super::broker::Broker;
use crate::{cluster::Plan, data_dir::DataDir, secrets::Secrets, serve, up};

const ELECTION_TIME: Duration = Duration::from_secs(20);

pub(crate) struct Site {
    pub(crate) data: DataDir,
    pub(crate) secrets: Secrets,
    pub(crate) bus: Address,
    /// Copies of each stream.
    pub(super) replicas: usize,
    /// Empty for SQLite.
    databases: BTreeMap<ServiceName, Secret>,
    broker: Option<Broker>,
}

impl Site {
    pub(super) async fn open(data: &DataDir) -> anyhow::Result<Self> {
        // What nats-server and SQLite write here must stay usable by whoever runs `up`.
        let is_owner = |folder: std::fs::Metadata| folder.uid() == nix::unistd::Uid::effective().as_raw();
        let folder = data.root().display();
        ensure!(
            data.is_cluster() || data.root().metadata().map_or(true, is_owner),
            "run this as the user who owns {folder}"
        );
        if data.is_cluster() || data.require_running().is_ok() {
            return Self::live(data);
        }
        let secrets = Secrets::load(data)?;
        let lock = data.lock().await?;
        let databases = up::stores::prepare(data, &secrets.keyring).await?;
        let broker = Broker::start(data, &secrets, lock).await?;
        let bus = broker.address.clone();
        Ok(Self { data: data.clone(), secrets, bus, replicas: 1, databases, broker: Some(broker) })
    }

    /// For a cluster, or while `up` has its nats-server running.
    pub(crate) fn live(data: &DataDir) -> anyhow::Result<Self> {
        let (data, secrets) = (data.clone(), Secrets::load(data)?);
        let (bus, replicas, databases) = if data.is_cluster() {
            let plan = Plan::load(&data)?;
            let url = |&service| Some((service, plan.database_url(service, &secrets.keyring, data.root())?));
            (plan.bus(data.root()), plan.nodes.len(), ServiceName::ALL.iter().filter_map(url).collect())
        } else {
            let mut databases = BTreeMap::new();
            for &service in ServiceName::ALL {
                databases.extend(Credentials::load(&data.credentials(service))?.database_url.map(|url| (service, url)));
            }
            (Credentials::load(&data.credentials(ServiceName::Session))?.bus.address, 1, databases)
        };
        Ok(Self { data, secrets, bus, replicas, databases, broker: None })
    }

    pub(super) async fn close(self) {
        if let Some(broker) = self.broker {
            broker.stop().await;
        }
    }

    pub(crate) async fn streams(&self) -> anyhow::Result<Streams> {
        // A cluster that has just started has no leader yet.
        let connect = async || {
            let streams = Streams::connect(&self.bus, &self.secrets.keyring)
                .await
                .map_err(|error| Problem::unavailable(error.to_string()))?;
            streams.require_leader().await.map(|()| streams)
        };
        Ok(bus::retry(ELECTION_TIME, connect).await?)
    }

    pub(crate) async fn store(&self, service: ServiceName) -> anyhow::Result<Database> {
        let database = match self.databases.get(&service) {
            Some(url) => Database::postgres(url.expose()).await,
            None => Database::sqlite(&self.data.store(service)).await,
        };
        database.with_context(|| format!("cannot open the store of {service}"))
    }

    /// Those that their services have made, each with its format.
    pub(crate) async fn stores(&self) -> anyhow::Result<Vec<(ServiceName, Database, usize)>> {
        let mut stores = Vec::new();
        for &service in ServiceName::ALL.iter().filter(|&&service| !serve::migrations(service).is_empty()) {
            if self.databases.contains_key(&service) || self.data.store(service).exists() {
                let database = self.store(service).await?;
                let format = database.format().await.with_context(|| format!("cannot read the store of {service}"))?;
                stores.extend((format > 0).then_some((service, database, format)));
            }
        }
        Ok(stores)
    }
}
