//! The system calls that a confined process is refused, or has to wait for.

use std::collections::BTreeMap;

use landlock::ABI;
use libc::{c_int, c_long};
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

/// A call is refused if all of these hold: an argument's position, a comparison and a value.
type Refusal = (c_long, Vec<(u8, SeccompCmpOp, c_int)>);

// These have one number on every architecture, and `libc` does not name them on all.
pub(super) const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;

/// Requests that change a file even through a descriptor that is only open for reading.
const ATTRIBUTE_IOCTLS: [c_int; 8] = [
    0x4008_6602,                   // FS_IOC_SETFLAGS
    0x401c_5820,                   // FS_IOC_FSSETXATTR
    0x4008_7602,                   // FS_IOC_SETVERSION
    0x4008_6604,                   // EXT4_IOC_SETVERSION
    0x4080_6685,                   // FS_IOC_ENABLE_VERITY
    0x800c_6613_u32.cast_signed(), // FS_IOC_SET_ENCRYPTION_POLICY
    0x4008_941a,                   // BTRFS_IOC_SUBVOL_SETFLAGS
    0x4004_7211,                   // FAT_IOCTL_SET_ATTRIBUTES
];

/// One filter for each error, chosen so that programs fall back to something that is allowed.
pub(super) fn filters(abi: ABI, network: bool) -> Result<Vec<BpfProgram>, BackendError> {
    let mut denied = sockets(network);
    denied.extend(other_processes(abi));
    denied.extend(file_changes(abi));
    // Once the supervisor is gone, a listener of the command's own could wave its calls through.
    let listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    denied.push((libc::SYS_seccomp, vec![(1, MaskedEq(listener), listener as c_int)]));
    // io_uring opens sockets and files without system calls. The rest only widen the kernel's front.
    let mut missing = always([libc::SYS_io_uring_setup, libc::SYS_bpf, libc::SYS_userfaultfd]);
    missing.extend(always([libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key]));
    // A watch shows the names in any folder, whatever Landlock says.
    missing.extend(always([libc::SYS_fanotify_mark]));
    if !network {
        // The supervisor cannot check these watches on every system. Development servers cannot
        // do without them, and they need the network too.
        missing.extend(always([libc::SYS_inotify_add_watch]));
    }
    if abi < ABI::V3 {
        // Its flags are behind a pointer, where a filter cannot look for O_TRUNC.
        missing.extend(always([libc::SYS_openat2]));
    }
    // Landlock does not cover extended attributes, which hold access lists.
    let mut unsupported = always([libc::SYS_setxattr, libc::SYS_lsetxattr, libc::SYS_fsetxattr]);
    unsupported.extend(always([libc::SYS_removexattr, libc::SYS_lremovexattr]));
    unsupported.extend(always([libc::SYS_fremovexattr, SETXATTRAT, REMOVEXATTRAT, FILE_SETATTR]));
    unsupported.extend(ATTRIBUTE_IOCTLS.map(|request| (libc::SYS_ioctl, vec![(1, Eq, request)])));
    Ok(vec![
        compile(denied, libc::EACCES)?,
        [refuse_x32(), compile(missing, libc::ENOSYS)?].concat(),
        compile(unsupported, libc::EOPNOTSUPP)?,
    ])
}

/// Leaves `calls` to a listener. A refusal by [`filters`], as of another architecture, comes first.
pub(super) fn suspend(calls: &[c_long]) -> BpfProgram {
    let mut filter = vec![LOAD_NUMBER];
    for call in calls {
        filter.push(step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, *call as u32));
        filter.push(step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_USER_NOTIF));
    }
    filter.push(step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW));
    filter
}

