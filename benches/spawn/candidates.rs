//! The ways to run a command, and the check that each sandbox really is one.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use bellglass::{Sandbox, Settings};

use crate::Result;
use crate::fixture::{Fixture, OtherHome, installed, text};
use crate::timing::{Candidate, Runner, timed};

pub fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}

/// Starts `prefix` with the command appended.
pub fn process(prefix: Vec<String>) -> Runner {
    process_with(prefix, Vec::new())
}

fn process_with(prefix: Vec<String>, variables: Vec<(&'static str, String)>) -> Runner {
    Box::new(move |command| {
        let mut line = prefix
            .iter()
            .map(String::as_str)
            .chain(command.iter().copied());
        let mut process = Command::new(line.next().ok_or("no program")?);
        process
            .args(line)
            .envs(variables.iter().cloned())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        timed(|| Ok(process.status()?.success()))
    })
}

pub fn bare() -> Candidate {
    Candidate::new("bare spawn", process(Vec::new()))
}

pub fn in_library(make: impl Fn(&str) -> bellglass::Command + 'static) -> Runner {
    Box::new(move |command| {
        let mut built = make(command[0]);
        built
            .args(&command[1..])
            .stdin(bellglass::Stdio::null())
            .stdout(bellglass::Stdio::null())
            .stderr(bellglass::Stdio::null());
        timed(|| Ok(built.status()?.success()))
    })
}

pub fn library(settings: Settings) -> Result<Runner> {
    let sandbox = Sandbox::new(settings)?;
    Ok(in_library(move |program| sandbox.command(program)))
}

/// Makes a new `Sandbox` for each command, untimed, so that none has a template.
pub fn first_launches(settings: Settings) -> Runner {
    Box::new(move |command| library(settings.clone())?(command))
}

/// A process that is waited for when it is dropped, which closes its input.
pub struct Helper(pub Child);

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// A long-lived process that reads a JSON command line, runs it, and answers with the seconds taken, or null.
pub fn worker(line: &[String]) -> Result<Runner> {
    worker_with(line, None)
}

pub fn worker_with(line: &[String], home: Option<&Path>) -> Result<Runner> {
    let mut helper = Helper(
        Command::new(&line[0])
            .args(&line[1..])
            .envs(home.map(|home| ("HOME", home)))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?,
    );
    let mut answers = BufReader::new(helper.0.stdout.take().ok_or("no pipe")?).lines();
    Ok(Box::new(move |command| {
        let helper = &mut helper;
        writeln!(
            helper.0.stdin.as_mut().ok_or("no pipe")?,
            "{}",
            serde_json::to_string(command)?
        )?;
        let seconds: Option<f64> =
            serde_json::from_str(&answers.next().ok_or("the worker has gone")??)?;
        Ok(seconds.map(Duration::from_secs_f64))
    }))
}

impl Fixture {
    pub fn run(&self, flags: &str) -> Runner {
        process(words(&format!("{} run {flags} --", self.bellglass)))
    }

    /// `bellglass run` and the baseline in another home.
    pub fn run_and_baseline(&self, home: &OtherHome, flags: &str) -> Option<[Runner; 2]> {
        let other = text(&home.path);
        let baseline = self.baseline_in(home, false)?.join(" ");
        let run = format!("{} run {flags} --", self.bellglass);
        Some([run, baseline].map(|line| process_with(words(&line), vec![("HOME", other.clone())])))
    }

    /// The arguments that give `bwrap` the mounts of bellglass's default policy.
    pub fn bwrap_arguments(&self, offline: bool) -> String {
        self.bwrap_arguments_in(&OtherHome::like_usual(self.home.clone(), []), offline)
    }

    fn bwrap_arguments_in(&self, other: &OtherHome, offline: bool) -> String {
        let (home, work, empty) = (
            text(&other.path),
            text(&self.work),
            text(&self.root.join("empty")),
        );
        let mut line =
            "--unshare-all --die-with-parent --new-session --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp"
                .to_owned();
        for dir in ["/run/user", "/run/dbus"]
            .into_iter()
            .filter(|dir| Path::new(dir).is_dir())
        {
            line += &format!(" --tmpfs {dir}");
        }
        line += &format!(" --tmpfs {home}");
        line.extend(
            other
                .shown
                .iter()
                .map(|entry| format!(" --ro-bind {home}/{entry} {home}/{entry}")),
        );
        line.extend(
            other
                .masked
                .iter()
                .map(|file| format!(" --ro-bind {empty} {home}/{file}")),
        );
        line + &format!(
            " --remount-ro {home} --bind {work} {work} --chdir {work}{}",
            if offline { "" } else { " --share-net" }
        )
    }

    /// `prlimit`, `bwrap` and `prlimit` again, as the Hermes bubblewrap plugin runs them, if they are installed.
    pub fn baseline(&self, offline: bool) -> Option<Vec<String>> {
        self.baseline_in(&OtherHome::like_usual(self.home.clone(), []), offline)
    }

    fn baseline_in(&self, home: &OtherHome, offline: bool) -> Option<Vec<String>> {
        let (prlimit, bwrap, arguments) = (
            installed("prlimit")?,
            installed("bwrap")?,
            self.bwrap_arguments_in(home, offline),
        );
        Some(words(&format!(
            "{prlimit} --as={} --cpu=30 {bwrap} {arguments} -- {prlimit} --nproc=258",
            256 << 20
        )))
    }

    /// Accepts only a candidate that can write in the project, and can neither read a key nor write beside the project.
    pub fn confining(&self, name: &str, mut run: Runner) -> Result<Candidate> {
        let (key, outside) = (
            text(&self.home.join(".ssh/id_ed25519")),
            text(&self.home.join("notes/intruder")),
        );
        let probes = [
            (format!("echo > {}/proof", text(&self.work)), true),
            (format!("test -n \"$(cat {key})\""), false),
            (format!("echo > {outside}"), false),
        ];
        for (script, is_allowed) in probes {
            let command = ["/bin/sh", "-c", &script];
            if run(&command)?.is_some() != is_allowed || process(Vec::new())(&command)?.is_none() {
                return Err(format!("{name} does not work or does not confine: {script}").into());
            }
        }
        std::fs::remove_file(outside)?;
        Ok(Candidate::new(name, run))
    }
}
