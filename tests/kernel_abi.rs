//! Checks the kernel numbers and structs that bellglass spells out itself against `linux-raw-sys`, which is generated
//! from the kernel's headers.
//!
//! That crate compiles only the target's architecture, so the numbers are read from its source files.

#[path = "../init/abi.rs"]
#[expect(
    dead_code,
    reason = "most constants are read as text, for both architectures"
)]
mod abi;
#[path = "../src/landlock_only/ioctls.rs"]
#[expect(dead_code, reason = "the requests are read as text, for their names")]
mod ioctls;
#[path = "../init/syscalls.rs"]
mod syscalls;

use std::collections::HashMap;
use std::fs;
use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use syscalls::Abi;

/// Each ABI, with its directory in `linux-raw-sys` and the name of its audit constant.
const ABIS: [(Abi, &str, &str); 4] = [
    (Abi::X86_64, "x86_64", "AUDIT_ARCH_X86_64"),
    (Abi::I386, "x86", "AUDIT_ARCH_I386"),
    (Abi::Aarch64, "aarch64", "AUDIT_ARCH_AARCH64"),
    (Abi::Arm, "arm", "AUDIT_ARCH_ARM"),
];

/// Calls that `linux-raw-sys` does not know yet, with the number that they have on every ABI.
const NEWER_THAN_THE_CRATE: &[(&str, u32)] = &[];

/// Init's constants that `linux-raw-sys` lacks, with `libc`'s values. They are the same on both architectures.
const ONLY_IN_LIBC: &[(&str, i64)] = &[
    ("SIG_DFL", libc::SIG_DFL as i64),
    ("SFD_CLOEXEC", libc::SFD_CLOEXEC as i64),
    ("SFD_NONBLOCK", libc::SFD_NONBLOCK as i64),
    ("SOCK_CLOEXEC", libc::SOCK_CLOEXEC as i64),
    (
        "SECCOMP_IOCTL_NOTIF_RECV",
        libc::SECCOMP_IOCTL_NOTIF_RECV as u32 as i64,
    ),
    (
        "SECCOMP_IOCTL_NOTIF_ID_VALID",
        libc::SECCOMP_IOCTL_NOTIF_ID_VALID as u32 as i64,
    ),
    (
        "SECCOMP_IOCTL_NOTIF_SEND",
        libc::SECCOMP_IOCTL_NOTIF_SEND as u32 as i64,
    ),
];

/// Init's constants that neither crate has.
const UNCHECKED: &[&str] = &["IOPRIO_WHO_PROCESS", "PID_MAX_LIMIT"];

/// Asked of this workspace, `cargo metadata` would also need packages that the tests' build has not downloaded.
const PROBE_MANIFEST: &str = r#"
package = { name = "probe", edition = "2024" }
lib = { path = "unused.rs" }
dependencies = { linux-raw-sys = "0.12" }
workspace = {}
"#;

static CRATE_SOURCE: LazyLock<PathBuf> = LazyLock::new(|| {
    let probe = tempfile::tempdir().unwrap();
    let manifest = probe.path().join("Cargo.toml");
    fs::write(&manifest, PROBE_MANIFEST).unwrap();
    let output = Command::new(env!("CARGO"))
        .args([
            "metadata",
            "--format-version=1",
            "--offline",
            "--manifest-path",
        ])
        .arg(&manifest)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let package = packages
        .iter()
        .find(|package| package["name"] == "linux-raw-sys")
        .expect("linux-raw-sys is a dev-dependency");
    Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("src")
});

/// The name and the value of a line like `pub const NAME: u32 = 0x10;`.
fn parse_constant(line: &str) -> Option<(&str, i64)> {
    let (name, rest) = line.strip_prefix("pub const ")?.split_once(':')?;
    let literal = rest
        .split_once(" = ")?
        .1
        .strip_suffix(';')?
        .replace('_', "");
    let value = match literal.split_at_checked(2) {
        Some(("0x", digits)) => i64::from_str_radix(digits, 16),
        Some(("0o", digits)) => i64::from_str_radix(digits, 8),
        _ => literal.parse(),
    };
    Some((name, value.ok()?))
}

/// The kernel's integer constants on one architecture.
fn kernel_constants(arch: &str) -> HashMap<String, i64> {
    let mut constants = HashMap::new();
    for module in ["general", "errno", "ioctl", "net", "prctl", "ptrace"] {
        let text = fs::read_to_string(CRATE_SOURCE.join(format!("{arch}/{module}.rs"))).unwrap();
        for (name, value) in text.lines().filter_map(parse_constant) {
            constants.insert(name.to_owned(), value);
        }
    }
    constants
}

/// Init, the deny list, the Landlock-only rules and the supervisor can name a call only through this table.
#[test]
fn every_system_call_has_the_kernels_number_on_all_four_abis() {
    let kernels = ABIS.map(|(abi, arch, _)| (abi, kernel_constants(arch)));
    for &(name, call) in syscalls::ALL {
        let key = format!("__NR_{}", name.to_lowercase());
        let is_known = kernels.iter().any(|(_, kernel)| kernel.contains_key(&key));
        let newer = NEWER_THAN_THE_CRATE
            .iter()
            .find(|(newer, _)| *newer == name);
        assert_eq!(
            is_known,
            newer.is_none(),
            "{name} must be in either linux-raw-sys or NEWER_THAN_THE_CRATE"
        );
        for (abi, kernel) in &kernels {
            let expected = match newer {
                Some(&(_, number)) => Some(i64::from(number)),
                None => kernel.get(&key).copied(),
            };
            assert_eq!(
                call.number(*abi).map(i64::from),
                expected,
                "{name} on {abi:?}"
            );
        }
    }
}