fn sockets(network: bool) -> Vec<Refusal> {
    let mut refusals = vec![(libc::SYS_socketpair, vec![(0, Ne, libc::AF_UNIX)])];
    // One end of a datagram pair can send to any socket's name. A raw pair is a datagram pair.
    for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
        refusals.push((libc::SYS_socketpair, vec![(1, MaskedEq(0xf), kind)]));
    }
    if network {
        // Resolvers ask netlink for this machine's addresses.
        let families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
        refusals.push((libc::SYS_socket, families.map(|family| (0, Ne, family)).into()));
        let other_netlink = vec![(0, Eq, libc::AF_NETLINK), (2, Ne, libc::NETLINK_ROUTE)];
        refusals.push((libc::SYS_socket, other_netlink));
    } else {
        refusals.extend(always([libc::SYS_socket]));
    }
    refusals
}

fn other_processes(abi: ABI) -> Vec<Refusal> {
    let mut refusals = vec![
        // A low limit on another process kills it as surely as a signal.
        (libc::SYS_prlimit64, vec![(0, Ne, 0)]),
        (libc::SYS_ioctl, vec![(1, Eq, libc::TIOCSTI as c_int)]),
    ];
    if abi < ABI::V6 {
        // Landlock cannot hold signals in yet. Keep at least this process, its group, and
        // "every process" out of reach.
        let this = rustix::process::getpid().as_raw_pid();
        let group = rustix::process::getpgrp().as_raw_pid();
        refusals.extend([this, -group, -1].map(|target| (libc::SYS_kill, vec![(0, Eq, target)])));
        let by_id = [
            libc::SYS_tkill,
            libc::SYS_tgkill,
            libc::SYS_rt_sigqueueinfo,
            libc::SYS_rt_tgsigqueueinfo,
            libc::SYS_pidfd_open,
        ];
        refusals.extend(by_id.map(|call| (call, vec![(0, Eq, this)])));
    }
    refusals
}

fn file_changes(abi: ABI) -> Vec<Refusal> {
    // Each with the position of its mode, or of its flags.
    let chmods = [
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_chmod, 1),
        (libc::SYS_fchmod, 1),
        (libc::SYS_fchmodat, 2),
        (FCHMODAT2, 2),
    ];
    let opens = [
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, 1),
        (libc::SYS_openat, 2),
    ];
    let set_user = |at| vec![(at, MaskedEq(libc::S_ISUID.into()), libc::S_ISUID as c_int)];
    let mut refusals: Vec<_> = chmods.map(|(call, at)| (call, set_user(at))).into();
    if abi < ABI::V3 {
        // Landlock does not see truncation yet, so allow it only through opening for writing.
        refusals.extend(always([libc::SYS_truncate]));
        let mask = MaskedEq((libc::O_ACCMODE | libc::O_TRUNC) as u64);
        for mode in [libc::O_RDONLY, libc::O_ACCMODE] {
            refusals.extend(
                opens.map(|(call, at)| (call, vec![(at, mask.clone(), mode | libc::O_TRUNC)])),
            );
        }
    }
    refusals
}

fn always<const N: usize>(calls: [c_long; N]) -> Vec<Refusal> {
    calls.map(|call| (call, Vec::new())).into()
}

fn compile(refusals: Vec<Refusal>, error: c_int) -> Result<BpfProgram, BackendError> {
    let condition = |(position, comparison, value): (u8, SeccompCmpOp, c_int)| {
        let value = value.cast_unsigned().into();
        SeccompCondition::new(position, SeccompCmpArgLen::Dword, comparison, value)
    };
    let mut calls = BTreeMap::<_, Vec<_>>::new();
    for (call, conditions) in refusals {
        let rules = calls.entry(call).or_default();
        if !conditions.is_empty() {
            let conditions = conditions.into_iter().map(condition).collect::<Result<_, _>>()?;
            rules.push(SeccompRule::new(conditions)?);
        }
    }
    let refuse = SeccompAction::Errno(error.cast_unsigned());
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(calls, SeccompAction::Allow, refuse, architecture)?.try_into()
}

/// On x86-64 every call has a second number, with bit 30 set, which the rules would not match.
fn refuse_x32() -> BpfProgram {
    vec![
        LOAD_NUMBER,
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, 1 << 30),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ]
}

const LOAD_NUMBER: sock_filter = step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0);

/// An instruction. A comparison that fails skips the next `jf`.
const fn step(code: u32, jf: u8, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf, k }
}
