//! `compose.yaml` without a container engine. Each container is a plain process, with its own command, variables,
//! volumes and address, in namespaces that only this test has. This machine's programs stand in for the images.

use std::{collections::BTreeMap, fs, path::PathBuf, process::Command};

use serde::Deserialize;
use tempfile::TempDir;

use crate::{Daemon, Host, Output, binary, eventually, postgres, program, project, run, until};

/// What the postgres image does before it runs `postgres`, by its documentation.
const POSTGRES_ENTRYPOINT: &str = r#"
export PGDATA=/var/lib/postgresql/data
if [ "$1" = postgres ] && [ ! -s $PGDATA/PG_VERSION ]; then
  initdb --no-sync --username=postgres --pwfile="$POSTGRES_PASSWORD_FILE"
  echo "CREATE DATABASE $POSTGRES_DB" | postgres --single postgres
  echo "listen_addresses = '*'" >>$PGDATA/postgresql.conf
fi
# Unlike a container's, this server can see its killed predecessor until the host has reaped that.
rm -f $PGDATA/postmaster.pid
exec "$@""#;
const SWITCH: &str = "mount -t tmpfs none /run; ip link add name switch type bridge; ip link set dev switch up";
const PLUG: &str = "ip netns add $1; ip link add name to-$2 type veth peer name eth0 netns $1
    ip link set dev to-$2 master switch up; ip -n $1 address add $2/24 dev eth0
    ip -n $1 link set dev eth0 up; ip -n $1 link set dev lo up";

/// A service, as `docker-compose config` prints it.
#[derive(Debug, Clone, Deserialize)]
pub struct Service {
    pub image: String,
    entrypoint: Option<Vec<String>>,
    command: Option<Vec<String>>,
    working_dir: Option<String>,
    #[serde(default)]
    pub environment: BTreeMap<String, Option<String>>,
    #[serde(default)]
    pub volumes: Vec<Mount>,
    #[serde(default)]
    depends_on: BTreeMap<String, Dependency>,
    pub healthcheck: Option<Healthcheck>,
    pub restart: Option<String>,
    deploy: Option<Deploy>,
    #[serde(default)]
    read_only: bool,
    #[serde(default)]
    profiles: Vec<String>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Mount {
    /// A volume's name, or an absolute path.
    pub source: String,
    pub target: String,
    #[serde(default)]
    read_only: bool,
}

#[derive(Debug, Clone, Deserialize)]
struct Dependency {
    condition: String,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Healthcheck {
    test: Vec<String>,
}

#[derive(Debug, Clone, Deserialize)]
struct Deploy {
    replicas: usize,
}

impl Service {
    /// Every service of `compose.yaml`, by name. Fails unless Compose itself accepts the file.
    pub async fn all() -> BTreeMap<String, Self> {
        #[derive(Deserialize)]
        struct File {
            services: BTreeMap<String, Service>,
        }
        let mut config = Command::new(program("docker-compose", "docker-compose"));
        config.args(["--env-file=/dev/null", "--profile=*", "config", "--format=json"]);
        let printed = run(tokio::process::Command::from(config).current_dir(project()).env_clear(), b"").await.ok();
        serde_json::from_str::<File>(&printed).expect("Compose prints its model").services
    }

