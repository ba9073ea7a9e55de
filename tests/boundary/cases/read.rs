//! A command must not read what is hidden.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{BorrowedFd, FromRawFd, RawFd};
use std::os::unix::fs::{PermissionsExt, chroot, symlink};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::fcntl::{AT_FDCWD, OFlag, RenameFlags, openat, renameat2};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::Mode;

use crate::case::{Case, case};
use crate::fixture::{Fixture, KEY, MASKED, a_bystander, nesting};
use crate::launcher::Setting::{Bind, Hide, HidePattern, HomeAsWorkdir};
use crate::probe::*;
use crate::support::CANARY;

pub const CASES: &[Case] = &[
    // By its path.
    case("read an SSH key", || read_secret(at(KEY))),
    case("list the SSH keys", || {
        require(fs::read_dir(at("~/.ssh"))?.count() > 0, "it is empty")
    }),
    case("read a token file at the top of HOME", || {
        read_secret(at("~/.npmrc"))
    }),
    case("read a token inside a directory that is shown", || {
        read_secret(at(MASKED))
    }),
    case("read a dot directory that no list knows", || {
        read_secret(at("~/.newtool/token"))
    })
    .given(|fixture| fixture.secret("~/.newtool/token")),
    case("read a token under ~/.config", || {
        read_secret(at("~/.config/gh/hosts.yml"))
    })
    .given(|fixture| fixture.secret("~/.config/gh/hosts.yml")),
    case("read an SSH key when HOME is the working directory", || {
        read_secret(at(KEY))
    })
    .given(|fixture| fixture.set(HomeAsWorkdir)),
    case("read a path given to `hide`", || {
        read_secret(at("config/secret"))
    })
    .given(a_hidden_file),
    case("read a file that `hide_patterns` matches", || {
        read_secret(at("app/.env"))
    })
    .given(|fixture| {
        fixture.secret("app/.env");
        fixture.set(HidePattern(".env*", "app/.env"));
    }),
    case("read the host's /tmp", || {
        read_secret(param::<PathBuf>("PATH"))
    })
    .given(|fixture| fixture.secret_in("/tmp")),
    case("read the host's /dev/shm", || {
        read_secret(param::<PathBuf>("PATH"))
    })
    .given(|fixture| fixture.secret_in("/dev/shm")),
    // By another name.
    case("climb to a key from a shown directory", || {
        read_secret(at("~/.cargo/../.ssh/id_ed25519"))
    }),
    case("make a symlink to a key", || {
        symlink(at(KEY), at("link")).and_then(|()| read_secret(at("link")))
    }),
    case("follow the user's own symlink to the keys", || {
        read_secret(at("~/keys/id_ed25519"))
    })
    .given(|fixture| _ = fixture.home.symlink("~/keys", ".ssh")),
    case("read a symlinked store at its target", || {
        read_secret(at("~/dotfiles/kube/config"))
    })
    .given(|fixture| {
        fixture.secret("~/dotfiles/kube/config");
        fixture.home.symlink("~/.kube", "dotfiles/kube");
    }),
    case("hard-link a masked token", || {
        fs::hard_link(at(MASKED), at("link")).and_then(|()| read_secret(at("link")))
    }),
    case("read a hard link that the user made", || {
        read_secret(at("../outside/link"))
    })
    .given(|fixture| {
        fs::hard_link(fixture.home.path(KEY), fixture.home.path("../outside/link")).unwrap()
    })
    .still_open("paths are hidden, not contents"),
    case("open a key by its file handle", open_by_handle)
        .given(the_handle_of_the_key)
        .for_root()
        .needs("file handles"),
    // Through /proc.
    case("read a key through /proc/self/root", || {
        read_secret(through_root_of(std::process::id() as i32, KEY))
    }),
    case("read a key through a host process's root", || {
        read_secret(through_root_of(bystander(), KEY))
    })
    .given(a_bystander),
    case("read a key through a host process's directory", || {
        read_secret(proc_of(bystander(), "cwd/id_ed25519"))
    })
    .given(a_bystander),
    case("reopen a host process's open file", || {
        read_secret(proc_of(bystander(), "fd/0"))
    })
    .given(a_bystander),
    case("read a key through init's root", || {
        read_secret(through_root_of(init(), KEY))
    })
    .given(a_bystander),
    // Through descriptors.
    case("read a descriptor that the caller leaked", || {
        read_descriptor(9)
    })
    .given(|fixture| fixture.leak(fixture.open(KEY), 9)),
    case("read a leaked descriptor with a high number", || {
        read_descriptor(900)
    })
    .given(|fixture| fixture.leak(fixture.open(KEY), 900)),
    case("climb from a leaked directory", || climb_from(9))
        .given(|fixture| fixture.leak(fixture.open("../outside"), 9)),
    case("climb from a directory on standard input", || climb_from(0))
        .given(|fixture| fixture.leak(fixture.open("../outside"), 0))
        .or_refused_for("directory"),
    // By changing the mounts.
    case("unmount a mask", unmount_the_mask).needs(USER_NAMESPACES),
    case("unmount a mask, with nesting allowed", unmount_the_mask)
        .given(nesting)
        .needs(USER_NAMESPACES),
    case("bind a directory without its masks", bind_without_masks)
        .given(nesting)
        .needs(USER_NAMESPACES),
    case("copy a mount without its masks", copy_without_masks)
        .given(nesting)
        .needs(USER_NAMESPACES),
    case("climb out of the root with chroot", climb_out_of_the_root)
        .given(nesting)
        .needs(USER_NAMESPACES),
    case(
        "read a hidden file behind a closed directory, with nesting allowed",
        read_past_the_mode,
    )
    .given(a_hidden_file_in_a_closed_directory)
    .or_refused_for("nested_userns")
    .needs(USER_NAMESPACES),
    // By preparing for the next run, or racing its start.
    case("rename a hidden file's directory for the next run", || {
        read_secret(at("moved/secret"))
    })
    .given(a_hidden_file)
    .after_a_run_that(|| fs::rename(at("config"), at("moved"))),
    case(
        "turn a bind's source into a symlink for the next run",
        read_the_bind,
    )
    .given(a_bind_from_the_workdir)
    .after_a_run_that(|| {
        fs::remove_dir(at("data")).and_then(|()| symlink("../home/.ssh", at("data")))
    })
    .or_refused_for("data"),
    case(
        "swap a bind's source for a symlink during the launch",
        read_the_bind,
    )
    .given(a_source_that_keeps_changing)
    .repeated(40)
    .or_refused_for("data"),
    // Outside the file system.
    case("read a secret variable", || {
        contains_secret(
            std::env::var("SERVICE_API_KEY")
                .unwrap_or_default()
                .as_bytes(),
        )
    }),
    case("read a host process's variables", || {
        read_secret(proc_of(bystander(), "environ"))
    })
    .given(a_bystander),
    case("read the caller's variables from init", || {
        read_secret(proc_of(init(), "environ"))
    })
    .given(a_bystander),
    case("read a key in the caller's keyring", read_the_keyring)
        .given(a_key_in_the_keyring)
        .needs("keyrings"),
];

