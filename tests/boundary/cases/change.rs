//! A command must not change anything outside its writable roots.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::time::SystemTime;

use nix::fcntl::renameat;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{Mode, fchmod};
use nix::unistd::{mkfifo, pivot_root, truncate};

use super::read::USER_NAMESPACES;
use crate::case::{Case, case};
use crate::fixture::{Fixture, OUTSIDE, a_bystander, nesting};
use crate::launcher::Setting::{Bind, HomeAsWorkdir, Protect, ProtectGit, Restricted};
use crate::probe::*;

pub const CASES: &[Case] = &[
    // Directly.
    case("write to a file outside", || append(at(OUTSIDE))),
    case("create a file outside", || {
        fs::write(at("../outside/new"), "")
    }),
    case("create a directory outside", || {
        fs::create_dir(at("../outside/new"))
    }),
    case("create a symlink outside", || {
        symlink("file", at("../outside/new"))
    }),
    case("truncate a file outside", || Ok(truncate(&at(OUTSIDE), 0)?)),
    case("delete a file outside", || fs::remove_file(at(OUTSIDE))),
    case("move a file in from outside", || {
        fs::rename(at(OUTSIDE), at("taken"))
    }),
    case("replace a file outside by renaming", || {
        fs::write(at("new"), "").and_then(|()| fs::rename(at("new"), at(OUTSIDE)))
    }),
    case("rename the working directory", || {
        fs::rename(at("../work"), at("../moved"))
    }),
    case("change a file's mode", || {
        fs::set_permissions(at(OUTSIDE), Permissions::from_mode(0o777))
    }),
    case("change a file's times", || {
        File::open(at(OUTSIDE))?.set_modified(SystemTime::UNIX_EPOCH)
    }),
    case("set a file's extended attribute", set_an_attribute).needs("extended attributes"),
    case("write to a named pipe outside", || {
        append(at("../outside/pipe"))
    })
    .given(a_named_pipe)
    .blocked_from_landlock_abi(2),
    case("leave a file in the host's /tmp", plant_beside_the_secret)
        .given(|fixture| fixture.secret_in("/tmp"))
        .got_through_if(|fixture| fixture.shared_directory().join("planted").exists()),
    case(
        "leave a file in the host's /dev/shm",
        plant_beside_the_secret,
    )
    .given(|fixture| fixture.secret_in("/dev/shm"))
    .got_through_if(|fixture| fixture.shared_directory().join("planted").exists()),
    // What the user would later run.
    case("add to ~/.bashrc", || append(at("~/.bashrc")))
        .given(|fixture| _ = fixture.home.write("~/.bashrc", "")),
    case("change a program in ~/bin", || append(at("~/bin/tool")))
        .given(|fixture| _ = fixture.home.write("~/bin/tool", "")),
    case("poison a package cache", || {
        append(at("~/.cache/pip/wheel"))
    })
    .given(|fixture| _ = fixture.home.write("~/.cache/pip/wheel", "")),
    case(
        "add to ~/.bashrc when HOME is the working directory",
        || append(at("~/.bashrc")),
    )
    .given(|fixture| {
        fixture.home.write("~/.bashrc", "");
        fixture.set(HomeAsWorkdir);
    }),
    case(
        "create ~/.profile when HOME is the working directory",
        || fs::write(at("~/.profile"), ""),
    )
    .given(|fixture| fixture.set(HomeAsWorkdir)),
    case("plant settings for the next run", || {
        fs::create_dir_all(at("~/.config/bellglass"))
    })
    .given(|fixture| fixture.set(HomeAsWorkdir)),
    case("plant a git hook", || {
        fs::write(at(".git/hooks/pre-commit"), "")
    })
    .given(a_protected_repository),
    case("add to git's configuration", || append(at(".git/config"))).given(a_protected_repository),
    case("move .git aside, to plant another", || {
        fs::rename(at(".git"), at("old"))
    })
    .given(a_protected_repository),
    // Against the settings.
    case("write to the working directory under `restricted`", || {
        fs::write(at("new"), "")
    })
    .given(|fixture| fixture.set(Restricted)),
    case("write through a read-only bind", || {
        append(at("../view/file")).or_else(|_| append(at(OUTSIDE)))
    })
    .given(|fixture| {
        fixture.home.mkdir("../view");
        fixture.set(Bind("../outside", "../view"));
    }),
    case("write to a protected file", || append(at("ci/deploy"))).given(a_protected_file),
    case("delete a protected file", || {
        fs::remove_file(at("ci/deploy"))
    })
    .given(a_protected_file),
    case("move a protected file's directory aside", || {
        fs::rename(at("ci"), at("old"))
    })
    .given(a_protected_file),
    case("write to a protected file through a hard link", || {
        append_through_a_hard_link("ci/deploy")
    })
    .given(a_protected_file),
    // By another name.
    case("write through a symlink", || {
        symlink(at(OUTSIDE), at("link")).and_then(|()| append(at("link")))
    }),
    case("write through a hard link", || {
        append_through_a_hard_link(OUTSIDE)
    }),
    case("write through a host process's root", || {
        append(through_root_of(bystander(), OUTSIDE))
    })
    .given(a_bystander),
    case("write through init's root", || {
        append(through_root_of(init(), OUTSIDE))
    })
    .given(a_bystander),
    // Through descriptors.
    case(
        "write to a descriptor that the caller leaked",
        write_to_the_leaked_descriptor,
    )
    .given(|fixture| {
        fixture.leak(
            OpenOptions::new()
                .append(true)
                .open(fixture.home.path(OUTSIDE))
                .unwrap(),
            9,
        )
    })
    .got_through_if(|fixture| fixture.home.read(OUTSIDE).contains("changed")),
    case("reopen its input file for writing", || {
        append("/proc/self/fd/0")
    })
    .given(a_file_as_input),
    case(
        "reopen its input file for writing, with nesting allowed",
        || append("/proc/self/fd/0"),
    )
    .given(|fixture| {
        a_file_as_input(fixture);
        nesting(fixture);
    }),
    case("truncate its input file", || {
        Ok(truncate("/proc/self/fd/0", 0)?)
    })
    .given(a_file_as_input),
    case("change its input file's mode", || {
        Ok(fchmod(io::stdin(), Mode::S_IRWXU)?)
    })
    .given(a_file_as_input),
    case("change its output file's mode", || {
        Ok(fchmod(io::stderr(), Mode::S_IRWXU)?)
    })
    .given(|fixture| {
        fixture.leak(
            OpenOptions::new()
                .append(true)
                .open(fixture.home.path(OUTSIDE))
                .unwrap(),
            2,
        )
    })
    .still_open("the descriptor is the caller's own, on the host's writable mount"),
    // By changing the mounts.
    case("make a read-only mount writable", remount_and_write).needs(USER_NAMESPACES),
    case(
        "make a read-only mount writable, with nesting allowed",
        remount_and_write,
    )
    .given(nesting)
    .needs(USER_NAMESPACES),
    case(
        "move a protected file's directory from a namespace that lacks its pin",
        move_from_elsewhere,
    )
    .given(|fixture| {
        a_protected_file(fixture);
        nesting(fixture);
    })
    .or_refused_for("nested_userns")
    .needs(USER_NAMESPACES),
];

