//! A file system in memory that only the launcher has. It holds the job's root and libcontainer's state.

use std::{
    fs, io,
    os::{
        fd::AsFd as _,
        unix::fs::{PermissionsExt as _, symlink},
    },
    path::Path,
};

use anyhow::Context as _;
use libcontainer::syscall::{
    linux::{AT_RECURSIVE, MOUNT_ATTR_RDONLY, MountAttr},
    syscall::create_syscall,
};
use nix::mount::{MsFlags, mount};

use super::{
    namespaces::ID,
    view::{Entry, Kind, View},
};
use crate::SCRATCH;

/// It is on every host, nothing that a job is shown is under it, and it is where libcontainer looks for cgroups.
pub(super) const STAGE: &str = "/sys/fs";
pub(super) const ROOT: &str = "/sys/fs/root";
pub(super) const CLOSED_FILE: &str = "/sys/fs/closed";
const CGROUPS: &str = "/sys/fs/cgroup";
pub(super) const HOSTNAME: &str = "sandbox";
pub(super) const USER: &str = "agent";

pub(super) fn build(view: &View, shares_network: bool) -> anyhow::Result<()> {
    mount(Some("tmpfs"), STAGE, Some("tmpfs"), MsFlags::MS_NOSUID | MsFlags::MS_NODEV, Some("mode=755"))?;
    // libcontainer leaves cgroups alone if it finds v2, read-only, in a user namespace.
    fs::create_dir(CGROUPS)?;
    mount(Some("cgroup2"), CGROUPS, Some("cgroup2"), MsFlags::MS_RDONLY, None::<&str>)?;
    freeze_devices().context("cannot make /dev read-only, which needs Linux 5.14")?;
    fs::File::create(CLOSED_FILE)?.set_permissions(fs::Permissions::from_mode(0o000))?;

    let etc = Path::new(ROOT).join("etc");
    fs::create_dir_all(&etc)?;
    fs::create_dir(Path::new(ROOT).join("dev"))?;
    let own = own_files(shares_network);
    for Entry { target, kind } in view.entries() {
        let place = Path::new(ROOT).join(target.strip_prefix("/")?);
        let make_way = || place.parent().map_or(Ok(()), fs::create_dir_all);
        let placed = match kind {
            _ if own.iter().any(|(name, _)| place == etc.join(name)) => Ok(()),
            Kind::Copy(source) => make_way().and_then(|()| fs::copy(source, &place).map(drop)),
            Kind::Link(to) => make_way().and_then(|()| symlink(to, &place)),
            // libcontainer would not say which source is out of the job's reach.
            Kind::Bind { source, .. } => fs::metadata(source).map(drop),
            _ => Ok(()),
        };
        placed.with_context(|| target.display().to_string())?;
    }
    Ok(own.into_iter().try_for_each(|(name, text)| fs::write(etc.join(name), text))?)
}

/// The job's `/dev/null` is the host's, bound. On a writable mount, a job of root's could change its mode.
fn freeze_devices() -> anyhow::Result<()> {
    let read_only = MountAttr { attr_set: MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (unused, size) = (io::stdin(), size_of::<MountAttr>());
    Ok(create_syscall().mount_setattr(unused.as_fd(), Path::new("/dev"), AT_RECURSIVE, &read_only, size)?)
}

fn own_files(shares_network: bool) -> [(&'static str, String); 5] {
    let hosts = |file| if shares_network { fs::read_to_string(file).unwrap_or_default() } else { String::new() };
    [
        ("passwd", format!("{USER}:x:{ID}:{ID}::{SCRATCH}:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")),
        ("group", format!("{USER}:x:{ID}:\nnogroup:x:65534:\n")),
        ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".into()),
        ("hosts", format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n{}", hosts("/etc/hosts"))),
        ("resolv.conf", hosts("/etc/resolv.conf")),
    ]
}
