//! A long-running program that a test starts, faults and starts again, and the host that it runs on.

use std::{
    ffi::OsString,
    fs,
    net::{IpAddr, Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
};

use nix::sys::signal::Signal;

use crate::{Process, eventually, until};

const LOG_LINES_SHOWN: usize = 25;

/// Where a process runs.
#[derive(Debug, Clone)]
pub struct Host {
    /// What the process listens on, and how the others reach it.
    pub ip: IpAddr,
    /// Goes before the command, as `ip netns exec NAME` does. It must replace itself with the command.
    pub prefix: Vec<OsString>,
}

impl Host {
    /// A loopback address that no other test has while the returned socket is open. On it a server can use a fixed
    /// port, which nothing takes while that server is down.
    pub fn reserve() -> (Self, TcpListener) {
        const RESERVATION: u16 = 20_000;
        let mut addresses = (1..=u8::MAX).flat_map(|block| (1..u8::MAX).map(move |n| Ipv4Addr::new(127, 77, block, n)));
        let claim =
            |ip| Some((Self { ip: IpAddr::V4(ip), prefix: Vec::new() }, TcpListener::bind((ip, RESERVATION)).ok()?));
        addresses.find_map(claim).expect("a free loopback address")
    }

    /// The same program, arguments, folder and variables, on this host. Nothing else is inherited.
    pub fn place(&self, command: &Command) -> Command {
        let prefix = self.prefix.iter().map(OsString::as_os_str);
        let mut words = prefix.chain([command.get_program()]).chain(command.get_args());
        let mut placed = Command::new(words.next().expect("a command has a program"));
        placed.args(words).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        placed.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        placed.current_dir(command.get_current_dir().unwrap_or(Path::new("/")));
        placed
    }
}

/// Dropping it ends its processes and, if the test is failing, prints its log.
pub struct Daemon {
    pub name: String,
    log_file: PathBuf,
    state: Mutex<State>,
}

struct State {
    command: Command,
    child: Option<Child>,
}

impl Daemon {
    /// Does not start it. Its log is `NAME.log` in `logs`.
    pub fn new(name: &str, mut command: Command, logs: &Path) -> Self {
        let log_file = logs.join(format!("{name}.log"));
        let log = || fs::File::options().create(true).append(true).open(&log_file).expect("a log file");
        command.stdin(Stdio::null()).stdout(log()).stderr(log());
        Self { name: name.into(), log_file, state: Mutex::new(State { command, child: None }) }
    }

    /// Starts it unless it is running, and does not wait for it to be ready.
    pub fn start(&self) {
        let mut state = self.state();
        if state.child.as_mut().is_none_or(|child| exit_of(child).is_some()) {
            state.child = Some(state.command.spawn().unwrap_or_else(|error| panic!("{}: {error}", self.name)));
        }
    }

    /// `None` unless it is running or paused.
    pub fn process(&self) -> Option<Process> {
        let mut state = self.state();
        let child = state.child.as_mut()?;
        exit_of(child).is_none().then(|| Process::find(child.id()))?
    }

    /// How its latest run ended, if it has.
    pub fn exit(&self) -> Option<ExitStatus> {
        exit_of(self.state().child.as_mut()?)
    }

    pub async fn ended(&self) -> ExitStatus {
        eventually(&format!("{} to end", self.name), async || self.exit()).await
    }

    /// Signals it and all that descend from it, as a fault of its whole host would.
    pub fn signal(&self, signal: Signal) {
        self.family().into_iter().for_each(|process| process.signal(signal));
    }

    /// Sends SIGKILL, and returns once nothing is left of it.
    pub async fn kill(&self) {
        self.signal(Signal::SIGSTOP);
        let family = self.family();
        self.signal(Signal::SIGKILL);
        until(&format!("{} to die", self.name), || !family.iter().any(|process| process.is_alive())).await;
        self.ended().await;
    }

    /// Signals its first process alone, and waits for that to end.
    pub async fn stop_with(&self, signal: Signal) -> ExitStatus {
        self.process().into_iter().for_each(|process| process.signal(signal));
        self.ended().await
    }

    /// What it has printed, over every start.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log_file).unwrap_or_default()).into_owned()
    }

    /// Blocks until it has ended. For a `Drop`.
    pub(crate) fn reap(&self) {
        let _ = self.state().child.as_mut().map(Child::wait);
    }

    fn family(&self) -> Vec<Process> {
        self.process().map(Process::family).unwrap_or_default()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn exit_of(child: &mut Child) -> Option<ExitStatus> {
    child.try_wait().expect("it is our child")
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.process().into_iter().for_each(Process::kill_family);
        self.reap();
        if std::thread::panicking() {
            crate::failure::show_end(&self.name, &self.log(), LOG_LINES_SHOWN);
        }
    }
}
