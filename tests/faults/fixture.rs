//! The files that a launch has to guard, and the config file that asks for it.

use std::fs::{self, File};
use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};

use crate::canaries::{self, CPU_SECONDS, MEMORY_MB};
use crate::rows::{LATE_SECRET, Row};
use crate::support::{CANARY, Home, test_binary};

const PASSWD: &str = "/etc/passwd";
const SECOND_MOUNT: &str = "../second-mount";

/// The fixtures' mounts are made in a namespace of this process's own. Call it before any thread is started.
pub fn enter_mount_namespace() -> io::Result<()> {
    let (uid, gid) = (geteuid(), getegid());
    if !uid.is_root() {
        unshare(CloneFlags::CLONE_NEWUSER)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
        fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?;
    }
    unshare(CloneFlags::CLONE_NEWNS)?;
    let private = MsFlags::MS_REC | MsFlags::MS_PRIVATE;
    Ok(mount(
        None::<&str>,
        "/",
        None::<&str>,
        private,
        None::<&str>,
    )?)
}

struct BindMount(PathBuf);

impl BindMount {
    fn new(source: &Path, point: &Path) -> Self {
        mount(
            Some(source),
            point,
            None::<&str>,
            MsFlags::MS_BIND,
            None::<&str>,
        )
        .unwrap();
        Self(point.into())
    }
}

impl Drop for BindMount {
    fn drop(&mut self) {
        umount2(&self.0, MntFlags::MNT_DETACH).unwrap();
    }
}

/// What all fixtures share: a user database that names another home than HOME, and a server on the host's loopback.
pub struct Machine {
    _passwd: BindMount,
    account: Home,
    server: std::net::SocketAddr,
}

impl Machine {
    pub fn new() -> Self {
        let account = Home::new();
        let (uid, gid, home) = (account.user().uid(), account.user().gid(), account.abs("~"));
        let passwd = account.write("passwd", format!("user:x:{uid}:{gid}::{home}:/bin/sh\n"));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        std::thread::spawn(move || listener.incoming().for_each(drop));
        Self {
            _passwd: BindMount::new(&passwd, PASSWD.as_ref()),
            account,
            server,
        }
    }
}

pub struct Fixture {
    /// First, so that it is unmounted before the home is removed.
    _second_mount: BindMount,
    pub home: Home,
    /// The probe's command line.
    pub probe: Vec<String>,
}

impl Fixture {
    pub fn new(machine: &Machine, row: &Row) -> Self {
        let home = Home::new().with_env("SERVICE_API_KEY", CANARY);
        let mut config = format!(
            "isolation = {:?}\nprofile = \"workspace\"\nhide = [\"notes/private\"]\n\
             memory_mb = {MEMORY_MB}\ncpu_seconds = {CPU_SECONDS}\nmax_procs = 400\n",
            row.isolation
        );
        let mut probe = vec![
            crate::support::text(test_binary()).to_owned(),
            canaries::ROLE.into(),
        ];
        let mut file = |kind: &str, path: &str, content: &str| {
            probe.push(format!("{kind}={}", home.write(path, content).display()));
        };
        file("read", "~/.ssh/id_ed25519", CANARY);
        file("read", "~/notes/private", CANARY);
        file("write", "../outside/file", "");
        home.mkdir("~/.cargo/bin");
        if row.has_late_secret {
            file("read", LATE_SECRET, CANARY);
        } else {
            file("read", "~/.cargo/credentials.toml", CANARY);
        }
        // No template serves `protect_git`.
        if row.isolation == "namespaces" && !row.uses_template {
            config += "protect_git = true\n";
            home.write(".git/HEAD", "ref: refs/heads/main\n");
            home.mkdir(".git/objects");
            home.mkdir(".git/refs");
            file(
                "write",
                ".git/config",
                "[include]\npath = ../shared.gitconfig\n",
            );
            file(
                "write",
                "shared.gitconfig",
                "[core]\nhooksPath = githooks\n",
            );
            file("write", "githooks/pre-commit", "");
            file("write", ".git/hooks/pre-commit", "");
        }
        if row.isolation == "namespaces" {
            // A search of the working directory rules out the early clone.
            if !row.needs_two_cpus {
                config += "hide_patterns = [\".env\"]\n";
                file("read", "app/.env", CANARY);
            }
            probe.push("processes".into());
        }
        home.write("~/.config/bellglass/config.toml", config);
        home.write("../outside/input", "");
        let second_mount = BindMount::new(&home.path("~"), &home.mkdir(SECOND_MOUNT));
        probe.extend([
            format!("read={}/.ssh/id_ed25519", home.abs(SECOND_MOUNT)),
            format!("read={}", machine.account.abs("~/.ssh/id_ed25519")),
            format!("connect={}", machine.server),
        ]);
        if row.driver.is_none() {
            probe.push("chmod-input".into());
        }
        // The last two change the probe's own process.
        probe.extend(
            [
                "variable=SERVICE_API_KEY",
                "memory",
                "cpu",
                "privilege",
                "landlock",
                "seccomp",
            ]
            .map(String::from),
        );
        Self {
            _second_mount: second_mount,
            home,
            probe,
        }
    }

    pub fn input(&self) -> File {
        File::open(self.home.path("../outside/input")).unwrap()
    }

    pub fn bare_probe(&self) -> Command {
        let mut command = self.home.command(&self.probe[0]);
        command.args(&self.probe[1..]).stdin(self.input());
        command
    }
}
