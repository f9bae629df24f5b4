//! The job's cgroup: caps on memory, CPU and processes, and the counters that say which was reached.
//!
//! libcontainer would join all of v1's hierarchies, and could not start without them. This joins three.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Context as _, ensure};
use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions},
};
use kit::config;
use nix::unistd::{AccessFlags, access};

use crate::Stop;

const MOUNT: &str = "/sys/fs/cgroup";
const PREFIX: &str = "chancery-job-";
const CONTROLLERS: [&str; 3] = ["memory", "cpu", "pids"];
const CPU_PERIOD_MICROSECONDS: u64 = 100_000;

pub(super) const REMEDY: &str = "Delegate the memory, cpu and pids controllers. Under systemd, give the service \
    `Delegate=yes` and `DelegateSubgroup=main`. Otherwise make a cgroup that this user owns (on cgroup v1, one in \
    each of those hierarchies), and name it in `sandbox.cgroup`.";

/// Removed when it is dropped.
pub(super) struct Cgroup {
    is_v2: bool,
    /// One on v2, and one for each of [`CONTROLLERS`] on v1.
    nodes: Vec<Node>,
}

/// Held by descriptor, since the launcher goes on to cover the hierarchy up.
struct Node {
    parent: Dir,
    name: PathBuf,
}

impl Cgroup {
    pub(super) fn create(config: &config::Sandbox) -> anyhow::Result<Self> {
        let memberships = fs::read_to_string("/proc/self/cgroup")?;
        let is_v2 = Path::new(MOUNT).join("cgroup.controllers").exists();
        let place = |controller: &str| {
            let own = membership(&memberships, controller).with_context(|| format!("no {controller} cgroup"))?;
            let path = config.cgroup.as_ref().map_or_else(|| own.into(), |named| own.join(named));
            anyhow::Ok(Path::new(MOUNT).join(controller).join(path.strip_prefix("/")?))
        };
        let parents = if is_v2 {
            vec![delegated(&place("")?, config.cgroup.is_none())?]
        } else {
            CONTROLLERS.into_iter().map(place).collect::<anyhow::Result<_>>()?
        };
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?;
        let name = format!("{PREFIX}{}-{}", std::process::id(), now.as_nanos());
        let create = |parent: &PathBuf| {
            Node::create(parent, &name).with_context(|| format!("cannot make a cgroup in {}", parent.display()))
        };
        let cgroup = Self { is_v2, nodes: parents.iter().map(create).collect::<anyhow::Result<_>>()? };
        cgroup.cap(config).context("cannot set a cgroup's limits")?;
        Ok(cgroup)
    }

    fn memory_cpu_pids(&self) -> [&Node; 3] {
        [0, 1, 2].map(|index| &self.nodes[if self.is_v2 { 0 } else { index }])
    }

    fn cap(&self, config: &config::Sandbox) -> io::Result<()> {
        let [memory, cpu, pids] = self.memory_cpu_pids();
        let bytes = u64::from(config.memory_megabytes.get()) << 20;
        let quota = u64::from(config.cpu_percent.get()) * CPU_PERIOD_MICROSECONDS / 100;
        // The files for swap are missing where the kernel does not account for it.
        if self.is_v2 {
            memory.set("memory.max", bytes)?;
            unless(io::ErrorKind::NotFound, memory.set("memory.swap.max", 0))?;
            cpu.set("cpu.max", format!("{quota} {CPU_PERIOD_MICROSECONDS}"))?;
        } else {
            memory.set("memory.limit_in_bytes", bytes)?;
            unless(io::ErrorKind::NotFound, memory.set("memory.memsw.limit_in_bytes", bytes))?;
            // Inherited, and where it is set the kernel freezes a job in place of ending it.
            memory.set("memory.oom_control", 0)?;
            // Refused if an enclosing cgroup already allows less.
            unless(io::ErrorKind::InvalidInput, cpu.set("cpu.cfs_quota_us", quota))?;
        }
        pids.set("pids.max", config.processes)
    }

    /// A process with one thread joins by writing `0` to each.
    pub(super) fn doors(&self) -> io::Result<Vec<File>> {
        // Moving one thread spares the kernel a lock on every fork on the host, which takes milliseconds to get.
        let door = if self.is_v2 { "cgroup.procs" } else { "tasks" };
        self.nodes.iter().map(|node| node.open(door)).collect()
    }

