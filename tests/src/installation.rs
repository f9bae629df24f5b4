//! A real `chancery up` in a temporary directory.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::Mutex,
};

use nix::sys::signal::Signal;
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::{Account, Model, Postgres, Process, binary, eventually, nats_server, until, within};

/// All that the product inherits. A provider's key in the developer's shell must not reach a test.
const INHERITED: &[&str] = &["PATH", "HOME", "XDG_CACHE_HOME", "CHANCERY_LOG", "RUST_BACKTRACE", "LLVM_PROFILE_FILE"];
const LOG_LINES_SHOWN: usize = 100;

/// `endpoint.json`.
#[derive(Debug, Clone, Deserialize)]
pub struct Endpoint {
    pub http: String,
    pub token: String,
    pub nats: NatsEndpoint,
}

#[derive(Debug, Clone, Deserialize)]
pub struct NatsEndpoint {
    pub url: String,
    pub user: String,
    pub password: String,
    pub ca_file: Option<PathBuf>,
}

/// Dropping it ends its processes and, if the test is failing, prints its log.
pub struct Installation {
    pub model: Model,
    owner: Account,
    pub(crate) database: Option<Postgres>,
    env: BTreeMap<String, String>,
    no_config: bool,
    /// Who runs its commands, if not the user of the tests.
    user: Option<u32>,
    up: Option<Child>,
    /// Remembered, because the children of a killed `up` can no longer be found through it.
    started: Mutex<Vec<Process>>,
    home: TempDir,
}

/// Its requests are its owner's.
impl std::ops::Deref for Installation {
    type Target = Account;

    fn deref(&self) -> &Account {
        &self.owner
    }
}

impl Installation {
    pub(crate) fn new(model: Model, no_config: bool) -> Self {
        let installation = Self {
            model,
            owner: Account::unattached(),
            database: None,
            env: BTreeMap::new(),
            no_config,
            user: None,
            up: None,
            started: Mutex::default(),
            home: TempDir::with_prefix("chancery-test-").expect("a temporary directory"),
        };
        fs::create_dir(installation.fail_points()).expect("the home is writable");
        if !no_config {
            fs::create_dir(installation.root()).expect("the home is writable");
        }
        installation
    }