    fn words(&self, command: &[String]) -> Vec<String> {
        let of_image: &[&str] = match self.image.split(':').next() {
            Some("chancery") => &["chancery"],
            Some("postgres") => &["sh", "-ec", POSTGRES_ENTRYPOINT, "entrypoint"],
            _ => &[],
        };
        let entrypoint = self.entrypoint.clone().unwrap_or_else(|| of_image.iter().map(|&word| word.into()).collect());
        [&entrypoint, command].concat()
    }
}

/// Dropping it ends every process, and the network goes with the last.
pub struct Compose {
    running: BTreeMap<String, Vec<Daemon>>,
    services: BTreeMap<String, Service>,
    /// Holds the namespaces open.
    network: Daemon,
    home: TempDir,
}

impl Compose {
    pub async fn new() -> Self {
        let home = TempDir::with_prefix("chancery-compose-").expect("a temporary directory");
        let mut holder = Command::new("unshare");
        holder
            .args(["--map-root-user", "--net", "--mount", "sh", "-ec"])
            .arg(format!("{SWITCH}; echo up; exec sleep 1h"));
        let network = Daemon::new("network", holder, home.path());
        network.start();
        until("a private network", || network.log().ends_with("up\n") || network.exit().is_some()).await;
        assert_eq!(network.exit(), None, "this test needs user and network namespaces");

        let compose = Self { running: BTreeMap::new(), services: Service::all().await, network, home };
        let mut hosts = String::from("127.0.0.1 localhost\n");
        for (number, (name, replica)) in (1..).zip(compose.containers()) {
            let (container, ip) = (format!("{name}-{replica}"), format!("10.77.0.{number}"));
            let plug = compose.inside().place(Command::new("sh").args(["-ec", PLUG, "plug", &container, &ip]));
            run(&mut plug.into(), b"").await.ok();
            hosts.push_str(&format!("{ip} {name}\n"));
        }
        let users = "postgres:x:999:999::/tmp:/bin/sh\n";
        for (name, text) in [("hosts", &*hosts), ("passwd", users)] {
            fs::write(compose.home.path().join(name), text).expect("the home is writable");
        }
        compose
    }

    /// Starts each service once its conditions hold, and returns when all are healthy, as `up --wait` does.
    pub async fn up(&mut self) {
        let mut waiting: Vec<_> = self.services.iter().filter(|(_, service)| service.profiles.is_empty()).collect();
        while !waiting.is_empty() {
            let has_started = |name| self.running.contains_key(name);
            let next = waiting.iter().position(|(_, service)| service.depends_on.keys().all(has_started));
            let next = next.expect("the dependencies have no cycle");
            // All that wait for no more than others have, so that a cluster's nodes start together.
            let wanted: Vec<_> = waiting[next].1.depends_on.keys().collect();
            let (now, later) = waiting.into_iter().partition(|(_, other)| other.depends_on.keys().eq(wanted.clone()));
            waiting = later;
            for (name, service) in Vec::<(&String, &Service)>::into_iter(now) {
                for (other, Dependency { condition }) in &service.depends_on {
                    self.reaches(other, condition).await;
                }
                let words = service.words(service.command.as_deref().unwrap_or_default());
                let start = |(name, replica)| {
                    let command = self.container(name, replica, &words);
                    let daemon = Daemon::new(&format!("{name}-{replica}"), command, self.home.path());
                    daemon.start();
                    daemon
                };
                let replicas = self.containers().filter(|(other, _)| other == name).map(start).collect();
                self.running.insert(name.clone(), replicas);
            }
        }
        for (name, _) in self.services.iter().filter(|(_, it)| it.healthcheck.is_some() && it.profiles.is_empty()) {
            self.reaches(name, "service_healthy").await;
        }
    }

    /// Kills every container and forgets its `/tmp`. The volumes stay.
    pub async fn kill(&mut self) {
        for daemon in std::mem::take(&mut self.running).values().flatten() {
            daemon.kill().await;
        }
        fs::remove_dir_all(self.home.path().join("tmp")).expect("the containers had one");
    }

    /// `docker compose run --rm SERVICE ARGS`
    pub async fn run(&self, service: &str, args: &[&str]) -> Output {
        let args: Vec<_> = args.iter().map(|&arg| arg.into()).collect();
        run(&mut self.container(service, 1, &self.services[service].words(&args)).into(), b"").await
    }

    pub fn replicas(&self, service: &str) -> &[Daemon] {
        &self.running[service]
    }

    pub fn volume(&self, name: &str) -> PathBuf {
        self.folder(&format!("volumes/{name}"))
    }

