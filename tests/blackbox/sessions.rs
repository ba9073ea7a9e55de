//! Long-lived sandboxes: sessions in the library, named sessions, and prewarming.

mod access;
mod host_changes;
mod library;
mod named;
mod prewarm;
mod reports;
mod running_commands;

use std::fs;
use std::process::Command;

use bellglass::{Sandbox, Session, Settings};
use nix::unistd::Pid;

use crate::support::*;

/// A home with a directory of sessions of its own, and a session `main`. Removing the home ends its sessions.
pub struct Named {
    pub home: Home,
}

impl Named {
    pub fn start(flags: &[&str]) -> Named {
        Named::start_in(Home::new(), flags)
    }

    fn start_in(home: Home, flags: &[&str]) -> Named {
        let named = Named::not_started(home);
        named.session(&[&["start", "main"], flags].concat()).ok();
        named
    }

    fn not_started(home: Home) -> Named {
        let runtime = home.mkdir("../run");
        Named {
            home: home.with_env("XDG_RUNTIME_DIR", runtime),
        }
    }

    #[track_caller]
    fn session(&self, args: &[&str]) -> Ran {
        self.home.bellglass(&["session"]).args(args).run()
    }

    pub fn command(&self, flags: &[&str], script: &str) -> Command {
        self.home.bellglass(
            &[
                &["session", "exec", "main"],
                flags,
                &["--", "sh", "-c", script],
            ]
            .concat(),
        )
    }

    #[track_caller]
    fn exec(&self, script: &str) -> Ran {
        self.command(&[], script).run()
    }

    fn listed(&self) -> Vec<serde_json::Value> {
        self.session(&["list", "--json"]).json()["sessions"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn daemon(&self) -> Pid {
        let main = self
            .listed()
            .into_iter()
            .find(|session| session["name"] == "main")
            .unwrap();
        Pid::from_raw(main["pid"].as_i64().unwrap() as i32)
    }
}

fn session_with(settings: Settings) -> Session {
    Sandbox::new(settings).unwrap().session().unwrap()
}

fn shell(session: &Session, script: &str) -> bellglass::Command {
    let mut command = session.command("sh");
    command.args(["-c", script]);
    command
}

/// The output of a command that must succeed.
#[track_caller]
fn printed(command: &mut bellglass::Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{:?}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// A line of `/proc/PID/status`, without its name and unit.
pub fn status_field(pid: impl std::fmt::Display, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(
        status
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?
            .split_whitespace()
            .next()?
            .into(),
    )
}

/// The first thread may be a zombie while the others still hold the process's files.
fn is_running(pid: Pid) -> bool {
    status_field(pid, "State").is_some_and(|state| state != "Z")
        || status_field(pid, "Threads").is_some_and(|threads| threads.parse::<u32>().unwrap() > 1)
}

pub fn children_of(parent: Pid) -> Vec<Pid> {
    let pids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.map(Pid::from_raw)
        .filter(|pid| status_field(pid, "PPid") == Some(parent.to_string()))
        .collect()
}

pub fn descendants_of(ancestor: Pid) -> Vec<Pid> {
    children_of(ancestor)
        .into_iter()
        .flat_map(|child| std::iter::once(child).chain(descendants_of(child)))
        .collect()
}

fn sleepers(word: &str) -> usize {
    processes_with(word)
        .into_iter()
        .filter(|pid| status_field(pid, "Name").is_some_and(|name| name == "sleep"))
        .count()
}

fn count_of(pid: Pid, directory: &str) -> usize {
    fs::read_dir(format!("/proc/{pid}/{directory}"))
        .unwrap()
        .count()
}

fn anonymous_kb(pid: Pid) -> u64 {
    status_field(pid, "RssAnon").unwrap().parse().unwrap()
}

/// Saves a file as an editor does.
fn replace_file(home: &Home, path: &str, content: &str) {
    fs::rename(home.write(format!("{path}.new"), content), home.path(path)).unwrap();
}

/// Runs `work` in a forked copy of this process, and tells whether it returned true.
fn in_forked_copy(work: impl FnOnce() -> bool) -> bool {
    // SAFETY: the C library keeps its allocator usable across `fork`, and the copy leaves by `_exit`.
    match unsafe { nix::unistd::fork() }.unwrap() {
        nix::unistd::ForkResult::Child => {
            let has_held =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or(false);
            // SAFETY: `_exit` runs nothing of the parent's.
            unsafe { libc::_exit(i32::from(!has_held)) }
        }
        nix::unistd::ForkResult::Parent { child } => {
            nix::sys::wait::waitpid(child, None) == Ok(nix::sys::wait::WaitStatus::Exited(child, 0))
        }
    }
}
