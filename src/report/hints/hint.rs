//! Every hint, with its text.

use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use nix::errno::Errno;

use crate::report::remedies::{Remedy, shell_word};

/// Why a command failed, and what would help.
#[derive(Debug, thiserror::Error)]
pub(super) enum Hint {
    // The command did not start: see `not_started`.
    #[error("cannot enter the directory {dir:?}: {}; name a directory that exists inside", .cause.desc())]
    NoDirectory { dir: PathBuf, cause: Errno },
    #[error("cannot enter the directory {dir:?}: {}; {hidden}", .cause.desc())]
    DirectoryHidden {
        dir: PathBuf,
        cause: Errno,
        hidden: Remedy,
    },
    #[error("{0:?}: command not found")]
    NotFound(OsString),
    #[error(
        "{program:?}: command not found; no shell splits it, so give each word by itself, as in {words:?}, or pass it to `sh -c`"
    )]
    NotSplit {
        program: OsString,
        words: Vec<String>,
    },
    #[error("{program:?}: command not found; {hidden}")]
    ProgramHidden { program: OsString, hidden: Remedy },
    #[error(
        "{program:?}: command not found; {path:?} is there, but its interpreter or loader is not"
    )]
    NoInterpreter { program: OsString, path: PathBuf },
    #[error("cannot execute {program:?}; {hidden}")]
    ProgramDenied { program: OsString, hidden: Remedy },
    #[error("cannot execute {program:?}: {}; {}", .cause.desc(), exec_remedy(*.cause))]
    ExecFailed { program: OsString, cause: Errno },
    #[error("cannot start {program:?}: {}; check the caller's limits (`ulimit -a`)", .cause.desc())]
    ForkFailed { program: OsString, cause: Errno },

    // A limit: see `limits`.
    #[error("the command ran past its timeout of {0:?}; raise `timeout` (--timeout)")]
    Timeout(Duration),
    #[error("a process used up its {seconds} s of CPU time; raise `cpu_seconds` (--cpu-seconds)")]
    CpuLimit { seconds: u64 },
    #[error(
        "the command's processes and temporary files together went over {megabytes} MB; raise `total_memory_mb` (--total-memory-mb)"
    )]
    MemoryLimit { megabytes: u64 },
    #[error(
        "the command reached its limit of {max_procs} processes and threads; raise `max_procs` (--max-procs)"
    )]
    ProcessLimit { max_procs: u64 },
    #[error(
        "the command probably ran out of address space, of which each process has {megabytes} MB; use the preset for builds (--preset build), or raise `memory_mb` (--memory-mb), or set it to 0"
    )]
    AddressSpace { megabytes: u64 },

    // The policy denied something: see `access`.
    #[error("{0}")]
    Path(Remedy),
    #[error("the host's /tmp is closed; use $TMPDIR")]
    HostTmp,
    #[error("{hidden}; {advice}")]
    Credentials {
        hidden: Remedy,
        advice: CredentialAdvice,
    },
    #[error("the sandbox has no network; set `profile` to \"network\" (--profile network)")]
    Offline,
    #[error("the command wants a sandbox of its own; set `nested_userns` (--nested-userns true)")]
    NestedUserns,
    #[error("{name:?} was removed, since it looks like a secret; to pass it, add it to `env_passthrough` (--env-passthrough {})", shell_word(.name))]
    VariableStripped { name: OsString },
    #[error(
        "{0:?} holds files that `protect_git` keeps in place; do this outside, or set `protect_git` to false (--protect-git false)"
    )]
    HeldByGit(PathBuf),
    #[error(
        "process pools need /dev/shm, which is closed without namespaces; use threads, or set `isolation` to \"namespaces\" (--isolation namespaces)"
    )]
    NoSharedMemory,
    #[error(
        "{path:?} belongs to uid {owner}, and root has no privilege inside; run bellglass as that user (sudo -u '#{owner}')"
    )]
    OtherOwner { path: PathBuf, owner: u32 },
    #[error(
        "an ACL names a user or group that does not exist inside; copy without it, as with `cp -a --no-preserve=mode`"
    )]
    UnmappedAcl,
    #[error("only the caller's user exists inside; extract with `tar --no-same-owner`")]
    UnmappedChown,
    #[error(
        "a file in a private cache probably has another owner or group, which does not exist inside; `chown` it to yourself"
    )]
    UnmappedCacheOwner,

    // Bellglass saw it happen: see `outcome`.
    #[error("the network refused {}; add what is needed to `allow_hosts` (--allow-host {})", list_hosts(.0), first_to_allow(.0))]
    HostsDenied(Vec<String>),
    #[error("the network refused {}; a host must be outside `deny_hosts` (--deny-host) and in `allow_hosts` (--allow-host)", list_hosts(.0))]
    HostsDeniedOrUnlisted(Vec<String>),
    #[error("the process that watched the command was killed, and the command with it")]
    ParentKilled,
    #[error("the sandbox was ended because its processes could not be read to hold `total_memory_mb` and `max_procs`: {}; check the caller's limits (`ulimit -a`)", .0.desc())]
    Unwatched(Errno),
}

/// What to do about credentials, which no setting shows.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum CredentialAdvice {
    #[error("no setting shows signing keys; commit with `--no-gpg-sign`, and sign outside")]
    SignOutside,
    #[error("no setting shows SSH keys; do this step outside")]
    SshOutside,
    #[error(
        "no setting shows it; give the tool its token in a variable, with `env_passthrough` (--env-passthrough)"
    )]
    PassToken,
}

fn exec_remedy(cause: Errno) -> &'static str {
    match cause {
        Errno::E2BIG => "pass the data in a file or on standard input",
        Errno::ENOMEM => "raise `memory_mb` (--memory-mb)",
        _ => "check that it is a program with execute permission",
    }
}

fn first_to_allow(hosts: &[String]) -> String {
    let is_address =
        |host: &str| host.parse::<IpAddr>().is_ok() || host.parse::<SocketAddr>().is_ok();
    match hosts {
        // A name that leads to an address that is not public needs both.
        [name, address, ..] if !is_address(name) && is_address(address) => {
            format!("{} --allow-host {}", shell_word(name), shell_word(address))
        }
        _ => shell_word(hosts.first().map_or("", String::as_str)).to_string(),
    }
}

fn list_hosts(hosts: &[String]) -> String {
    const MAX_NAMED: usize = 5;
    let quoted: Vec<_> = hosts
        .iter()
        .take(MAX_NAMED)
        .map(|host| format!("{host:?}"))
        .collect();
    let mut list = quoted.join(", ");
    if hosts.len() > MAX_NAMED {
        list.push_str(" and more");
    }
    list
}