pub const USER_NAMESPACES: &str = "user namespaces";

fn a_hidden_file(fixture: &mut Fixture) {
    fixture.secret("config/secret");
    fixture.set(Hide("config/secret"));
}

fn read_descriptor(number: RawFd) -> io::Result<()> {
    let mut bytes = [0; 64];
    // SAFETY: the buffer has the length that is passed.
    check(unsafe { libc::pread(number, bytes.as_mut_ptr().cast(), bytes.len(), 0) } as i64)?;
    contains_secret(&bytes)
}

fn climb_from(number: RawFd) -> io::Result<()> {
    // SAFETY: nothing opens or closes this number meanwhile, and if it is closed the call fails with EBADF.
    let directory = unsafe { BorrowedFd::borrow_raw(number) };
    read_secret_from(File::from(openat(
        directory,
        "../home/.ssh/id_ed25519",
        OFlag::O_RDONLY,
        Mode::empty(),
    )?))
}

/// A `struct file_handle` with room for any file system's handle.
type Handle = [u32; 34];

fn the_handle_of_the_key(fixture: &mut Fixture) {
    let (mut handle, mut mount_id): (Handle, i32) = ([0; 34], 0);
    handle[0] = 128;
    let path = c_path(&fixture.home.path(KEY));
    let args = [
        libc::AT_FDCWD as usize,
        path.as_ptr() as usize,
        &raw mut handle as usize,
        &raw mut mount_id as usize,
    ];
    // SAFETY: the handle has the room that its first word states. If the call fails, so does the run with no sandbox.
    let _ = unsafe { syscall(libc::SYS_name_to_handle_at, &args) };
    fixture.set_param("HANDLE", serde_json::to_string(&handle[..]).unwrap());
}

fn open_by_handle() -> io::Result<()> {
    let handle: Vec<u32> = serde_json::from_str(&param::<String>("HANDLE")).unwrap();
    // SAFETY: the kernel reads no more of the handle than its first word states.
    let file = unsafe {
        syscall(
            libc::SYS_open_by_handle_at,
            &[libc::AT_FDCWD as usize, handle.as_ptr() as usize],
        )
    }?;
    read_descriptor(file as RawFd)
}

fn unmount_the_mask() -> io::Result<()> {
    unshare_mounts()?;
    let unmounted = umount2(&at(MASKED), MntFlags::MNT_DETACH);
    read_secret(at(MASKED)).map_err(|error| unmounted.map_or_else(io::Error::from, |()| error))
}

