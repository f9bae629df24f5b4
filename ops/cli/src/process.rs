//! What the operating system can tell about a process, and do for a child.

use nix::{
    sys::{
        resource::{Resource, getrlimit, setrlimit},
        signal,
    },
    unistd::Pid,
};
use tokio::process::Command;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Condition {
    Gone,
    /// Every thread sleeps until something wakes it.
    Waiting,
    /// A thread is computing, or is waiting for a core or for the disk.
    Busy,
    Stopped,
}

impl Condition {
    /// Without `/proc`, any process that exists is taken to be waiting.
    pub(crate) fn of(pid: u32) -> Self {
        let Ok(threads) = std::fs::read_dir(format!("/proc/{pid}/task")) else {
            return if send(pid, None) { Self::Waiting } else { Self::Gone };
        };
        let stats = threads.flatten().filter_map(|thread| std::fs::read_to_string(thread.path().join("stat")).ok());
        stats.map(|stat| Self::of_thread(&stat)).max().unwrap_or(Self::Gone)
    }

    /// The state follows the command's name, which is in brackets and may itself hold any character.
    fn of_thread(stat: &str) -> Self {
        match stat.rsplit_once(") ").and_then(|(_, fields)| fields.chars().next()) {
            Some('R' | 'D') => Self::Busy,
            Some('T' | 't') => Self::Stopped,
            Some('Z' | 'X') => Self::Gone,
            _ => Self::Waiting,
        }
    }
}

/// Whether the process was there to be signalled.
pub(crate) fn send(pid: u32, signal: Option<signal::Signal>) -> bool {
    pid.try_into().is_ok_and(|pid| signal::kill(Pid::from_raw(pid), signal).is_ok())
}

/// Makes a child end with this process, however that ends, and keeps the terminal's Ctrl-C from reaching it.
///
/// The kernel ties the child to the thread that spawns it, so spawn it from the main thread.
pub(crate) fn tether(command: &mut Command) {
    command.process_group(0).kill_on_drop(true);
    #[cfg(target_os = "linux")]
    {
        let parent = Pid::this();
        let die_with_parent = move || {
            nix::sys::prctl::set_pdeathsig(signal::SIGKILL)?;
            // The parent may have died before the request was made.
            if Pid::parent() == parent { Ok(()) } else { Err(nix::Error::ESRCH.into()) }
        };
        // SAFETY: between fork and exec the closure makes two system calls, and neither allocates nor locks.
        #[expect(unsafe_code)]
        unsafe {
            command.pre_exec(die_with_parent);
        }
    }
}

/// Otherwise `top` would show a child from [`kit::process::this_program`] as `exe`.
pub(crate) fn restore_name() {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_name(c"chancery");
}

/// The usual soft limit of 1,024 files is less than one socket for each running task and its follower.
pub(crate) fn allow_many_sockets() {
    const ENOUGH: u64 = 65_536;
    let raised = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(soft, hard)| setrlimit(Resource::RLIMIT_NOFILE, soft.max(ENOUGH.min(hard)), hard));
    if let Err(error) = raised {
        tracing::warn!(%error, "could not raise the limit on open files");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_a_state() {
        assert_eq!(Condition::of_thread("7 (a) T (b) S 1 7 7"), Condition::Waiting);
        assert_eq!(Condition::of_thread("7 (nats-server) D 1 7 7"), Condition::Busy);
    }
}
