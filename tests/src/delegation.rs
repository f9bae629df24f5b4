//! A cgroup that root hands to an ordinary user, as a service manager would.

use std::{
    fs,
    os::unix::fs::chown,
    path::{Path, PathBuf},
};

use crate::Process;

const MOUNT: &str = "/sys/fs/cgroup";

fn is_v2() -> bool {
    Path::new(MOUNT).join("cgroup.controllers").exists()
}

impl Process {
    /// The folders of its cgroups for memory, CPU and processes, in that order.
    pub fn cgroups(self) -> [PathBuf; 3] {
        let memberships = fs::read_to_string(format!("/proc/{}/cgroup", self.pid)).expect("the process lives");
        ["memory", "cpu", "pids"].map(|controller| {
            let hierarchy = if is_v2() { "" } else { controller };
            let path = memberships.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
                controllers.split(',').any(|name| name == hierarchy).then_some(path)
            });
            Path::new(MOUNT).join(hierarchy).join(path.expect("the host has the controller"))
        })
    }
}

/// Removed when it is dropped, if its processes have ended.
pub struct Delegation(Vec<PathBuf>);

impl Delegation {
    /// Moves `leader` and its descendants into a new cgroup that `user` owns.
    pub fn of(leader: Process, user: u32) -> Self {
        let parents = if is_v2() { vec![MOUNT.into()] } else { leader.cgroups().to_vec() };
        if is_v2() {
            fs::write(Path::new(MOUNT).join("cgroup.subtree_control"), "+memory +cpu +pids").expect("the controllers");
        }
        let delegation = Self(parents.iter().map(|parent| parent.join(format!("test-{}", leader.pid))).collect());
        for top in &delegation.0 {
            let leaf = top.join("main");
            fs::create_dir_all(&leaf).expect("root can make a cgroup");
            let handed = [top, &leaf]
                .into_iter()
                .flat_map(|folder| ["", "cgroup.procs", "cgroup.subtree_control"].map(|name| folder.join(name)));
            for path in handed.filter(|path| path.exists()) {
                chown(path, Some(user), Some(user)).expect("root can give a cgroup away");
            }
            for process in leader.family() {
                fs::write(leaf.join("cgroup.procs"), process.pid.to_string()).expect("root can move a process");
            }
        }
        delegation
    }
}

impl Drop for Delegation {
    fn drop(&mut self) {
        for top in &self.0 {
            let _ = fs::remove_dir(top.join("main")).and_then(|()| fs::remove_dir(top));
        }
    }
}