    /// Holds everything else, and is where commands run. It is outside the root.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn data(&self) -> PathBuf {
        self.home().join("data")
    }

    /// The folder that tools work in.
    pub fn root(&self) -> PathBuf {
        if self.no_config { self.data().join("files") } else { self.home().join("work") }
    }

    pub fn config_file(&self) -> PathBuf {
        self.home().join("chancery.toml")
    }

    pub fn log_file(&self) -> PathBuf {
        self.home().join("log")
    }

    /// What `up` and its children have printed, over every start.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_file()).unwrap_or_default()).into_owned()
    }

    /// The text of a file in the root.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root().join(path)).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
    }

    /// Turns to a gateway that no `up` of this installation started.
    pub(crate) fn attach(&mut self, endpoint: Endpoint) {
        self.set_env("CHANCERY_URL", &endpoint.http);
        self.set_env("CHANCERY_TOKEN", &endpoint.token);
        self.owner.endpoint = Some(endpoint);
    }

    /// Rewrites the configuration for the next start: the defaults and `toml`, as in [`crate::Builder::toml`].
    /// What was added before, rules included, is dropped.
    pub fn configure(&self, toml: &str) {
        let defaults = format!(
            "[models.default]\nprovider = 'openai'\nbase_url = '{{model}}'\nmodel = 'scripted'\ncontext_tokens = 32768\n\
             [tools]\nroots = [{:?}]\n[memory]\nobserve = false",
            self.root()
        );
        let parse = |text: &str| text.replace("{model}", self.model.url()).parse().expect("the test's TOML is valid");
        let mut config = parse(&defaults);
        merge(&mut config, parse(toml));
        if !self.no_config {
            fs::write(self.config_file(), config.to_string()).expect("the home is writable");
        }
    }

    /// Sets a variable for the commands and starts that follow.
    pub fn set_env(&mut self, name: &str, value: &str) {
        self.env.insert(name.into(), value.replace("{model}", self.model.url()));
    }

    /// From here on, `user` owns it and runs its commands. Only root can do this.
    pub fn hand_to(&mut self, user: u32) {
        let mut chown = std::process::Command::new("chown");
        let is_given = chown.args(["-R", &format!("{user}:{user}")]).arg(self.home()).status();
        assert!(is_given.is_ok_and(|status| status.success()), "only root can give an installation away");
        // Where they were built or fetched may be closed to that user.
        let nats = self.home().join("nats-server");
        for (program, copy) in [(&*binary(), &self.home().join("chancery")), (nats_server(), &nats)] {
            let program = program.canonicalize().expect("the program exists");
            fs::hard_link(&program, copy).or_else(|_| fs::copy(&program, copy).map(drop)).expect("room for a copy");
        }
        self.env.insert("CHANCERY_NATS_SERVER".into(), nats.display().to_string());
        self.env.insert("HOME".into(), self.home().display().to_string());
        self.user = Some(user);
    }

    /// `chancery ARGS` for this installation, with a clean environment and no input.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.user.map_or_else(binary, |_| self.home().join("chancery")));
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command.args(args).current_dir(self.home()).stdin(Stdio::null()).kill_on_drop(true).env_clear();
        command.envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.env("XDG_CONFIG_HOME", self.home().join("config")).env("CHANCERY_DATA", self.data());
        command.env("CHANCERY_FAIL_POINTS", self.fail_points()).envs(&self.env);
        command
    }

    /// Runs `chancery up`, and returns once every service answers.
    pub async fn start(&mut self) {
        self.start_with(&[]).await;
    }

    /// The same, with further options.
    pub async fn start_with(&mut self, options: &[&str]) {
        assert!(self.up.is_none(), "the installation is running already");
        let file = self.data().join("endpoint.json");
        // One that a crash left would be read before `up` removes it.
        let _ = fs::remove_file(&file);
        let mut command = self.command(&["up", "--listen", "127.0.0.1:0"]);
        command.args(options);
        if !self.no_config {
            command.arg("--config").arg(self.config_file());
        }
        let log = || fs::File::options().create(true).append(true).open(self.log_file()).expect("a log file");
        let up = self.up.insert(command.stdout(log()).stderr(log()).spawn().expect("chancery starts"));
        let written = eventually("chancery up", async || {
            let exit = up.try_wait().expect("up is our child");
            assert!(exit.is_none(), "chancery up ended while starting: {exit:?}");
            fs::read(&file).ok()
        });
        self.owner.endpoint = Some(serde_json::from_slice(&written.await).expect("endpoint.json follows the contract"));
        self.remember_processes();
    }

    /// Sends SIGTERM, and requires a clean exit.
    pub async fn stop(&mut self) {
        let exit = self.stop_with(Signal::SIGTERM).await;
        assert!(exit.success(), "chancery up did not stop cleanly: {exit}");
    }

    /// Signals `up` alone, and waits for it and for all of its children to end.
    pub async fn stop_with(&mut self, signal: Signal) -> ExitStatus {
        let family = self.remember_processes();
        self.supervisor().signal(signal);
        let exit = within("up to stop", self.up.as_mut().expect("checked above").wait()).await;
        self.up = None;
        until("the children of up to end with it", || !family.iter().any(|process| process.is_alive())).await;
        exit.expect("up is our child")
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.start().await;
    }

    /// The process of `chancery up`.
    pub fn supervisor(&self) -> Process {
        self.running().expect("the installation is not running")
    }

    /// The process that `chancery status` lists as `service`, such as `session` or `nats`. Waits for a live one.
    pub async fn process(&self, service: &str) -> Process {
        let probe = async || {
            let rows: Vec<Value> = serde_json::from_str(&self.cli(&["status", "--json"]).await.stdout).ok()?;
            let listed =
                |process: &Process| rows.iter().any(|row| row["service"] == service && row["pid"] == process.pid);
            self.remember_processes().into_iter().find(listed)
        };
        eventually(&format!("a live {service} process"), probe).await
    }

    /// Returns the process that was signalled.
    pub async fn signal(&self, service: &str, signal: Signal) -> Process {
        let process = self.process(service).await;
        process.signal(signal);
        process
    }

    /// Sends SIGKILL to a service, and returns its replacement.
    pub async fn kill(&self, service: &str) -> Process {
        let killed = self.signal(service, Signal::SIGKILL).await;
        until("the killed process to end", || !killed.is_alive()).await;
        self.process(service).await
    }

    /// The next process to reach [`kit::fail_point::fail_point`] with this name aborts there.
    pub fn arm(&self, fail_point: &str) {
        fs::write(self.fail_points().join(fail_point), "").expect("the home is writable");
    }

    /// Waits until an armed fail point has been reached.
    pub async fn fired(&self, fail_point: &str) {
        until(&format!("the fail point {fail_point}"), || !self.fail_points().join(fail_point).exists()).await;
    }

    pub(crate) fn fail_points(&self) -> PathBuf {
        self.home().join("fail-points")
    }

    fn running(&self) -> Option<Process> {
        Process::find(self.up.as_ref()?.id()?)
    }

    fn remember_processes(&self) -> Vec<Process> {
        let family = self.running().map(Process::family).unwrap_or_default();
        let mut started = self.started.lock().expect("no panic holds this lock");
        started.retain(|process| process.is_alive() && !family.contains(process));
        started.extend(&family);
        family
    }
}

impl Drop for Installation {
    fn drop(&mut self) {
        let remembered = std::mem::take(self.started.get_mut().expect("no panic holds this lock"));
        for process in self.running().into_iter().chain(remembered).filter(|process| process.is_alive()) {
            process.kill_family();
        }
        if std::thread::panicking() {
            crate::failure::show_end("the installation", &self.log(), LOG_LINES_SHOWN);
            crate::failure::repeat_panic();
        }
    }
}

fn merge(base: &mut toml::Table, over: toml::Table) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(toml::Value::Table(base)), toml::Value::Table(over)) => merge(base, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}
