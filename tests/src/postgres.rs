//! A real PostgreSQL server in a temporary directory.

use std::{
    ffi::OsStr,
    fs,
    net::{SocketAddr, TcpListener},
    os::unix::fs::{PermissionsExt, chown},
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use nix::{sys::signal::Signal, unistd::Uid};
use schemas::InstanceId;
use tempfile::TempDir;

use crate::{Daemon, Host, Output, eventually, program, run};

const PORT: u16 = 25_432;
const DATABASE: &str = "chancery";
/// Who runs the server when the tests run as root, which PostgreSQL refuses.
pub const NOBODY: u32 = 65_534;

/// It has one database, whose owner may create roles and is no superuser, as on a managed server.
pub struct Postgres {
    pub daemon: Daemon,
    address: SocketAddr,
    password: String,
    home: TempDir,
    _reservation: Option<TcpListener>,
}

impl Postgres {
    /// On loopback, without TLS.
    pub async fn start() -> Self {
        Self::start_from(&tool("initdb")).await
    }

    /// conda-forge's server, whose database has pgvector.
    pub async fn start_with_pgvector() -> Self {
        let postgres = Self::start_from(&crate::programs::install("initdb", "postgresql+pgvector")).await;
        postgres.query("CREATE EXTENSION vector").await;
        postgres
    }

    async fn start_from(initdb: &Path) -> Self {
        let (host, reservation) = Host::reserve();
        let mut postgres = Self::launch(initdb, &host, None).await;
        postgres._reservation = Some(reservation);
        postgres
    }

    /// With a certificate and its key, it takes no connection but over TLS.
    pub async fn start_on(host: &Host, tls: Option<[PathBuf; 2]>) -> Self {
        Self::launch(&tool("initdb"), host, tls).await
    }

    async fn launch(initdb: &Path, host: &Host, tls: Option<[PathBuf; 2]>) -> Self {
        let server = initdb.with_file_name("postgres");
        let home = private_dir();
        let (dir, data) = (home.path(), home.path().join("data"));
        hand_over(dir);
        let mut initdb = unprivileged(initdb, dir);
        initdb.args(["--no-sync", "--username=postgres", "--encoding=UTF8", "--locale=C"]).arg(&data);
        run(&mut initdb.into(), b"").await.ok();

        let mut settings = format!(
            "listen_addresses = '{}'\nport = {PORT}\nunix_socket_directories = '{}'\nshared_buffers = 32MB\n\
             dynamic_shared_memory_type = mmap\nmax_connections = 200\n",
            host.ip,
            dir.display()
        );
        let remote = if tls.is_some() { "hostssl" } else { "host" };
        for (file, name) in tls.iter().flatten().zip(["server.crt", "server.key"]) {
            fs::copy(file, data.join(name)).expect("the certificate and its key exist");
            hand_over(&data.join(name));
            settings.push_str("ssl = on\n");
        }
        // Only this directory's owner can reach the socket.
        let access = format!("local all all trust\n{remote} all all all scram-sha-256\n");
        for (name, text) in [("postgresql.auto.conf", settings), ("pg_hba.conf", access)] {
            fs::write(data.join(name), text).expect("initdb made the file");
        }

        let daemon = Daemon::new("postgres", host.place(unprivileged(&server, dir).arg("-D").arg(data)), dir);
        let (address, password) = (SocketAddr::new(host.ip, PORT), InstanceId::generate().to_string());
        let postgres = Self { daemon, address, password, home, _reservation: None };
        postgres.revive().await;
        let owner = format!("CREATE ROLE owner LOGIN CREATEROLE PASSWORD '{}'", postgres.password);
        postgres.psql("postgres", "postgres", &format!("{owner}; CREATE DATABASE {DATABASE} OWNER owner")).await.ok();
        postgres
    }

    /// Without a login, for a server that [`Self::start_on`] has started or will start.
    pub fn url_on(host: &Host) -> String {
        format!("postgres://{}/{DATABASE}", SocketAddr::new(host.ip, PORT))
    }

    /// With the login of the database's owner.
    pub fn owner_url(&self) -> String {
        format!("postgres://owner:{}@{}/{DATABASE}", self.password, self.address)
    }

    /// Runs a script as the superuser, and returns its rows, a line each.
    pub async fn query(&self, script: &str) -> String {
        self.try_query(script).await.ok().trim().into()
    }

    pub async fn try_query(&self, script: &str) -> Output {
        self.psql("postgres", DATABASE, script).await
    }

    /// Runs a script as the database's owner.
    pub async fn administer(&self, script: &str) {
        self.psql("owner", DATABASE, script).await.ok();
    }

    /// Starts it unless it is running, and returns once it answers.
    pub async fn revive(&self) {
        self.daemon.start();
        let answers = async || {
            assert_eq!(self.daemon.exit(), None, "PostgreSQL ended while starting");
            (self.psql("postgres", "postgres", "SELECT 1").await.code == Some(0)).then_some(())
        };
        eventually("PostgreSQL", answers).await;
    }

    /// Cuts off every connection, as `pg_ctl restart` does.
    pub async fn restart(&self) {
        self.daemon.stop_with(Signal::SIGINT).await;
        self.revive().await;
    }

    /// Over the Unix socket, which needs no network.
    async fn psql(&self, user: &str, database: &str, script: &str) -> Output {
        let mut psql = Command::new(tool("psql"));
        psql.env_clear().args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-U", user, "-d", database]);
        psql.args(["-p", &PORT.to_string(), "-h"]).arg(self.home.path());
        run(&mut psql.into(), script.as_bytes()).await
    }
}

impl Drop for Postgres {
    /// After SIGKILL, its shared memory would outlive it.
    fn drop(&mut self) {
        self.daemon.signal(Signal::SIGCONT);
        self.daemon.process().into_iter().for_each(|server| server.signal(Signal::SIGQUIT));
        self.daemon.reap();
    }
}

/// One of PostgreSQL's programs, all of one version.
pub(crate) fn tool(name: &str) -> PathBuf {
    static INITDB: LazyLock<PathBuf> = LazyLock::new(|| program("initdb", "postgresql"));
    INITDB.with_file_name(name)
}

/// Root is given up by a program, so that a host's prefix still runs with it.
fn unprivileged(tool: &Path, dir: &Path) -> Command {
    let (user, group) = (format!("--reuid={NOBODY}"), format!("--regid={NOBODY}"));
    let words = ["setpriv", &user, &group, "--clear-groups"].map(OsStr::new);
    let mut words = words.into_iter().filter(|_| Uid::effective().is_root()).chain([tool.as_os_str()]);
    let mut command = Command::new(words.next().expect("the tool is a word"));
    command.args(words).current_dir(dir);
    command
}

fn hand_over(path: &Path) {
    if Uid::effective().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).expect("root can give a file away");
    }
}

fn private_dir() -> TempDir {
    let mode = fs::Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix("chancery-postgres-").permissions(mode).tempdir().expect("a temporary directory")
}
