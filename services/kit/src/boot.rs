//! The life of a service's process: connect, start, say so, and drain on SIGTERM.

use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context as _;
use bus::{Bus, ConnectError};
use futures::StreamExt;
use schemas::{InstanceId, ServiceName, Timestamp, service::Instance, subject};
use tokio::signal::unix::{SignalKind, signal};

use crate::{config::Config, credentials::Credentials, sql::Database, telemetry::Export};

/// How often a supervised service writes a byte to its standard output. The first one means that it is ready.
pub const HEARTBEAT: Duration = Duration::from_millis(250);
/// How long work in hand may take after SIGTERM. What is left resumes on another replica or at the next start.
pub const DRAIN_TIME: Duration = Duration::from_secs(8);
/// What the last spans still have after a drain that took all its time. `up` waits a second longer than the drain.
const FLUSH_TIME: Duration = Duration::from_millis(500);
const CONNECT_PATIENCE: Duration = Duration::from_secs(60);

pub struct Options {
    pub config: Config,
    pub credentials: Credentials,
    pub data_dir: PathBuf,
    pub instance: InstanceId,
    /// Started by `chancery up`, which reads the heartbeat.
    pub supervised: bool,
    /// Touched every second while the service is ready and has the bus.
    pub health_file: Option<PathBuf>,
}

/// Where a service keeps its rows on SQLite.
pub fn store_file(data_dir: &Path, service: ServiceName) -> PathBuf {
    data_dir.join("stores").join(format!("{service}.sqlite"))
}

/// Boxed, so that a service is compiled in its own crate, and not in that of the binary which awaits it.
pub type Starting = futures::future::BoxFuture<'static, anyhow::Result<()>>;

/// What a service starts from.
#[derive(Clone)]
pub struct Service {
    pub bus: Bus,
    pub config: Arc<Config>,
    pub credentials: Arc<Credentials>,
    data_dir: Arc<Path>,
    supervised: bool,
}

impl Service {
    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    /// Whether this service may have replicas on other hosts. Under `chancery up` it has none.
    pub fn is_clustered(&self) -> bool {
        !self.supervised && self.credentials.database_url.is_some()
    }

    /// Opens this service's own store and brings it up to date. Append to `migrations`; never edit or reorder them.
    pub async fn database(&self, migrations: &[&'static str]) -> anyhow::Result<Database> {
        let name = self.bus.service();
        let database = match &self.credentials.database_url {
            Some(url) => Database::postgres(url.expose()).await,
            None => Database::sqlite(&store_file(&self.data_dir, name)).await,
        };
        let database = database.with_context(|| format!("cannot open the store of {name}"))?;
        database.migrate(migrations).await.with_context(|| format!("cannot migrate the store of {name}"))?;
        crate::metrics::watch_store(&database);
        Ok(database)
    }
}

/// Runs one service until SIGTERM or SIGINT. `start` returns as soon as the service can take requests.
pub async fn run(options: Options, start: impl AsyncFnOnce(Service) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let name = options.credentials.bus.service;
    crate::logging::speak_as(name);
    let export = Export::start(&options.config.telemetry, name, &options.instance);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut told_to_stop = std::pin::pin!(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    });
    let bus = tokio::select! {
        started = launch(options, start) => started?,
        () = &mut told_to_stop => return Ok(()),
    };
    told_to_stop.await;
    let told_at = tokio::time::Instant::now();
    if tokio::time::timeout(DRAIN_TIME, bus.drain()).await.is_err() {
        tracing::warn!("stopping with work in hand; it will be taken up again");
    }
    if let Some(export) = export {
        export.finish((DRAIN_TIME + FLUSH_TIME).saturating_sub(told_at.elapsed())).await;
    }
    Ok(())
}

async fn launch(options: Options, start: impl AsyncFnOnce(Service) -> anyhow::Result<()>) -> anyhow::Result<Bus> {
    crate::fail_point::enable(options.credentials.bus.service);
    let bus = connect(&options).await?;
    let service = Service {
        bus: bus.clone(),
        config: Arc::new(options.config),
        credentials: Arc::new(options.credentials),
        data_dir: options.data_dir.into(),
        supervised: options.supervised,
    };
    start(service).await?;
    crate::metrics::answer_scrapes(&bus).await?;
    answer_roll_calls(&bus).await?;
    bus.flush().await;
    if options.supervised {
        tokio::spawn(beat());
    }
    if let Some(file) = options.health_file {
        std::fs::write(&file, ".").with_context(|| format!("cannot write {}", file.display()))?;
        tokio::spawn(show_health(file, bus.clone()));
    }
    tracing::debug!("ready");
    Ok(bus)
}

async fn connect(options: &Options) -> Result<Bus, ConnectError> {
    let began = tokio::time::Instant::now();
    loop {
        match Bus::connect(options.credentials.bus.clone(), options.instance.clone()).await {
            Err(error @ ConnectError::Unreachable { .. }) if began.elapsed() < CONNECT_PATIENCE => {
                tracing::debug!(%error, "waiting for the bus");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            done => return done,
        }
    }
}

async fn answer_roll_calls(bus: &Bus) -> anyhow::Result<()> {
    let me = Instance {
        service: bus.service().to_string(),
        instance: bus.instance().clone(),
        host: crate::roll::host(),
        pid: std::process::id(),
        version: env!("CARGO_PKG_VERSION").into(),
        started_at: Timestamp::now(),
    };
    let mut calls = bus.listen::<()>(subject::ROLL_CALL.into()).await?;
    let bus = bus.clone();
    tokio::spawn(async move {
        while calls.next().await.is_some() && !bus.stopping().is_cancelled() {
            bus.announce(subject::PRESENT, &me).await;
        }
    });
    Ok(())
}

async fn show_health(file: PathBuf, bus: Bus) {
    while !bus.stopping().is_cancelled() {
        if bus.is_connected()
            && let Err(error) = std::fs::write(&file, ".")
        {
            tracing::warn!(%error, file = %file.display(), "cannot touch the health file");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Runs on the service's own runtime, so that a stuck runtime falls silent too.
async fn beat() {
    let mut stdout = std::io::stdout();
    while stdout.write_all(b".").and_then(|()| stdout.flush()).is_ok() {
        tokio::time::sleep(HEARTBEAT).await;
    }
    // No one reads the pipe, so the supervisor has died, and its children end with it.
    std::process::exit(1);
}
