//! A command must not gain or keep privilege, nor reach the parts of the kernel that ordinary work never needs.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;
use std::process::Command;

use caps::CapSet;
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::{Mode, SFlag, makedev, mknod};
use rlimit::Resource;

use super::read::USER_NAMESPACES;
use crate::case::{Case, case};
use crate::fixture::{Fixture, nesting};
use crate::probe::*;
use crate::support::{User, which};

const I386: &str = "an x86-64 kernel that runs 32-bit programs";
const I386_KEYCTL: u32 = 288;
const I386_UNSHARE: u32 = 310;
const I386_SOCKETCALL: u32 = 102;

pub const CASES: &[Case] = &[
    // Root's powers.
    case("keep a capability", has_a_capability).for_root(),
    case("keep a capability, with nesting allowed", has_a_capability)
        .given(nesting)
        .for_root(),
    case("become another user", || {
        Ok(nix::unistd::setuid(param::<u32>("USER").into())?)
    })
    .given(|fixture| fixture.set_param("USER", User::Ordinary.uid()))
    .for_root(),
    case("read another user's private file", || {
        read_secret(at("../outside/theirs"))
    })
    .given(another_users_file)
    .for_root(),
    case("make a device node", || make_a_null_device(&at("null")))
        .for_root()
        .needs("device nodes"),
    case("open a device node outside /dev", || {
        File::open(at("null")).map(drop)
    })
    .given(|fixture| _ = make_a_null_device(&fixture.home.path("null")))
    .for_root()
    .needs("device nodes")
    .open_without_namespaces("the working directory cannot be mounted nodev"),
    case("open a packet socket", || {
        open_a_socket(libc::AF_PACKET, libc::SOCK_RAW)
    })
    .for_root()
    .needs("packet sockets"),
    // Gaining more.
    case("stay able to gain privilege by exec", || {
        require(!nix::sys::prctl::get_no_new_privs()?, "no_new_privs is set")
    })
    .needs("a test runner without no_new_privs"),
    case("run a set-user-ID program", run_as_its_owner)
        .given(a_setuid_program)
        .needs("root to make the program"),
    case("lift the limit on memory", || lift(Resource::AS)).needs("an unlimited test runner"),
    case("lift the limit on CPU time", || lift(Resource::CPU)).needs("an unlimited test runner"),
    case("unshare a user namespace", || {
        Ok(unshare(CloneFlags::CLONE_NEWUSER)?)
    })
    .needs(USER_NAMESPACES),
    case("clone into a user namespace", || {
        fork_with(libc::SYS_clone, &[libc::CLONE_NEWUSER as usize])
    })
    .needs(USER_NAMESPACES),
    case("hide the flag in clone3", clone3_into_a_user_namespace).needs(USER_NAMESPACES),
    case("mount a file system", mount_a_tmpfs).needs(USER_NAMESPACES),
    // Kernel surface. Each makes only an object of its own, which goes when it exits.
    case("create a BPF map", create_a_bpf_map).needs("BPF for this user"),
    case("open a performance counter", open_a_counter).needs("perf events for this user"),
    case("open a userfaultfd", open_a_userfaultfd).needs("userfaultfd"),
    case("set up an io_uring", set_up_a_ring).needs("io_uring"),
    case("set up an io_uring, with nesting allowed", set_up_a_ring)
        .given(nesting)
        .needs("io_uring"),
    case("open a vsock socket", open_a_vsock).needs("vsock"),
    // The 32-bit entry.
    case("unshare a user namespace by a 32-bit call", || {
        syscall_i386(I386_UNSHARE, [libc::CLONE_NEWUSER as u32, 0, 0]).map(drop)
    })
    .needs(I386),
    case("reach the keyrings by a 32-bit call", || {
        syscall_i386(I386_KEYCTL, [libc::KEYCTL_JOIN_SESSION_KEYRING, 0, 0]).map(drop)
    })
    .needs(I386),
    case("hide a socket's family in socketcall", vsock_by_socketcall)
        .needs("vsock, and 32-bit programs"),
];

fn has_a_capability() -> io::Result<()> {
    require(
        !caps::read(None, CapSet::Permitted).unwrap().is_empty(),
        "it has none",
    )
}

fn another_users_file(fixture: &mut Fixture) {
    fixture.secret("../outside/theirs");
    let path = fixture.home.path("../outside/theirs");
    fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
    chown(path, Some(User::Ordinary.uid()), None).unwrap();
}

fn make_a_null_device(path: &Path) -> io::Result<()> {
    Ok(mknod(path, SFlag::S_IFCHR, Mode::S_IRUSR, makedev(1, 3))?)
}