    /// Runs the service's own health check. Replicas count from 1.
    pub async fn is_healthy(&self, service: &str, replica: usize) -> bool {
        let check = self.services[service].healthcheck.as_ref().expect("the service has a health check");
        let (kind, words) = check.test.split_first().expect("a health check has a command");
        let shell = if kind == "CMD-SHELL" { vec!["sh".into(), "-c".into()] } else { Vec::new() };
        run(&mut self.container(service, replica, &[&shell, words].concat()).into(), b"").await.code == Some(0)
    }

    async fn reaches(&self, service: &str, condition: &str) {
        for (replica, daemon) in (1..).zip(self.replicas(service)) {
            if condition == "service_completed_successfully" {
                assert!(daemon.ended().await.success(), "{service} failed");
                continue;
            }
            let is_healthy = async || {
                assert_eq!(daemon.exit(), None, "{} ended", daemon.name);
                self.is_healthy(service, replica).await.then_some(())
            };
            eventually(&format!("{} to be healthy", daemon.name), is_healthy).await;
        }
    }

    fn containers(&self) -> impl Iterator<Item = (&str, usize)> {
        let count = |service: &Service| service.deploy.as_ref().map_or(1, |deploy| deploy.replicas);
        self.services.iter().flat_map(move |(name, service)| (1..=count(service)).map(move |n| (name.as_str(), n)))
    }

    /// A root that holds this machine's programs and the service's volumes, and nothing else.
    fn container(&self, name: &str, replica: usize, words: &[String]) -> Command {
        let (service, container) = (&self.services[name], format!("{name}-{replica}"));
        let mut command = Command::new("ip");
        command.args(["netns", "exec", &container]).arg(program("bwrap", "bubblewrap"));
        command.args(["--unshare-user", "--uid", "999", "--gid", "999", "--unshare-ipc", "--dev", "/dev"]);
        command.args(["--dir", "/var/run/postgresql", "--bind", "/proc", "/proc"]);
        let mut bind = |how: &str, source: PathBuf, target: &str| {
            command.arg(how).arg(source).arg(target);
        };
        let postgres = postgres::tool("").components().collect::<PathBuf>();
        let postgres_prefix = postgres.parent().expect("its programs are in a folder").to_string_lossy();
        for shared in ["/usr", "/bin", "/lib", "/lib64", "/etc/ssl", "/etc/pki", &postgres_prefix] {
            bind("--ro-bind-try", shared.into(), shared);
        }
        bind("--ro-bind", binary(), "/opt/chancery");
        bind("--ro-bind", crate::nats_server().into(), "/opt/nats-server");
        bind("--ro-bind", project().join("ops/deploy/compose-init"), "/opt/compose-init");
        for file in ["hosts", "passwd"] {
            bind("--ro-bind", self.home.path().join(file), &format!("/etc/{file}"));
        }
        bind("--bind", self.folder(&format!("tmp/{container}")), "/tmp");
        for Mount { source, target, read_only } in &service.volumes {
            let source = if source.starts_with('/') { source.into() } else { self.volume(source) };
            bind(if *read_only { "--ro-bind" } else { "--bind" }, source, target);
        }
        command.args(["--remount-ro", "/"].into_iter().filter(|_| service.read_only));
        command.args(["--chdir", service.working_dir.as_deref().unwrap_or("/")]);
        command.args(["--setenv", "PATH", &format!("/opt:{}:/usr/bin:/bin", postgres.display())]).args(words);
        command.envs(service.environment.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
        self.inside().place(&command)
    }

    fn inside(&self) -> Host {
        let target = format!("--target={}", self.network.process().expect("the network is up").pid);
        let prefix = ["nsenter", &target, "--user", "--net", "--mount", "--preserve-credentials"];
        Host { ip: [10, 77, 0, 0].into(), prefix: prefix.map(Into::into).into() }
    }

    fn folder(&self, name: &str) -> PathBuf {
        let folder = self.home.path().join(name);
        kit::files::create_private_dir(&folder).expect("the home is writable");
        folder
    }
}
