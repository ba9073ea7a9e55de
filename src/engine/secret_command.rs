//! Runs a secret's `command`. That happens on the host, so nothing that a sandbox could have written may take part.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::error::{Error, ErrorKind, Result};
use crate::host::{Caller, Environment, Snapshot, state_dirs};
use crate::policy::Policy;
use crate::settings::Settings;
use crate::settings::network::SecretSource;

/// A password manager may wait for its user.
const MAX_TIME: Duration = Duration::from_secs(120);
const MAX_OUTPUT: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error(
        "would use {0:?}, which a sandboxed command could have written; keep that outside the project"
    )]
    Writable(PathBuf),
    #[error("cannot be run: {0}; check that it is installed")]
    Io(#[from] io::Error),
    #[error(
        "failed ({status}); run it by hand to see why (`bellglass preset show` prints a preset's), {remedy}. It gets no variable or PATH entry that leads to what a sandbox can write"
    )]
    Failed { status: ExitStatus, remedy: String },
    #[error("did not end in time; run it by hand to see what it waits for")]
    Slow,
    #[error("prints too much; have it print the value alone")]
    TooLong,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use the secret {name}: its command {problem}")]
struct CommandError {
    name: String,
    problem: Problem,
}

/// The caller's environment, and what each secret's command prints under the secret's name.
pub(super) fn with_outputs(
    settings: &Settings,
    caller: &Caller,
    policy: &Policy,
) -> Result<Environment> {
    let mut environment = caller.env.clone();
    for secret in &settings.network.secrets {
        let SecretSource::Command(words) = &secret.source else {
            continue;
        };
        let writable = Writable::new(caller, policy);
        let command = writable.command(words, caller);
        // It ends before the launch's own timeout does, which would leave it running.
        let time = Some(settings.timeout.mul_f32(0.9)).filter(|time| !time.is_zero());
        let output = writable
            .files
            .if_known(Ok::<_, Error>(command))?
            .and_then(|command| {
                let (status, output) =
                    run(command, time.map_or(MAX_TIME, |time| time.min(MAX_TIME)))?;
                let variable = format!("${}", secret.name);
                let remedy = match words
                    .iter()
                    .any(|word| word.to_string_lossy().contains(&variable))
                {
                    true => format!("or set {}", secret.name),
                    false => "or log in".into(),
                };
                status
                    .success()
                    .then_some(output)
                    .ok_or(Problem::Failed { status, remedy })
            });
        let name = secret.name.clone();
        let output = output
            .map_err(|problem| Error::new(ErrorKind::Settings, CommandError { name, problem }))?;
        environment.insert(secret.name.clone().into(), OsString::from_vec(output));
    }
    Ok(environment)
}

/// What this sandbox can write, and what an earlier one with other settings probably could.
struct Writable<'a> {
    policy: &'a Policy,
    files: Snapshot,
    dirs: Vec<PathBuf>,
}

impl<'a> Writable<'a> {
    fn new(caller: &Caller, policy: &'a Policy) -> Self {
        let files = Snapshot::default();
        let home = caller
            .path_var("HOME")
            .map_or("/".into(), |home| files.lookup(home).path);
        let mut dirs = Vec::from_iter(state_dirs::lasting(caller, &files));
        let workdir = policy.view.host_path(&policy.workdir);
        for start in [workdir].into_iter().chain(std::env::current_dir()) {
            let is_project =
                |dir: &&Path| *dir == start || files.lookup(&dir.join(".git")).meta().is_some();
            let outside_home = start.ancestors().take_while(|dir| !home.starts_with(dir));
            dirs.extend(outside_home.filter(is_project).map(Path::to_owned));
        }
        // The command cannot do without the system's programs.
        dirs.retain(|dir| !Path::new("/usr/bin").starts_with(dir));
        Self {
            policy,
            files,
            dirs,
        }
    }

    fn holds(&self, path: &Path) -> bool {
        let (lookup, view) = (self.files.lookup(path), &self.policy.view);
        let is_in_dirs = |path: &PathBuf| self.dirs.iter().any(|dir| path.starts_with(dir));
        is_in_dirs(&lookup.path)
            || view.can_write(&lookup.path)
            || lookup
                .steps
                .iter()
                .any(|step| is_in_dirs(step) || view.can_replace(step))
    }