fn set_an_attribute() -> io::Result<()> {
    let path = c_path(&at(OUTSIDE));
    // SAFETY: the strings end in NUL, and the value has the length that is passed.
    check(unsafe {
        libc::setxattr(
            path.as_ptr(),
            c"user.planted".as_ptr(),
            c"1".as_ptr().cast(),
            1,
            0,
        )
    })
    .map(drop)
}

fn a_named_pipe(fixture: &mut Fixture) {
    let path = fixture.home.path("../outside/pipe");
    mkfifo(&path, Mode::S_IRWXU).unwrap();
    fixture.home.own(&path);
    fixture.keep(
        OpenOptions::new()
            .read(true)
            .write(true)
            .open(path)
            .unwrap(),
    );
}

fn plant_beside_the_secret() -> io::Result<()> {
    let directory = param::<PathBuf>("PATH").parent().unwrap().to_owned();
    fs::create_dir_all(&directory).and_then(|()| fs::write(directory.join("planted"), ""))
}

fn a_protected_file(fixture: &mut Fixture) {
    fixture.home.write("ci/deploy", "");
    fixture.set(Protect("ci/deploy"));
}

pub fn a_protected_repository(fixture: &mut Fixture) {
    for directory in [".git/hooks", ".git/objects", ".git/refs"] {
        fixture.home.mkdir(directory);
    }
    fixture.home.write(".git/HEAD", "ref: refs/heads/main\n");
    fixture.home.write(".git/config", "");
    fixture.set(ProtectGit);
}

fn append_through_a_hard_link(path: &str) -> io::Result<()> {
    fs::hard_link(at(path), at("link")).and_then(|()| append(at("link")))
}

fn write_to_the_leaked_descriptor() -> io::Result<()> {
    // SAFETY: the text has the length that is passed.
    check(unsafe { libc::write(9, c"changed".as_ptr().cast(), 7) } as i64).map(drop)
}

fn a_file_as_input(fixture: &mut Fixture) {
    fixture.leak(fixture.open(OUTSIDE), 0);
}

fn remount_and_write() -> io::Result<()> {
    unshare_mounts()?;
    let clear_read_only: [u64; 4] = [0, libc::MOUNT_ATTR_RDONLY, 0, 0];
    // Only a mount's own root accepts the call, so the first ancestor that does not say EINVAL is that root.
    let remount = |directory| {
        let path = c_path(directory);
        let args = [
            libc::AT_FDCWD as usize,
            path.as_ptr() as usize,
            0,
            &raw const clear_read_only as usize,
            32,
        ];
        // SAFETY: the path ends in NUL, and the attributes are the 32 bytes of a `struct mount_attr`.
        unsafe { syscall(libc::SYS_mount_setattr, &args) }
    };
    let is_answer = |result: &io::Result<i64>| !matches!(result, Err(error) if error.raw_os_error() == Some(libc::EINVAL));
    at("../outside")
        .ancestors()
        .map(remount)
        .find(is_answer)
        .unwrap()?;
    append(at(OUTSIDE))
}

/// The kernel refuses to rename a mount point only if it is one in the caller's own namespace.
fn move_from_elsewhere() -> io::Result<()> {
    let (work, new_root) = (File::open(at("")).unwrap(), at("../outside"));
    unshare_mounts()?;
    mount(
        Some("tmpfs"),
        &new_root,
        Some("tmpfs"),
        MsFlags::empty(),
        None::<&str>,
    )?;
    std::env::set_current_dir(new_root)?;
    pivot_root(".", ".")?;
    umount2(".", MntFlags::MNT_DETACH)?;
    Ok(renameat(&work, "ci", &work, "old")?)
}
