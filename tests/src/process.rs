//! The processes that a test started, as Linux lists them.

use std::fs;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

/// One process. It is told by its start time too, so a reused id is never signalled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    started: u64,
}

impl Process {
    /// `None` once it has ended.
    pub fn find(pid: u32) -> Option<Self> {
        Self::with_parent(pid).map(|(process, _)| process)
    }

    pub fn is_alive(self) -> bool {
        Self::find(self.pid) == Some(self)
    }

    /// Whether SIGSTOP has taken effect.
    pub fn is_paused(self) -> bool {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap_or_default();
        self.is_alive() && status.contains("State:\tT")
    }

    pub fn signal(self, signal: Signal) {
        if self.is_alive() {
            // It may end by itself in between.
            let _ = kill(Pid::from_raw(self.pid.cast_signed()), signal);
        }
    }

    /// This process and all that descend from it, parents first.
    pub fn family(self) -> Vec<Self> {
        let listing = fs::read_dir("/proc").expect("the whole-system tests need Linux").flatten();
        let all: Vec<_> =
            listing.filter_map(|entry| Self::with_parent(entry.file_name().to_str()?.parse().ok()?)).collect();
        let mut family = Vec::from_iter(self.is_alive().then_some(self));
        let mut next = 0;
        while let Some(&Self { pid, .. }) = family.get(next) {
            family.extend(all.iter().filter(|(_, parent)| *parent == pid).map(|(child, _)| *child));
            next += 1;
        }
        family
    }

    pub fn kill_family(self) {
        // Paused first, or a supervisor could start a child that the listing misses.
        self.signal(Signal::SIGSTOP);
        for process in self.family() {
            process.signal(Signal::SIGKILL);
        }
    }

    fn with_parent(pid: u32) -> Option<(Self, u32)> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        // The fields of proc_pid_stat(5) that follow the name, which can hold spaces.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let (state, parent, started) = (*fields.first()?, fields.get(1)?.parse().ok()?, fields.get(19)?.parse().ok()?);
        (state != "Z").then_some((Self { pid, started }, parent))
    }
}
