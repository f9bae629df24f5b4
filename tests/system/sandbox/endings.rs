//! However a command ends, nothing of it is left.

use std::{fs, path::PathBuf};

use chancery_tests::{Process, Signal, eventually, until};

use super::Shell;

/// One child has left the session and lost its parent, and none heeds a polite signal.
const STUBBORN: &str = "trap '' TERM HUP INT; (setsid sleep 600 &); sleep 600 &";

struct Traces {
    processes: Vec<Process>,
    cgroups: Vec<PathBuf>,
}

impl Traces {
    fn of(processes: Vec<Process>, has_cgroup: bool) -> Self {
        assert!(processes.len() >= 5, "the launcher, init, the shell and its two children: {processes:?}");
        let cgroups = if has_cgroup { processes[2].cgroups().to_vec() } else { Vec::new() };
        assert!(cgroups.iter().all(|cgroup| cgroup.exists() && cgroup.to_string_lossy().contains("chancery-job-")));
        Self { processes, cgroups }
    }

    async fn processes_end(&self) {
        until("the command's processes to end", || !self.processes.iter().any(|process| process.is_alive())).await;
    }

    async fn vanish(&self) {
        self.processes_end().await;
        assert!(!self.cgroups.iter().any(|cgroup| cgroup.exists()), "left behind: {:?}", self.cgroups);
    }
}

pub(super) async fn nothing_is_left(shell: &Shell, has_cgroup: bool) {
    let chancery = &shell.chancery;
    let begin = async |rest| {
        let (task, processes) = shell.begin(STUBBORN, rest).await;
        (task, Traces::of(processes, has_cgroup))
    };

    let (task, traces) = begin("until rm go 2> /dev/null; do sleep 0.02; done").await;
    // A mount or a folder that the host cannot see while the command runs cannot be left on it.
    let hosts_mounts = fs::read_to_string("/proc/self/mountinfo").unwrap();
    assert!(!hosts_mounts.contains(chancery.home().to_str().unwrap()) && !hosts_mounts.contains("/sys/fs/root"));
    assert!(!fs::exists("/sys/fs/root").unwrap());
    fs::write(chancery.root().join("go"), "").unwrap();
    chancery.finished(&task).await;
    traces.vanish().await;

    let (task, traces) = begin("wait").await;
    chancery.cancel(&task).await;
    traces.vanish().await;

    let (_, traces) = begin("wait").await;
    traces.processes[0].signal(Signal::SIGTERM);
    traces.vanish().await;

    // A launcher that is killed cannot remove its cgroup, so the next one does.
    let (task, traces) = begin("wait").await;
    traces.processes[0].signal(Signal::SIGKILL);
    traces.processes_end().await;
    assert!(chancery.output(&task).await.contains("may have run in part"));
    shell.run("true").await;
    traces.vanish().await;

    let (_, traces) = begin("wait").await;
    chancery.kill("tools").await;
    traces.vanish().await;
}

pub(super) async fn a_time_out_ends_the_tree(shell: &mut Shell) {
    shell.reconfigure("[sandbox]\nenvironment = 'unbuilt'\n[tools]\ntimeout_seconds = 1").await;
    // Every child inherits the lock, so it is free only once all have ended.
    let started = async || {
        shell.check(&format!("exec 9> lock; flock 9; {STUBBORN} wait"), &["time limit of 1s"]).await;
        fs::File::open(shell.chancery.root().join("lock")).ok()
    };
    eventually("a command that starts within its limit", started).await.try_lock().unwrap();
}