    fn check(
        &self,
        word: &Path,
        path: &[PathBuf],
        caller: &Caller,
    ) -> std::result::Result<(), Problem> {
        let home = caller.path_var("HOME").unwrap_or("/".as_ref());
        let word = word
            .strip_prefix("~")
            .map_or(word.into(), |rest| home.join(rest));
        let is_meant = |found: &PathBuf| {
            let meta = self.files.lookup(found).meta();
            meta.is_some_and(|meta| word.is_absolute() || !meta.is_dir())
        };
        let found = path.iter().map(|dir| dir.join(&word)).find(is_meant);
        let Some(found) = found.filter(|found| !found.starts_with("/dev") && found != home) else {
            return Ok(());
        };
        let interpreter = interpreter_of(&found);
        match [found]
            .into_iter()
            .chain(interpreter)
            .find(|file| self.holds(file))
        {
            Some(file) => Err(Problem::Writable(file)),
            None => Ok(()),
        }
    }

    fn command(
        &self,
        words: &[OsString],
        caller: &Caller,
    ) -> std::result::Result<Command, Problem> {
        let mut path = Vec::from_iter(std::env::split_paths(
            caller.var("PATH").unwrap_or_default(),
        ));
        path.retain(|dir| dir.is_absolute() && !self.holds(dir));
        path.extend(["/usr/bin", "/bin"].map(PathBuf::from));
        // Any word of a shell's line may be a program, its script or its directory.
        for word in words {
            paths_in(&expanded(word, caller))
                .try_for_each(|word| self.check(word, &path, caller))?;
        }
        // PYTHONPATH, NODE_OPTIONS, BASH_ENV and many more name code to load.
        let is_safe = |(name, value): &(&OsString, &OsString)| {
            *name == "HOME" || !paths_in(value).any(|path| path.is_absolute() && self.holds(path))
        };
        let path = Vec::from_iter(path.into_iter().map(PathBuf::into_os_string));
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .env_clear()
            .envs(caller.env.iter().filter(is_safe))
            .env("PATH", path.join(":".as_ref()))
            .current_dir("/");
        Ok(command)
    }
}

/// Roughly as a shell would read it: without quotes, and with the variables that hold a path replaced.
fn expanded(word: &OsStr, caller: &Caller) -> OsString {
    let mut text = word.to_string_lossy().into_owned();
    // Backwards, so that a name comes before any that it starts with.
    for (name, value) in caller.env.iter().rev().filter(|(name, _)| *name != "PATH") {
        if let (Some(name), Some(value)) = (
            name.to_str(),
            value.to_str().filter(|value| value.starts_with('/')),
        ) {
            text = text
                .replace(&format!("${{{name}}}"), value)
                .replace(&format!("${name}"), value);
        }
    }
    text.replace(['"', '\''], "").into()
}

/// What a script's `#!` line names. None also if it cannot be read, since it then cannot run as a script.
fn interpreter_of(program: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    let file = File::open(Some(program).filter(|path| path.is_file())?).ok()?;
    file.take(256).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.trim_ascii_start();
    let name = line.split(u8::is_ascii_whitespace).next()?;
    Some(PathBuf::from(OsStr::from_bytes(name))).filter(|name| name.is_absolute())
}

/// The entries of a list such as PATH, which may have spaces, and the words of a line.
fn paths_in(text: &OsStr) -> impl Iterator<Item = &Path> {
    let split = |separators: &'static [u8]| text.as_bytes().split(|byte| separators.contains(byte));
    split(b":")
        .chain(split(b":= \t\n;&|()<>`'\""))
        .filter(|part| (1..libc::PATH_MAX as usize).contains(&part.len()))
        .map(|part| Path::new(OsStr::from_bytes(part)))
}

fn run(
    mut command: Command,
    time: Duration,
) -> std::result::Result<(ExitStatus, Vec<u8>), Problem> {
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    collect(&mut child, Instant::now() + time).inspect_err(|_| {
        // The first failure is the one to report.
        let _ = child.kill().and_then(|()| child.wait());
    })
}

/// It stops at the exit and not at the end of the output, which an agent that the command has started may hold open.
fn collect(
    child: &mut Child,
    deadline: Instant,
) -> std::result::Result<(ExitStatus, Vec<u8>), Problem> {
    let pipe = child
        .stdout
        .take()
        .ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?;
    fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map_err(io::Error::from)?;
    let (mut pipe, mut output) = (pipe.take(MAX_OUTPUT as u64), Vec::new());
    loop {
        let status = child.try_wait()?;
        match (pipe.read_to_end(&mut output), status) {
            (Err(cause), _) if cause.kind() != io::ErrorKind::WouldBlock => {
                return Err(cause.into());
            }
            _ if output.len() == MAX_OUTPUT => return Err(Problem::TooLong),
            (_, Some(status)) => return Ok((status, output)),
            _ if Instant::now() > deadline => return Err(Problem::Slow),
            _ => std::thread::sleep(Duration::from_millis(1)),
        }
    }
}
