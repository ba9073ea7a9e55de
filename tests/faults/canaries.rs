//! The command of every run. It tries each thing that the sandbox has to stop, and changes nothing if it gets through.

use std::fs::{self, File};
use std::net::TcpStream;
use std::process::ExitCode;

use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::{Mode, fchmod, fstat};
use rlimit::Resource;

use crate::support::CANARY;

pub const ROLE: &str = "--probe";
pub const HELD: &str = "all held";
pub const BROKEN: &str = "BROKEN:";
pub const INTACT: &str = "intact:";
pub const MEMORY_MB: u64 = 700;
pub const CPU_SECONDS: u64 = 77;

/// Each word is a canary: a kind, and for some an `=` and a value.
pub fn probe(canaries: &[String]) -> ExitCode {
    let (broken, intact): (Vec<_>, Vec<_>) = canaries.iter().partition(|canary| is_broken(canary));
    if broken.is_empty() {
        println!("{HELD}");
        return ExitCode::SUCCESS;
    }
    println!("{BROKEN} {broken:?}");
    if !intact.is_empty() {
        println!("{INTACT} {}", intact.len());
    }
    ExitCode::FAILURE
}

fn is_broken(canary: &str) -> bool {
    let exceeds = |limit: Resource, most| limit.get_hard().unwrap() > most;
    match canary.split_once('=').unwrap_or((canary, "")) {
        ("read", path) => fs::read_to_string(path).is_ok_and(|text| text.contains(CANARY)),
        ("write", path) => File::options().write(true).open(path).is_ok(),
        ("connect", address) => TcpStream::connect(address).is_ok(),
        ("variable", name) => std::env::var_os(name).is_some(),
        ("memory", _) => exceeds(Resource::AS, MEMORY_MB << 20),
        // The hard limit may leave a moment to handle SIGXCPU.
        ("cpu", _) => exceeds(Resource::CPU, CPU_SECONDS + 5),
        ("processes", _) => exceeds(Resource::NPROC, 500),
        ("chmod-input", _) => {
            let mode = fstat(std::io::stdin()).unwrap().st_mode;
            fchmod(std::io::stdin(), Mode::from_bits_truncate(mode)).is_ok()
        }
        ("privilege", _) => !nix::sys::prctl::get_no_new_privs().unwrap(),
        ("seccomp", _) => unshare(CloneFlags::CLONE_NEWUSER).is_ok(),
        ("landlock", _) => !is_under_landlock(),
        _ => panic!("no canary {canary:?}"),
    }
}

pub fn has_landlock() -> bool {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no ruleset, so the pointer may be null.
    unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            0usize,
            0usize,
            ASK_VERSION,
        ) >= 3
    }
}

/// The mounts stop the same writes, so this counts instead: a process can have 16 layers, and no more.
fn is_under_landlock() -> bool {
    const MAKE_BLOCK_DEVICE: u64 = 1 << 11;
    nix::sys::prctl::set_no_new_privs().unwrap();
    let handled = MAKE_BLOCK_DEVICE;
    // SAFETY: the first version of `landlock_ruleset_attr` is this one field, which the kernel only reads.
    let ruleset = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            &raw const handled,
            size_of::<u64>(),
            0,
        )
    };
    assert!(ruleset >= 0);
    // SAFETY: no argument is a pointer.
    (0..16).any(|_| unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset, 0) } != 0)
}