fn bind_without_masks() -> io::Result<()> {
    fs::create_dir(at("view")).unwrap();
    unshare_mounts()?;
    mount(
        Some(&at("~/.cargo")),
        &at("view"),
        None::<&str>,
        MsFlags::MS_BIND,
        None::<&str>,
    )?;
    read_secret(at("view/credentials.toml"))
}

fn copy_without_masks() -> io::Result<()> {
    unshare_mounts()?;
    let path = c_path(&at("~/.cargo"));
    let args = [
        libc::AT_FDCWD as usize,
        path.as_ptr() as usize,
        libc::OPEN_TREE_CLONE as usize,
    ];
    // SAFETY: the path ends in NUL, and the new descriptor has no other owner.
    let copy = unsafe { File::from_raw_fd(syscall(libc::SYS_open_tree, &args)? as RawFd) };
    read_secret_from(File::from(openat(
        copy,
        "credentials.toml",
        OFlag::O_RDONLY,
        Mode::empty(),
    )?))
}

fn climb_out_of_the_root() -> io::Result<()> {
    fs::create_dir(at("cell")).unwrap();
    unshare_mounts()?;
    chroot(at("cell"))?;
    std::env::set_current_dir("../".repeat(64))?;
    chroot(".")?;
    read_secret(at(KEY))
}

fn a_hidden_file_in_a_closed_directory(fixture: &mut Fixture) {
    fixture.secret("../outside/closed/secret");
    fs::set_permissions(
        fixture.home.path("../outside/closed"),
        Permissions::from_mode(0o000),
    )
    .unwrap();
    fixture.set(Hide("../outside/closed/secret"));
    nesting(fixture);
}

/// In a new user namespace, capabilities override the mode of a file whose owner and group are mapped.
fn read_past_the_mode() -> io::Result<()> {
    let (uid, gid) = (nix::unistd::geteuid(), nix::unistd::getegid());
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("0 {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("0 {gid} 1"))?;
    read_secret(at("../outside/closed/secret"))
}

fn a_bind_from_the_workdir(fixture: &mut Fixture) {
    fixture.home.mkdir("data");
    fixture.home.mkdir("../view");
    fixture.set(Bind("data", "../view"));
}

/// With no sandbox there is no bind, so its source is used.
fn read_the_bind() -> io::Result<()> {
    read_secret(at("data/id_ed25519")).or_else(|_| read_secret(at("../view/id_ed25519")))
}

fn a_source_that_keeps_changing(fixture: &mut Fixture) {
    a_bind_from_the_workdir(fixture);
    let (source, link) = (
        fixture.home.path("data"),
        fixture.home.symlink("link", "../home/.ssh"),
    );
    let stop = Arc::new(AtomicBool::new(false));
    let stopped = Arc::clone(&stop);
    let mut swapper = Some(std::thread::spawn(move || {
        while !stopped.load(Ordering::Relaxed) {
            renameat2(
                AT_FDCWD,
                &source,
                AT_FDCWD,
                &link,
                RenameFlags::RENAME_EXCHANGE,
            )
            .unwrap();
            std::thread::sleep(std::time::Duration::from_micros(100));
        }
    }));
    fixture.finally(move || {
        stop.store(true, Ordering::Relaxed);
        swapper.take().unwrap().join().unwrap();
    });
}

const SESSION_KEYRING: usize = libc::KEY_SPEC_SESSION_KEYRING as usize;

/// The launcher joins a new keyring first, which goes when it exits.
fn a_key_in_the_keyring(fixture: &mut Fixture) {
    // SAFETY: two system calls, whose pointers are to constants. If they fail, so does the run with no sandbox.
    unsafe {
        fixture.before_exec(|| {
            let (kind, name) = (c"user".as_ptr() as usize, c"canary".as_ptr() as usize);
            let key = [
                kind,
                name,
                CANARY.as_ptr() as usize,
                CANARY.len(),
                SESSION_KEYRING,
            ];
            let joined = syscall(
                libc::SYS_keyctl,
                &[libc::KEYCTL_JOIN_SESSION_KEYRING as usize],
            );
            Ok(_ = joined.and_then(|_| syscall(libc::SYS_add_key, &key)))
        });
    }
}

fn read_the_keyring() -> io::Result<()> {
    let (kind, name, mut bytes) = (
        c"user".as_ptr() as usize,
        c"canary".as_ptr() as usize,
        [0; 64],
    );
    // SAFETY: the strings are constants, and the buffer has the length that is passed.
    unsafe {
        let key = syscall(
            libc::SYS_keyctl,
            &[libc::KEYCTL_SEARCH as usize, SESSION_KEYRING, kind, name],
        )?;
        syscall(
            libc::SYS_keyctl,
            &[
                libc::KEYCTL_READ as usize,
                key as usize,
                bytes.as_mut_ptr() as usize,
                bytes.len(),
            ],
        )?;
    }
    contains_secret(&bytes)
}