#[test]
fn every_abi_has_the_kernels_audit_arch() {
    for (abi, arch, name) in ABIS {
        assert_eq!(
            i64::from(abi.audit_arch()),
            kernel_constants(arch)[name],
            "{name}"
        );
    }
}

#[test]
fn inits_constants_are_the_kernels_on_both_architectures() {
    for arch in ["x86_64", "aarch64"] {
        let mut kernel = kernel_constants(arch);
        for &(name, value) in ONLY_IN_LIBC {
            kernel.entry(name.to_owned()).or_insert(value);
        }
        let lines: Vec<_> = include_str!("../init/abi.rs").lines().collect();
        let mut checked = 0;
        for (previous, line) in lines.iter().zip(&lines[1..]) {
            let is_constant = line.starts_with("pub const ") && !line.starts_with("pub const fn ");
            let is_for_other_arch = previous.starts_with("#[cfg(") && !previous.contains(arch);
            if !is_constant || is_for_other_arch {
                continue;
            }
            let (name, value) =
                parse_constant(line).unwrap_or_else(|| panic!("not a literal: {line}"));
            if !UNCHECKED.contains(&name) {
                assert_eq!(Some(&value), kernel.get(name), "{name} on {arch}");
                checked += 1;
            }
        }
        assert!(checked > 70, "only {checked} constants were found");
    }
}

#[test]
fn ioctl_requests_are_the_kernels_and_every_file_system_request_has_a_listed_type() {
    const FILE_SYSTEMS: [&str; 6] = [
        "FS_IOC",
        "EXT4_IOC",
        "BTRFS_IOC",
        "F2FS_IOC",
        "XFS_IOC",
        "FAT_IOCTL",
    ];
    /// FS_IOC_GETFSUUID and its kin, which only read.
    const QUERIES: u32 = 0x15;
    for arch in ["x86_64", "aarch64"] {
        let kernel = kernel_constants(arch);
        let lines = include_str!("../src/landlock_only/ioctls.rs").lines();
        let ours: Vec<_> = lines.filter_map(parse_constant).collect();
        assert!(ours.len() > 15, "only {ours:?} were found");
        for (name, value) in ours {
            assert_eq!(Some(&value), kernel.get(name), "{name} on {arch}");
        }
        let text = fs::read_to_string(CRATE_SOURCE.join(format!("{arch}/ioctl.rs"))).unwrap();
        let mut checked = 0;
        for (name, request) in text.lines().filter_map(parse_constant) {
            if FILE_SYSTEMS.iter().any(|start| name.starts_with(start)) {
                let kind = (request as u32 & ioctls::TYPE_MASK) >> 8;
                assert!(
                    kind == QUERIES || ioctls::FILE_SYSTEM_TYPES.contains(&kind),
                    "{name} on {arch}"
                );
                checked += 1;
            }
        }
        assert!(checked > 100, "only {checked} requests were found");
    }
}

/// Compares the size, the alignment and the offsets of the fields named.
macro_rules! assert_same_layout {
    ($($ours:ident = $theirs:ty { $($field:ident: $their_field:ident),* })*) => {$(
        assert_eq!(
            [size_of::<abi::$ours>(), align_of::<abi::$ours>(), $(offset_of!(abi::$ours, $field)),*],
            [size_of::<$theirs>(), align_of::<$theirs>(), $(offset_of!($theirs, $their_field)),*],
            stringify!($ours),
        );
    )*};
}

/// On this machine's architecture. `libc` supplies the structs that `linux_raw_sys::general` lacks.
#[test]
fn inits_structs_have_the_kernels_layout() {
    use linux_raw_sys::general as kernel;
    assert_same_layout! {
        Iovec = kernel::iovec { base: iov_base, len: iov_len }
        Pollfd = kernel::pollfd { fd: fd, events: events, revents: revents }
        Timespec = kernel::timespec { sec: tv_sec, nsec: tv_nsec }
        Timeval = kernel::timeval { sec: tv_sec, usec: tv_usec }
        Rusage = kernel::rusage { utime: ru_utime, stime: ru_stime, maxrss: ru_maxrss }
        Rlimit = kernel::rlimit64 { cur: rlim_cur, max: rlim_max }
        Sigaction = kernel::kernel_sigaction {
            handler: sa_handler_kernel, flags: sa_flags, restorer: sa_restorer, mask: sa_mask
        }
        Dirent64 = kernel::linux_dirent64 { reclen: d_reclen, name: d_name }
        OpenHow = kernel::open_how { flags: flags, mode: mode, resolve: resolve }
        Msghdr = libc::msghdr {
            name: msg_name, namelen: msg_namelen, iov: msg_iov, iovlen: msg_iovlen,
            control: msg_control, controllen: msg_controllen, flags: msg_flags
        }
        Cmsghdr = libc::cmsghdr { len: cmsg_len, level: cmsg_level, kind: cmsg_type }
        Utimbuf = libc::utimbuf { actime: actime, modtime: modtime }
        SchedAttr = libc::sched_attr { policy: sched_policy, nice: sched_nice, period: sched_period }
        CpuSet = libc::cpu_set_t {}
        Siginfo = libc::siginfo_t { signo: si_signo }
        SignalfdSiginfo = libc::signalfd_siginfo { signo: ssi_signo }
        SockFilter = libc::sock_filter { code: code, jt: jt, jf: jf, k: k }
        SockFprog = libc::sock_fprog { len: len, filter: filter }
        SeccompData = libc::seccomp_data { nr: nr, arch: arch, args: args }
        SeccompNotif = libc::seccomp_notif { id: id, pid: pid, data: data }
        SeccompNotifResp = libc::seccomp_notif_resp { id: id, val: val, error: error, flags: flags }
    }
}
