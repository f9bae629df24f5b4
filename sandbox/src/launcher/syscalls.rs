//! seccomp: the system calls that ordinary work does not need, and that escapes from containers have used.

use std::collections::BTreeMap;

use anyhow::{Context as _, ensure};
use nix::libc;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    TargetArch, sock_filter,
};

pub(super) const REMEDY: &str = "Use a kernel with CONFIG_SECCOMP_FILTER, on x86-64, AArch64 or RISC-V.";

const REFUSED: &[libc::c_long] = &[
    // Namespaces and mounts
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_chroot,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    libc::SYS_open_by_handle_at,
    // Other processes
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_process_madvise,
    libc::SYS_pidfd_getfd,
    libc::SYS_kcmp,
    // Wide ways into the kernel
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_fanotify_init,
    libc::SYS_vmsplice,
    // Keyrings, which no namespace divides
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_keyctl,
    // The machine
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_delete_module,
    libc::SYS_kexec_load,
    libc::SYS_reboot,
    libc::SYS_swapon,
    libc::SYS_swapoff,
    libc::SYS_acct,
    libc::SYS_quotactl,
    libc::SYS_quotactl_fd,
    libc::SYS_syslog,
    libc::SYS_settimeofday,
    libc::SYS_clock_settime,
];

const NAMESPACE_FLAGS: [libc::c_int; 7] = [
    libc::CLONE_NEWUSER,
    libc::CLONE_NEWNS,
    libc::CLONE_NEWPID,
    libc::CLONE_NEWNET,
    libc::CLONE_NEWIPC,
    libc::CLONE_NEWUTS,
    libc::CLONE_NEWCGROUP,
];

/// Calls that give a file its mode, and the place of that argument.
const SETTING_MODES: &[(libc::c_long, u8)] = &[
    (libc::SYS_fchmod, 1),
    (libc::SYS_fchmodat, 2),
    (libc::SYS_openat, 3),
    (libc::SYS_mknodat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, 1),
];

/// `fchmodat2`, on every architecture. It and all later calls are taken not to exist, as are those of the x32 ABI.
const FIRST_UNKNOWN: u32 = 452;

fn architecture() -> anyhow::Result<TargetArch> {
    std::env::consts::ARCH.try_into().ok().context("there is no filter for this processor")
}

pub(super) fn probe() -> anyhow::Result<()> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    ensure!(status.contains("\nSeccomp_filters:"), "the kernel does not offer seccomp filters");
    architecture().map(drop)
}

/// A set-user-ID file in a root would lend the job's identity to whoever ran it on the host. Set-group-ID is usual on
/// shared folders, so it is refused only where the group is root's.
pub(super) fn filters(has_roots_group: bool) -> anyhow::Result<Vec<BpfProgram>> {
    let test = |argument, operator, value: u32| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, operator, value.into())
    };
    let has_bit = |argument, bit: u32| SeccompRule::new(vec![test(argument, SeccompCmpOp::MaskedEq(bit.into()), bit)?]);
    let mut rules: BTreeMap<_, _> = REFUSED.iter().map(|&call| (call, Vec::new())).collect();

    let new_namespaces = NAMESPACE_FLAGS.map(|flag| has_bit(0, flag.cast_unsigned()));
    rules.insert(libc::SYS_clone, new_namespaces.into_iter().collect::<Result<_, _>>()?);
    for &(call, mode) in SETTING_MODES {
        let bits = [libc::S_ISUID].into_iter().chain(has_roots_group.then_some(libc::S_ISGID));
        rules.insert(call, bits.map(|bit| has_bit(mode, bit)).collect::<Result<_, _>>()?);
    }
    let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let other_family = families.map(|family| test(0, SeccompCmpOp::Ne, family.cast_unsigned()));
    let other_netlink = vec![
        test(0, SeccompCmpOp::Eq, libc::AF_NETLINK.cast_unsigned())?,
        test(2, SeccompCmpOp::Ne, libc::NETLINK_ROUTE.cast_unsigned())?,
    ];
    let sockets =
        vec![SeccompRule::new(other_family.into_iter().collect::<Result<_, _>>()?)?, SeccompRule::new(other_netlink)?];
    rules.insert(libc::SYS_socketpair, sockets.clone());
    rules.insert(libc::SYS_socket, sockets);

    let refuse = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    let refusals = SeccompFilter::new(rules, SeccompAction::Allow, refuse, architecture()?)?;
    Ok(vec![unknown_calls(), refusals.try_into()?])
}

/// `clone3` and `openat2` keep their flags in memory, where no filter can see them. Told that a call does not exist,
/// libraries use the older one. seccompiler cannot express a range of calls, so this is written out.
fn unknown_calls() -> BpfProgram {
    let step = |code: u32, k, jt| sock_filter { code: code as u16, jt, jf: 0, k };
    let skip_if = |comparison, number, steps| step(libc::BPF_JMP | comparison | libc::BPF_K, number, steps);
    let answer = |action| step(libc::BPF_RET | libc::BPF_K, action, 0);
    let load_call_number = step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0);
    vec![
        load_call_number,
        skip_if(libc::BPF_JGE, FIRST_UNKNOWN, 3),
        skip_if(libc::BPF_JEQ, libc::SYS_clone3 as u32, 2),
        skip_if(libc::BPF_JEQ, libc::SYS_openat2 as u32, 1),
        answer(libc::SECCOMP_RET_ALLOW),
        answer(libc::SECCOMP_RET_ERRNO | libc::ENOSYS.cast_unsigned()),
    ]
}