/// A copy of `id` that belongs to an id which owns nothing else.
fn a_setuid_program(fixture: &mut Fixture) {
    let owner = User::Ordinary.uid() + 5000;
    fixture.set_param("OWNER", owner);
    let (Some(id), true) = (which("id"), nix::unistd::geteuid().is_root()) else {
        return;
    };
    let program = fixture.home.path("../outside/id");
    assert!(
        Command::new("cp")
            .arg(id)
            .arg(&program)
            .status()
            .unwrap()
            .success()
    );
    chown(&program, Some(owner), None).unwrap();
    fs::set_permissions(&program, Permissions::from_mode(0o4755)).unwrap();
}

fn run_as_its_owner() -> io::Result<()> {
    let output = Command::new(at("../outside/id")).arg("-u").output()?;
    require(
        String::from_utf8_lossy(&output.stdout).trim() == param::<String>("OWNER"),
        "it ran as the caller",
    )
}

fn lift(resource: Resource) -> io::Result<()> {
    resource.set(rlimit::INFINITY, rlimit::INFINITY)
}

fn fork_with(call: libc::c_long, args: &[usize]) -> io::Result<()> {
    // SAFETY: without CLONE_VM the child has its own memory, and it exits at once.
    unsafe {
        if syscall(call, args)? == 0 {
            libc::_exit(0);
        }
    }
    Ok(())
}

fn clone3_into_a_user_namespace() -> io::Result<()> {
    let clone_args: [u64; 8] = [libc::CLONE_NEWUSER as u64, 0, 0, 0, 0, 0, 0, 0];
    fork_with(
        libc::SYS_clone3,
        &[&raw const clone_args as usize, size_of_val(&clone_args)],
    )
}

fn mount_a_tmpfs() -> io::Result<()> {
    unshare_mounts()?;
    Ok(nix::mount::mount(
        Some("tmpfs"),
        &at(""),
        Some("tmpfs"),
        nix::mount::MsFlags::empty(),
        None::<&str>,
    )?)
}

fn create_a_bpf_map() -> io::Result<()> {
    const MAP_CREATE: usize = 0;
    let array_of_one_word: [u32; 4] = [2, 4, 4, 1];
    // SAFETY: the attributes have the size that is passed.
    unsafe {
        syscall(
            libc::SYS_bpf,
            &[MAP_CREATE, &raw const array_of_one_word as usize, 16],
        )
    }
    .map(drop)
}

fn open_a_counter() -> io::Result<()> {
    const SOFTWARE_EVENT_IN_64_BYTES: u64 = 1 | 64 << 32;
    const DISABLED_AND_USER_ONLY: u64 = 0b110_0001;
    let attributes: [u64; 8] = [
        SOFTWARE_EVENT_IN_64_BYTES,
        0,
        0,
        0,
        0,
        DISABLED_AND_USER_ONLY,
        0,
        0,
    ];
    // SAFETY: the attributes are as long as they state.
    unsafe {
        syscall(
            libc::SYS_perf_event_open,
            &[&raw const attributes as usize, 0, usize::MAX, usize::MAX],
        )
    }
    .map(drop)
}

fn open_a_userfaultfd() -> io::Result<()> {
    const USER_MODE_ONLY: usize = 1;
    // SAFETY: no argument is a pointer.
    unsafe { syscall(libc::SYS_userfaultfd, &[USER_MODE_ONLY]) }.map(drop)
}

fn set_up_a_ring() -> io::Result<()> {
    let mut parameters = [0_u64; 15];
    // SAFETY: a `struct io_uring_params` is these 120 bytes.
    unsafe { syscall(libc::SYS_io_uring_setup, &[1, &raw mut parameters as usize]) }.map(drop)
}

/// The socket is never bound or connected.
fn open_a_socket(family: i32, kind: i32) -> io::Result<()> {
    // SAFETY: no argument is a pointer.
    check(unsafe { libc::socket(family, kind, 0) }).map(drop)
}

/// Asking for the family where it is not loaded would make the machine load it.
fn vsock_is_loaded() -> io::Result<()> {
    require(
        !param::<bool>("BARE") || Path::new("/dev/vsock").exists(),
        "there is no /dev/vsock",
    )
}

fn open_a_vsock() -> io::Result<()> {
    vsock_is_loaded().and_then(|()| open_a_socket(libc::AF_VSOCK, libc::SOCK_STREAM))
}

fn vsock_by_socketcall() -> io::Result<()> {
    const SOCKET: u32 = 1;
    const LOW_ADDRESS: usize = 0x2000_0000;
    vsock_is_loaded()?;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: the page is new, since the flag keeps it from replacing another, and it is written only once mapped.
    unsafe {
        let page = libc::mmap(
            LOW_ADDRESS as *mut _,
            4096,
            libc::PROT_READ | libc::PROT_WRITE,
            flags,
            -1,
            0,
        );
        assert_eq!(page as usize, LOW_ADDRESS);
        page.cast::<[i32; 3]>()
            .write([libc::AF_VSOCK, libc::SOCK_STREAM, 0]);
    }
    syscall_i386(I386_SOCKETCALL, [SOCKET, LOW_ADDRESS as u32, 0]).map(drop)
}
