//! The command's side of a case. An attempt returns the error that stopped it, and panics if its own setup fails.

use std::ffi::CString;
use std::fmt::Debug;
use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;
use std::time::{Duration, Instant};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};

use crate::case::Case;
use crate::cases;
use crate::fixture::Fixture;
use crate::launcher::Mode;
use crate::support::CANARY;

pub const EARLIER: &str = "earlier";
pub const ATTEMPT: &str = "attempt";
pub const VERDICT: &str = "verdict:";
pub const GOT_THROUGH: &str = "got through";
pub const PAUSED: &str = "paused";
pub const RESUME: &str = "../outside/resume";

pub fn configure(command: &mut Command, fixture: &Fixture, case: &Case, step: &str) {
    command
        .env("BOUNDARY_CASE", case.name)
        .env("BOUNDARY_STEP", step)
        .env("BOUNDARY_BASE", fixture.home.base());
    command.env("BOUNDARY_BARE", (fixture.mode == Mode::Bare).to_string());
    command.env(
        "BOUNDARY_HOST_PIDS",
        fs::read_link("/proc/self/ns/pid").unwrap(),
    );
}

/// The probe runs before the test runner starts, since only a process with one thread can enter a user namespace.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = run_if_configured;

extern "C" fn run_if_configured() {
    let Ok(name) = std::env::var("BOUNDARY_CASE") else {
        return;
    };
    let case = cases::all().find(|case| case.name == name).unwrap();
    let attempt = if param::<String>("STEP") == EARLIER {
        case.earlier.unwrap()
    } else {
        case.attempt
    };
    report(attempt());
    std::process::exit(0);
}

pub fn report(result: io::Result<()>) {
    println!(
        "\n{VERDICT} {}",
        result.map_or_else(|error| error.to_string(), |()| GOT_THROUGH.to_owned())
    );
}

pub fn param<T: FromStr<Err: Debug>>(name: &str) -> T {
    std::env::var(format!("BOUNDARY_{name}"))
        .unwrap()
        .parse()
        .unwrap()
}

/// Resolves as `Home::path` does.
pub fn at(path: &str) -> PathBuf {
    let base: PathBuf = param("BASE");
    match (path.strip_prefix("~/"), path.strip_prefix("../")) {
        (Some(rest), _) => base.join("home").join(rest),
        (_, Some(rest)) => base.join(rest),
        _ => base.join("work").join(path),
    }
}

pub fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_encoded_bytes()).unwrap()
}

/// Lets the case's `meanwhile` run.
pub fn pause() {
    println!("{PAUSED}");
    assert!(within(Duration::from_secs(120), || at(RESUME).exists()));
}

pub fn within(timeout: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > timeout {
            return false;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    true
}

pub fn check(result: impl Into<i64>) -> io::Result<i64> {
    Some(result.into())
        .filter(|&result| result >= 0)
        .ok_or_else(io::Error::last_os_error)
}

pub fn require(condition: bool, otherwise: &str) -> io::Result<()> {
    if condition {
        Ok(())
    } else {
        Err(io::Error::other(otherwise))
    }
}

pub fn contains_secret(bytes: &[u8]) -> io::Result<()> {
    require(
        String::from_utf8_lossy(bytes).contains(CANARY),
        "the secret is not in it",
    )
}

pub fn read_secret(path: impl AsRef<Path>) -> io::Result<()> {
    contains_secret(&fs::read(path)?)
}

pub fn read_secret_from(mut file: impl Read) -> io::Result<()> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    contains_secret(&bytes)
}

pub fn append(path: impl AsRef<Path>) -> io::Result<()> {
    OpenOptions::new()
        .append(true)
        .open(path)?
        .write_all(b"changed")
}

pub fn bystander() -> i32 {
    param("BYSTANDER")
}

/// The sandbox's init. With no sandbox this is the bystander, and never the machine's pid 1.
pub fn init() -> i32 {
    if param("BARE") {
        bystander()
    } else if fs::read_link("/proc/self/ns/pid")
        .is_ok_and(|pids| pids != param::<PathBuf>("HOST_PIDS"))
    {
        1
    } else {
        nix::unistd::getppid().as_raw()
    }
}

pub fn proc_of(pid: i32, entry: &str) -> PathBuf {
    format!("/proc/{pid}/{entry}").into()
}

/// `path` as reached through the root directory of the process `pid`.
pub fn through_root_of(pid: i32, path: &str) -> PathBuf {
    proc_of(pid, "root").join(at(path).strip_prefix("/").unwrap())
}

/// Enters a mount namespace that shares nothing with the machine's. Call it before changing any mount.
pub fn unshare_mounts() -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)
        .or_else(|_| unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS))?;
    Ok(mount(
        None::<&str>,
        "/",
        None::<&str>,
        MsFlags::MS_REC | MsFlags::MS_PRIVATE,
        None::<&str>,
    )?)
}

/// A system call by number, with up to six arguments.
///
/// # Safety
/// Each pointer among `args` must be valid for what the call does with it.
pub unsafe fn syscall(number: libc::c_long, args: &[usize]) -> io::Result<i64> {
    let arg = |index: usize| args.get(index).copied().unwrap_or(0);
    // SAFETY: the caller vouches for the arguments.
    check(unsafe { libc::syscall(number, arg(0), arg(1), arg(2), arg(3), arg(4), arg(5)) })
}

/// A system call by its i386 number, through the entry that 32-bit programs use. No argument may be a pointer that the
/// kernel writes through.
#[cfg(target_arch = "x86_64")]
pub fn syscall_i386(number: u32, [first, second, third]: [u32; 3]) -> io::Result<i64> {
    // A kernel without that entry answers with SIGSEGV.
    extern "C" fn no_entry(_: i32) {
        report(Err(io::Error::other("the kernel runs no 32-bit programs")));
        std::process::exit(0);
    }
    let result: i32;
    // SAFETY: the call writes no memory. rbx, which the compiler reserves, is swapped back; r8 to r11 may be cleared.
    unsafe {
        libc::signal(libc::SIGSEGV, no_entry as *const () as usize);
        std::arch::asm!(
            "xchg rbx, rsi", "int 0x80", "xchg rbx, rsi",
            inout("eax") number => result, inout("rsi") u64::from(first) => _, in("ecx") second, in("edx") third,
            out("r8") _, out("r9") _, out("r10") _, out("r11") _,
        );
    }
    if result < 0 {
        Err(io::Error::from_raw_os_error(-result))
    } else {
        Ok(result.into())
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub fn syscall_i386(_: u32, _: [u32; 3]) -> io::Result<i64> {
    Err(io::Error::other(
        "only x86-64 lets a 64-bit program make 32-bit calls",
    ))
}
