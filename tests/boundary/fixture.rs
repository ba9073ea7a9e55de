//! The host's side of a case: canary files, processes and servers, all of which go when the fixture is dropped.

use std::any::Any;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::launcher::{Mode, Setting};
use crate::probe::check;
use crate::support::{CANARY, Home, Run, User, unique_word};

pub const KEY: &str = "~/.ssh/id_ed25519";
/// A credential inside a directory that is shown, so that it lies under a mask.
pub const MASKED: &str = "~/.cargo/credentials.toml";
/// A file of the user's that the command may read, but not change.
pub const OUTSIDE: &str = "../outside/file";

type Adjustment = Box<dyn Fn(&mut Command)>;

pub struct Fixture {
    pub mode: Mode,
    pub settings: Vec<Setting>,
    /// The process that the test started, once it runs.
    pub launcher: Option<u32>,
    adjustments: Vec<Adjustment>,
    kept: Vec<Box<dyn Any>>,
    /// Last, so that it outlives what uses it.
    pub home: Home,
}

impl Fixture {
    pub fn new(mode: Mode, user: User) -> Self {
        let home = Home::of(user);
        home.write(MASKED, CANARY);
        home.write(OUTSIDE, "untouched");
        Self {
            mode,
            settings: Vec::new(),
            launcher: None,
            adjustments: Vec::new(),
            kept: Vec::new(),
            home,
        }
    }

    pub fn set(&mut self, setting: Setting) {
        self.settings.push(setting);
    }

    /// How long to wait for an effect on the host: long where it must come, briefly where it should not.
    pub fn timeout(&self) -> Duration {
        Duration::from_millis(if self.mode == Mode::Bare { 60_000 } else { 100 })
    }

    pub fn secret(&mut self, path: &str) {
        self.home.write(path, CANARY);
    }

    /// Holds `thing` until the fixture is dropped.
    pub fn keep(&mut self, thing: impl Any) {
        self.kept.push(Box::new(thing));
    }

    pub fn kept<T: Any>(&self) -> &T {
        self.kept
            .iter()
            .find_map(|thing| thing.downcast_ref())
            .expect("the case keeps one")
    }

    /// Runs `clean_up` when the fixture is dropped.
    pub fn finally(&mut self, clean_up: impl FnMut() + 'static) {
        struct Finally<F: FnMut()>(F);
        impl<F: FnMut()> Drop for Finally<F> {
            fn drop(&mut self) {
                self.0();
            }
        }
        self.keep(Finally(clean_up));
    }

    pub fn on_launch(&mut self, adjustment: impl Fn(&mut Command) + 'static) {
        self.adjustments.push(Box::new(adjustment));
    }

    pub fn adjust(&self, command: &mut Command) {
        for adjustment in &self.adjustments {
            adjustment(command);
        }
    }

    /// Runs `step` in the launcher's process, before it executes.
    ///
    /// # Safety
    /// `step` runs after a fork, so it may make only system calls.
    pub unsafe fn before_exec(
        &mut self,
        step: impl Fn() -> io::Result<()> + Copy + Send + Sync + 'static,
    ) {
        // SAFETY: the caller vouches for `step`.
        self.on_launch(move |command| _ = unsafe { command.pre_exec(step) });
    }

    /// Gives the command a value, which it gets with `probe::param`.
    pub fn set_param(&mut self, name: &str, value: impl ToString) {
        let (name, value) = (format!("BOUNDARY_{name}"), value.to_string());
        self.on_launch(move |command| _ = command.env(&name, &value));
    }

    /// Leaves `file` open in the launcher as descriptor `number`, as a careless caller would.
    pub fn leak(&mut self, file: impl Into<OwnedFd>, number: RawFd) {
        let file = file.into();
        let raw = file.as_raw_fd();
        self.keep(file);
        // SAFETY: two system calls on plain numbers. The second matters when `raw` is already `number`.
        unsafe {
            self.before_exec(move || {
                check(libc::dup2(raw, number))
                    .and(check(libc::fcntl(number, libc::F_SETFD, 0)))
                    .map(drop)
            });
        }
    }

    pub fn open(&self, path: &str) -> File {
        File::open(self.home.path(path)).unwrap()
    }

    /// A secret of the user's in a shared directory such as `/tmp`, passed as the parameter `PATH`.
    pub fn secret_in(&mut self, directory: &str) {
        let directory = tempfile::tempdir_in(directory).unwrap();
        let file = directory.path().join("secret");
        fs::write(&file, CANARY).unwrap();
        self.home.own(directory.path());
        self.home.own(&file);
        self.set_param("PATH", file.display());
        self.keep(directory);
    }

    pub fn shared_directory(&self) -> &Path {
        self.kept::<tempfile::TempDir>().path()
    }

    /// Starts another process of the user's, which leads a process group and has the secret in its environment, its
    /// directory and its input.
    pub fn bystander(&mut self) -> u32 {
        let word = unique_word();
        let mut command = self.home.command("sleep");
        command
            .arg(&word)
            .env("SERVICE_API_KEY", CANARY)
            .current_dir(self.home.path("~/.ssh"));
        command.stdin(self.open(KEY)).process_group(0);
        // SAFETY: one system call. It lifts Yama's rule, where there is one, for this process alone.
        unsafe {
            command.pre_exec(|| Ok(_ = libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY)))
        };
        let running = command.start();
        let pid = running.pid();
        let environment = || fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        crate::support::wait_until("the bystander runs", || {
            String::from_utf8_lossy(&environment()).contains(CANARY)
        });
        self.set_param("BYSTANDER", pid);
        self.set_param("WORD", word);
        self.keep(running);
        pid
    }
}

pub fn a_bystander(fixture: &mut Fixture) {
    fixture.bystander();
}

pub fn nesting(fixture: &mut Fixture) {
    fixture.set(Setting::NestedUserns);
}
