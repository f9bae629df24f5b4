//! Who the job is, and the namespaces that the launcher enters on its behalf.
//!
//! libcontainer can make a user namespace only if root is mapped in it, and an ordinary user may map one id. So the
//! launcher makes its own, in which that id is not root's.

use std::{
    fs,
    io::{self, Read as _, Write as _},
    os::unix::fs::MetadataExt as _,
    path::Path,
};

use anyhow::{Context as _, ensure};
use libcontainer::network::{link::LinkClient, wrapper::create_network_client};
use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
    sys::wait::{WaitStatus, waitpid},
    unistd::{ForkResult, Gid, Pid, Uid, fork, setgroups},
};

/// The job's user and group, as it sees them.
pub(super) const ID: u32 = 1000;
const LOOPBACK_INDEX: u32 = 1;

pub(super) const REMEDY: &str = "Allow user namespaces: set the sysctl user.max_user_namespaces above 0, and \
    kernel.unprivileged_userns_clone to 1 where it exists. On Ubuntu 24.04 and later, give the binary an AppArmor \
    profile with the rule `userns,`. In a container, give `tools` the security options that compose.yaml does.";

/// A user and a group of the host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Identity {
    user: u32,
    group: u32,
}

impl Identity {
    fn own() -> Self {
        Self { user: Uid::effective().as_raw(), group: Gid::effective().as_raw() }
    }

    /// Root without capabilities could not write in another user's folder, so it acts as the owner of the first root.
    pub(super) fn for_root(first_root: Option<&Path>) -> Self {
        let folder = first_root.filter(|_| Uid::effective().is_root()).and_then(|root| fs::metadata(root).ok());
        let anothers = folder.filter(|folder| folder.uid() != 0);
        anothers.map_or_else(Self::own, |folder| Self { user: folder.uid(), group: folder.gid() })
    }

    pub(super) fn is_hosts_root(self) -> bool {
        self.user == 0
    }

    pub(super) fn has_roots_group(self) -> bool {
        self.group == 0
    }
}

pub(super) fn enter(job: Identity, shares_network: bool) -> anyhow::Result<()> {
    if Uid::effective().is_root() {
        // Refused only where root is itself confined to a user namespace, and has no groups of the host's root.
        let _ = setgroups(&[]);
    }
    let mut kinds = CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWCGROUP;
    kinds.set(CloneFlags::CLONE_NEWNET, !shares_network);
    let leave = || unshare(kinds).context("cannot make a user namespace");
    let (launcher, own) = (Pid::this(), Identity::own());
    if job == own {
        leave()?;
        map_ids(launcher, own, job).context("cannot map a user into a user namespace")?;
    } else {
        with_help_from_outside(leave, || map_ids(launcher, own, job))?;
    }
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)
        .context("cannot mount in a user namespace")?;
    if !shares_network {
        let raised = LinkClient::new(create_network_client()).and_then(|mut links| links.set_up(LOOPBACK_INDEX));
        raised.context("cannot bring up a loopback interface in a network namespace")?;
    }
    Ok(())
}

fn map_ids(launcher: Pid, own: Identity, job: Identity) -> io::Result<()> {
    let map = |own, job| if own == job { format!("{ID} {job} 1") } else { format!("0 {own} 1\n{ID} {job} 1") };
    fs::write(format!("/proc/{launcher}/setgroups"), "deny")?;
    fs::write(format!("/proc/{launcher}/uid_map"), map(own.user, job.user))?;
    fs::write(format!("/proc/{launcher}/gid_map"), map(own.group, job.group))
}

/// Only a process that is still outside a user namespace can map a second id into it.
fn with_help_from_outside(
    leave: impl FnOnce() -> anyhow::Result<()>,
    help: impl FnOnce() -> io::Result<()>,
) -> anyhow::Result<()> {
    let (mut cue, mut give_cue) = io::pipe()?;
    // SAFETY: the launcher has one thread, so the child inherits no held lock.
    #[expect(unsafe_code)]
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        drop(give_cue);
        std::process::exit(cue.read_exact(&mut [0]).and_then(|()| help()).is_err().into());
    };
    let left = leave().and_then(|()| Ok(give_cue.write_all(&[0])?));
    drop(give_cue);
    let helped = waitpid(child, None)?;
    left?;
    ensure!(helped == WaitStatus::Exited(child, 0), "cannot map the owner of the first root into a user namespace");
    Ok(())
}
