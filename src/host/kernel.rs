//! The running kernel's version, features, sysctls and `/proc`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{fs, io};

use nix::errno::Errno;
use nix::sys::utsname::uname;

use super::entry::answered;
use super::unknown::Unknown;

pub(crate) const OLDEST_SUPPORTED: (u32, u32) = (5, 14);

/// Empty, and so not supported, until the kernel has told it once.
pub(crate) fn release() -> String {
    static RELEASE: OnceLock<String> = OnceLock::new();
    if RELEASE.get().is_none()
        && let Ok(names) = uname()
    {
        RELEASE.get_or_init(|| names.release().to_string_lossy().into_owned());
    }
    RELEASE.get().cloned().unwrap_or_default()
}

/// None if it is not a name that a hosts file can hold.
pub(crate) fn host_name() -> Option<String> {
    let name = nix::unistd::gethostname().ok()?.into_string().ok()?;
    let is_plain = !name.is_empty()
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    is_plain.then_some(name)
}

pub(crate) fn is_supported(release: &str) -> bool {
    is_at_least(release, OLDEST_SUPPORTED)
}

pub(crate) fn is_at_least(release: &str, version: (u32, u32)) -> bool {
    let mut numbers = release
        .split(|letter: char| !letter.is_ascii_digit())
        .map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) >= version
}

/// The Landlock ABI, or 0 if there is none.
pub(crate) fn landlock_abi() -> Result<u32, Unknown> {
    let abi = match crate::sys::restrict::landlock_abi() {
        Ok(abi) => abi,
        // Not built in, not enabled at boot, or refused by a container's seccomp filter.
        Err(Errno::ENOSYS | Errno::EOPNOTSUPP | Errno::EPERM | Errno::EACCES) => 0,
        Err(cause) => return Err(Unknown::new("ask the kernel for", "Landlock ABI", cause)),
    };
    #[cfg(bellglass_test_hooks)]
    let abi = abi.min(
        std::env::var("BELLGLASS_TEST_LANDLOCK_ABI")
            .ok()
            .and_then(|cap| cap.parse().ok())
            .unwrap_or(abi),
    );
    Ok(abi)
}

pub(crate) fn memory_mb() -> Result<u64, Unknown> {
    nix::sys::sysinfo::sysinfo()
        .map(|machine| machine.ram_total() >> 20)
        .map_err(|cause| Unknown::new("ask the kernel for", "sysinfo", cause))
}

/// Whether `uid` owns the kernel's files in `/proc`, as the machine's root does even under another name in a user
/// namespace. Such a caller needs no capability to write them, and RLIMIT_NPROC does not bind it.
pub(crate) fn is_machine_root(uid: u32) -> Result<bool, Unknown> {
    // Files of an unmapped owner show as the overflow uid, which tells nothing about a caller who is `nobody`.
    const OVERFLOW_UID: u32 = 65534;
    if uid == 0 || uid == OVERFLOW_UID {
        return Ok(uid == 0);
    }
    let proc =
        answered(fs::metadata("/proc")).map_err(|cause| Unknown::new("examine", "/proc", cause))?;
    Ok(proc.is_some_and(|proc| proc.uid() == uid))
}

/// The entries of `/proc` that are about the machine and not about a process, each with whether anyone may read it.
pub(crate) fn machine_wide_proc_entries() -> io::Result<Vec<(OsString, fs::FileType, bool)>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let entry = entry?;
        let (name, kind) = (entry.file_name(), entry.file_type()?);
        // Processes are listed last.
        if name.as_bytes().iter().all(u8::is_ascii_digit) {
            break;
        }
        if !kind.is_symlink() {
            entries.push((name, kind, entry.metadata()?.mode() & libc::S_IROTH != 0));
        }
    }
    Ok(entries)
}

/// The value of a numeric sysctl, such as `user/max_user_namespaces`.
pub(crate) fn sysctl(name: &str) -> io::Result<u64> {
    let text = fs::read_to_string(format!("/proc/sys/{name}"))?;
    text.trim()
        .parse()
        .map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))
}

/// Whether the calling thread runs under a seccomp filter.
pub(crate) fn has_seccomp_filter() -> io::Result<bool> {
    let status = fs::read_to_string("/proc/thread-self/status")?;
    let mut modes = status
        .lines()
        .filter_map(|line| line.strip_prefix("Seccomp:"));
    Ok(modes.any(|mode| mode.trim() != "0"))
}

/// The calling thread's AppArmor or SELinux label.
pub(crate) fn security_label() -> io::Result<String> {
    fs::read_to_string("/proc/thread-self/attr/current")
}

/// The absolute paths to which Unix sockets of the caller's network namespace are bound.
pub(super) fn bound_sockets() -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/thread-self/net/unix")?;
    // No column before the path holds a slash or an `@`, which starts an abstract name.
    let path_in = |row: &[u8]| {
        let start = row
            .iter()
            .position(|byte| matches!(byte, b'/' | b'@' | b'.'))?;
        (row[start] == b'/' && row[..start].ends_with(b" "))
            .then(|| PathBuf::from(OsStr::from_bytes(&row[start..])))
    };
    let mut paths: Vec<_> = table
        .split(|&byte| byte == b'\n')
        .filter_map(path_in)
        .collect();
    paths.sort_unstable();
    paths.dedup();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::{is_at_least, is_supported};

    #[test]
    fn releases_are_compared_by_number() {
        assert!(
            is_supported("5.14.0-70.el9.x86_64") && is_supported("6.1.0") && is_supported("10.0")
        );
        assert!(
            !is_supported("5.4.0-150-generic")
                && !is_supported("4.19.128-microsoft-standard")
                && !is_supported("")
        );
        assert!(is_at_least("6.12+deb13", (6, 6)) && !is_at_least("6.5.13", (6, 6)));
    }
}