    pub(super) fn cap_reached(&self, config: &config::Sandbox) -> Option<Stop> {
        let [memory, _, pids] = self.memory_cpu_pids();
        if memory.has_counted(if self.is_v2 { "memory.events" } else { "memory.oom_control" }, "oom_kill") {
            return Some(Stop::Memory { megabytes: config.memory_megabytes.get() });
        }
        pids.has_counted("pids.events", "max").then_some(Stop::Processes(config.processes.get()))
    }
}

impl Node {
    fn create(parent: &Path, name: &str) -> io::Result<Self> {
        let parent = Dir::open_ambient_dir(parent, ambient_authority())?;
        parent.create_dir(name)?;
        let node = Self { parent, name: name.into() };
        node.sweep_siblings()?;
        Ok(node)
    }

    /// A launcher that is killed takes its job along, but leaves the empty cgroup.
    fn sweep_siblings(&self) -> io::Result<()> {
        for name in self.parent.entries()?.flatten().map(|entry| entry.file_name()) {
            let launcher = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.split_once('-'));
            if launcher.is_some_and(|(pid, _)| !Path::new("/proc").join(pid).exists()) {
                // Another launcher may be sweeping too.
                let _ = self.parent.remove_dir(name);
            }
        }
        Ok(())
    }

    fn open(&self, file: &str) -> io::Result<File> {
        Ok(self.parent.open_with(self.name.join(file), OpenOptions::new().write(true))?.into_std())
    }

    fn set(&self, file: &str, value: impl ToString) -> io::Result<()> {
        io::Write::write_all(&mut self.open(file)?, value.to_string().as_bytes())
    }

    fn has_counted(&self, file: &str, event: &str) -> bool {
        let counters = self.parent.read_to_string(self.name.join(file)).unwrap_or_default();
        counters.lines().filter_map(|line| line.split_once(' ')).any(|(name, count)| name == event && count != "0")
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // If this fails, the next launcher's sweep gets it.
        let _ = self.parent.remove_dir(&self.name);
    }
}

/// This process's cgroup in the hierarchy with `controller`. That of v2 has the empty name.
fn membership<'a>(memberships: &'a str, controller: &str) -> Option<&'a Path> {
    memberships.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        controllers.split(',').any(|name| name == controller).then_some(Path::new(path))
    })
}

/// On v2, a cgroup that holds processes cannot cap its children, so the place for them is usually further up.
fn delegated(start: &Path, may_climb: bool) -> anyhow::Result<PathBuf> {
    let above = start.ancestors().skip(1).take_while(|folder| may_climb && folder.starts_with(MOUNT));
    hand_down_controllers(start).map(|()| start.into()).or_else(|error| {
        let found = above.into_iter().find(|folder| hand_down_controllers(folder).is_ok());
        found.map(Into::into).ok_or_else(|| error.context(format!("{} is not delegated", start.display())))
    })
}

fn hand_down_controllers(folder: &Path) -> anyhow::Result<()> {
    access(&folder.join("cgroup.procs"), AccessFlags::W_OK)?;
    let lists_all = |file| {
        let listed = fs::read_to_string(folder.join(file)).unwrap_or_default();
        CONTROLLERS.iter().all(|wanted| listed.split_whitespace().any(|name| name == *wanted))
    };
    ensure!(lists_all("cgroup.controllers"), "it lacks one of the controllers memory, cpu and pids");
    if !lists_all("cgroup.subtree_control") {
        fs::write(folder.join("cgroup.subtree_control"), "+memory +cpu +pids").context("it holds processes")?;
    }
    Ok(())
}

fn unless(harmless: io::ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == harmless { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_membership_is_found_in_shared_and_unified_hierarchies() {
        let memberships = "5:cpuset:/set\n4:cpu,cpuacct:/a:b\n1:name=systemd:/named\n0::/user.slice\n";
        assert_eq!(membership(memberships, "cpu"), Some(Path::new("/a:b")));
        assert_eq!(membership(memberships, ""), Some(Path::new("/user.slice")));
        assert_eq!(membership(memberships, "pids"), None);
    }
}
