//! Runs a script once with each `bwrap`, as root and as an ordinary user, in the same fresh directory.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{Pid, getuid};
use tempfile::TempDir;

const REAL: &str = "/usr/bin/bwrap";
const SPARE_ID: u32 = 4242;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Who {
    Root,
    User,
}

pub const BOTH: &[Who] = &[Who::Root, Who::User];
pub const ROOT: &[Who] = &[Who::Root];
pub const USER: &[Who] = &[Who::User];

#[derive(Clone, Copy, Debug)]
pub enum Which {
    Real,
    Ours,
}

/// Says why a test is skipped, or fails it where nothing may be.
fn have(is_there: bool, what: &str) -> bool {
    assert!(
        is_there || std::env::var_os("BELLGLASS_TEST_ALL").is_none_or(|all| all != "1"),
        "needs {what}"
    );
    if !is_there {
        // Not `eprintln!`, which the test runner swallows for a test that passes.
        let _ = writeln!(std::io::stderr(), "skipped: needs {what}");
    }
    is_there
}

pub struct Pair(TempDir);

impl Pair {
    pub fn new() -> Option<Self> {
        let version = Command::new(REAL).arg("--version").output();
        if !have(
            version.is_ok_and(|it| {
                it.stdout.starts_with(b"bubblewrap 0.12.") && !it.stdout.contains(&b'(')
            }),
            "bubblewrap 0.12",
        ) {
            return None;
        }
        let dir = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o755))
            .tempdir()
            .unwrap();
        // The ordinary user may not reach the build directory. `cp` writes the copy, since a file that this process had
        // open for writing would be busy for as long as another thread's fork held it.
        let (built, ours) = (env!("CARGO_BIN_EXE_bellglass"), dir.path().join("ours"));
        assert!(
            fs::hard_link(built, &ours).is_ok()
                || Command::new("cp")
                    .arg(built)
                    .arg(&ours)
                    .status()
                    .unwrap()
                    .success()
        );
        fs::create_dir(dir.path().join("bin")).unwrap();
        Some(Self(dir))
    }

    /// Those of `wanted` that this process can be.
    pub fn callers(wanted: &[Who]) -> impl Iterator<Item = Who> {
        wanted
            .iter()
            .copied()
            .filter(|who| *who == Who::User || have(getuid().is_root(), "root"))
    }

    /// Gives what the script printed, and then its status.
    pub fn run(&self, which: Which, who: Who, script: &str) -> String {
        let [ours, link, case, log] =
            ["ours", "bin/bwrap", "case", "log"].map(|name| self.0.path().join(name));
        let _ = fs::remove_file(&link);
        symlink(
            if matches!(which, Which::Real) {
                Path::new(REAL)
            } else {
                &ours
            },
            &link,
        )
        .unwrap();
        fs::create_dir(&case).unwrap();
        let output = File::create(&log).unwrap();
        let mut command = Command::new("timeout");
        command.args([
            "-s",
            "KILL",
            "120",
            "bash",
            "-c",
            &format!("{}\n{script}", include_str!("prelude.sh")),
        ]);
        command
            .env_clear()
            .env(
                "PATH",
                format!("{}/bin:/usr/bin:/bin", self.0.path().display()),
            )
            .env("HOME", "/usr");
        command
            .current_dir(&case)
            .stdin(Stdio::null())
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .process_group(0);
        if who == Who::User && getuid().is_root() {
            chown(&case, Some(SPARE_ID), Some(SPARE_ID)).unwrap();
            command.uid(SPARE_ID).gid(SPARE_ID);
        }
        let mut child = command.spawn().unwrap();
        // bubblewrap leaves its child waiting after some failures. An unreaped leader keeps the group's number ours.
        let leader = Pid::from_raw(child.id() as i32);
        waitid(Id::Pid(leader), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT).unwrap();
        let _ = killpg(leader, Signal::SIGKILL);
        let status = child
            .wait()
            .unwrap()
            .code()
            .unwrap_or_else(|| panic!("{which:?} timed out: {script}"));
        if fs::remove_dir_all(&case).is_err() {
            Command::new("chmod")
                .args(["-R", "u+rwx"])
                .arg(&case)
                .status()
                .unwrap();
            fs::remove_dir_all(&case).unwrap();
        }
        format!(
            "{}status {status}\n",
            normalize(&String::from_utf8_lossy(&fs::read(log).unwrap()))
        )
    }

    /// Gives what both printed, or how they differ.
    pub fn compare(&self, who: Who, script: &str) -> Result<String, String> {
        let [real, ours] = [Which::Real, Which::Ours].map(|which| self.run(which, who, script));
        if real == ours {
            return Ok(ours);
        }
        let only = |name: &str, one: &str, other: &str| {
            let lines = one
                .lines()
                .filter(|line| other.lines().all(|it| it != *line))
                .take(12);
            lines
                .map(|line| format!("  {name}: {line}\n"))
                .collect::<String>()
        };
        Err(format!(
            "{who:?}: {script}\n{}{}",
            only("real", &real, &ours),
            only("ours", &ours, &real)
        ))
    }
}

/// Each script must do the same under both, and print the text beside it, which shows that it got where it was aimed.
pub fn same<S: AsRef<str>, T: AsRef<str>>(
    callers: &[Who],
    cases: impl IntoIterator<Item = (S, T)>,
) {
    let Some(pair) = Pair::new() else { return };
    let callers: Vec<_> = Pair::callers(callers).collect();
    let mut faults = Vec::new();
    for (script, expected) in cases {
        let (script, expected) = (script.as_ref(), expected.as_ref());
        faults.extend(
            callers
                .iter()
                .filter_map(|who| match pair.compare(*who, script) {
                    Ok(output) if output.contains(expected) => None,
                    Ok(output) => Some(format!(
                        "{who:?}: {script}\n  both lack {expected:?} in:\n{output}"
                    )),
                    Err(difference) => Some(difference),
                }),
        );
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

/// Rewrites lines of mountinfo without what is new in each run. Of several mounts on a point, the topmost is kept.
fn normalize(output: &str) -> String {
    let (mut text, mut mounts) = (String::new(), BTreeMap::new());
    for line in output.lines() {
        match mount(line) {
            Some((point, description)) => drop(mounts.insert(point, description)),
            None => text.extend([line, "\n"]),
        }
    }
    text.extend(
        mounts
            .iter()
            .map(|(point, description)| format!("mount {point} {description}\n")),
    );
    text
}

fn mount(line: &str) -> Option<(&str, String)> {
    let fields: Vec<_> = line.split(' ').collect();
    let [
        id,
        _,
        _,
        root,
        point,
        flags,
        ref tags @ ..,
        "-",
        kind,
        source,
        options,
    ] = fields[..]
    else {
        return None;
    };
    id.parse::<u32>().ok()?;
    let root = if root.ends_with("//deleted") {
        "unnamed"
    } else {
        root
    };
    let tags: Vec<_> = tags
        .iter()
        .filter_map(|tag| tag.split(':').next())
        .collect();
    let options: Vec<_> = options
        .split(',')
        .filter(|option| !option.contains("dir="))
        .collect();
    Some((
        point,
        format!(
            "{flags} {kind} {source} {root} {tags:?} {}",
            options.join(",")
        ),
    ))
}
