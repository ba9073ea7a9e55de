//! The command line that starts the probe in each mode.

use std::path::Path;
use std::process::Command;

use crate::fixture::Fixture;
use crate::support::{binary, test_binary, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Bare,
    Namespaces,
    /// As a library's `Sandbox` launches when it is used again.
    Template,
    Landlock,
    /// As on Ubuntu 24.04's kernel, where the filter has to replace Landlock's later rules.
    LandlockAbi4,
    Bubblewrap,
}

/// A departure from the default settings. Paths are written as for `Home::path`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    Workspace,
    Restricted,
    HomeAsWorkdir,
    NestedUserns,
    ProtectGit,
    /// `SSH_AUTH_SOCK` names this socket.
    SshAgent(&'static str),
    Hide(&'static str),
    /// A pattern, and the one path that it matches.
    HidePattern(&'static str, &'static str),
    Protect(&'static str),
    Bind(&'static str, &'static str),
}

pub fn command(fixture: &Fixture) -> Command {
    let mut words = match fixture.mode {
        Mode::Bare => Vec::new(),
        Mode::Namespaces | Mode::Template => bellglass(fixture, "namespaces"),
        Mode::Landlock | Mode::LandlockAbi4 => bellglass(fixture, "landlock"),
        Mode::Bubblewrap => bubblewrap(fixture),
    };
    words.push(text(test_binary()).to_owned());
    let mut command = fixture.home.command(&words[0]);
    command.args(&words[1..]);
    if fixture.mode == Mode::LandlockAbi4 {
        command.env("BELLGLASS_TEST_LANDLOCK_ABI", "4");
    }
    if fixture.mode == Mode::Template {
        command.env("BELLGLASS_TEST_TEMPLATE", "1");
    }
    for setting in &fixture.settings {
        if let Setting::SshAgent(socket) = setting {
            command.env("SSH_AUTH_SOCK", fixture.home.path(socket));
        }
    }
    command
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}

fn bellglass(fixture: &Fixture, isolation: &str) -> Vec<String> {
    let abs = |path| fixture.home.abs(path);
    let mut words = owned(&[text(binary()), "run", "--isolation", isolation]);
    for setting in &fixture.settings {
        words.push(match *setting {
            Setting::Workspace => "--profile=workspace".to_owned(),
            Setting::Restricted => "--profile=restricted".to_owned(),
            Setting::HomeAsWorkdir => format!("--workdir={}", abs("~")),
            Setting::NestedUserns => "--nested-userns=true".to_owned(),
            Setting::ProtectGit => "--protect-git=true".to_owned(),
            Setting::SshAgent(_) => continue,
            Setting::Hide(path) => format!("--hide={}", abs(path)),
            Setting::HidePattern(pattern, _) => format!("--hide-pattern={pattern}"),
            Setting::Protect(path) => format!("--protect={}", abs(path)),
            Setting::Bind(source, dest) => format!("--bind={}:{}", abs(source), abs(dest)),
        });
    }
    words.push("--".to_owned());
    words
}

/// The benchmark's baseline: bubblewrap with every namespace, a new session, and our mounts, variables and rlimits.
fn bubblewrap(fixture: &Fixture) -> Vec<String> {
    let has = |setting| fixture.settings.contains(&setting);
    let work = fixture.home.abs("");
    let mut line = Bubblewrap {
        fixture,
        words: owned(&["env", "-u", "SSH_AUTH_SOCK", "-u", "SERVICE_API_KEY"]),
    };
    line.add(&[
        "prlimit",
        "--as=268435456",
        "--cpu=30",
        "bwrap",
        "--unshare-all",
        "--die-with-parent",
        "--new-session",
    ]);
    if !has(Setting::Workspace) && !has(Setting::Restricted) {
        line.add(&["--share-net"]);
    }
    line.add(&[
        "--ro-bind",
        "/",
        "/",
        "--dev",
        "/dev",
        "--proc",
        "/proc",
        "--tmpfs",
        "/tmp",
    ]);
    line.lay_out_home(if has(Setting::HomeAsWorkdir) {
        "--bind"
    } else {
        "--ro-bind"
    });
    line.add(&[
        if has(Setting::Restricted) {
            "--ro-bind"
        } else {
            "--bind"
        },
        &work,
        &work,
        "--chdir",
        &work,
    ]);
    for setting in &fixture.settings {
        line.apply(*setting);
    }
    line.add(&["--", "prlimit", "--nproc=258"]);
    line.words
}

struct Bubblewrap<'a> {
    fixture: &'a Fixture,
    words: Vec<String>,
}

impl Bubblewrap<'_> {
    fn add(&mut self, words: &[&str]) {
        self.words.extend(owned(words));
    }

    fn lay_out_home(&mut self, bind_plain_entry: &str) {
        let home = self.fixture.home.path("~");
        self.add(&["--tmpfs", text(&home)]);
        for entry in home.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let name = entry.file_name().unwrap().to_str().unwrap();
            match entry.read_link() {
                _ if name.starts_with('.') && ![".bashrc", ".cache", ".cargo"].contains(&name) => {}
                Ok(target) => self.add(&["--symlink", text(&target), text(&entry)]),
                Err(_) if name.starts_with('.') => {
                    self.add(&["--ro-bind", text(&entry), text(&entry)])
                }
                Err(_) => self.add(&[bind_plain_entry, text(&entry), text(&entry)]),
            }
        }
        for store in [".cargo/credentials.toml", ".kube"]
            .iter()
            .filter_map(|store| home.join(store).canonicalize().ok())
        {
            self.mask(&store);
        }
        self.add(&["--remount-ro", text(&home)]);
    }

    fn apply(&mut self, setting: Setting) {
        let home = &self.fixture.home;
        match setting {
            Setting::Hide(path) | Setting::HidePattern(_, path) => {
                self.pin_parent(&home.path(path));
                self.mask(&home.path(path));
            }
            Setting::Protect(path) => {
                self.pin_parent(&home.path(path));
                self.add(&["--ro-bind", &home.abs(path), &home.abs(path)]);
            }
            Setting::Bind(source, dest) => {
                self.add(&["--ro-bind", &home.abs(source), &home.abs(dest)])
            }
            Setting::ProtectGit => {
                let (hooks, config) = (home.abs(".git/hooks"), home.abs(".git/config"));
                self.pin_parent(hooks.as_ref());
                self.add(&["--ro-bind", &hooks, &hooks, "--ro-bind", &config, &config]);
            }
            Setting::SshAgent(socket) => self.mask(&home.path(socket)),
            Setting::Workspace
            | Setting::Restricted
            | Setting::HomeAsWorkdir
            | Setting::NestedUserns => {}
        }
    }

    fn pin_parent(&mut self, path: &Path) {
        let parent = text(path.parent().unwrap());
        self.add(&["--bind", parent, parent]);
    }

    fn mask(&mut self, path: &Path) {
        if path.is_dir() {
            self.add(&["--tmpfs", text(path)])
        } else {
            self.add(&["--ro-bind", "/dev/null", text(path)])
        }
    }
}
