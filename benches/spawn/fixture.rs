//! The files that every candidate gets: a home directory like a developer's, and a project beside it.

use std::os::unix::fs::{chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use nix::unistd::geteuid;

use crate::Result;
use crate::timing::RunLength;

/// The uid to measure as when the benchmark is started as root.
const UNUSED_UID: u32 = 54_321;

#[rustfmt::skip]
pub const SHOWN_DIRS: &[&str] = &[
    "Desktop", "Documents", "Downloads", "Music", "Pictures", "Videos", "bin", "notes", "projects", "src", ".cache",
    ".cargo", ".gem", ".gradle", ".m2", ".npm", ".nvm", ".pyenv", ".rustup", ".config/git", ".config/pip", ".config/uv",
    ".local/bin", ".local/lib", ".local/share/fonts", ".local/share/uv",
];
pub const SHOWN_FILES: &[&str] = &[
    ".bash_logout",
    ".bashrc",
    ".gitconfig",
    ".inputrc",
    ".profile",
];
/// These lie in shown directories, so each takes a mask.
pub const MASKED_FILES: &[&str] = &[
    ".cargo/credentials.toml",
    ".config/git/credentials",
    ".m2/settings.xml",
];
const ABSENT_FILES: &[&str] = &[
    ".ssh/id_ed25519",
    ".aws/credentials",
    ".config/gh/hosts.yml",
    ".npmrc",
    ".bash_history",
];

pub struct Fixture {
    pub root: PathBuf,
    pub home: PathBuf,
    pub work: PathBuf,
    pub bellglass: String,
    /// This program, where a sandbox can execute it.
    pub this: String,
    pub quick: bool,
    /// How many times the usual rounds to run.
    stretch: usize,
}

/// Makes a new directory, runs this program there with `args` as an ordinary user, and returns what it printed.
pub fn run_self_in_new(args: &[String]) -> Result<Vec<u8>> {
    // Not under /tmp, which a sandbox replaces.
    let root = tempfile::Builder::new()
        .prefix("bench-")
        .tempdir_in("/var/tmp")?;
    let source = Path::new(env!("CARGO_MANIFEST_DIR"));
    let binary =
        env::var_os("BELLGLASS_BENCH_BINARY").map_or(source.join("dist/bellglass"), PathBuf::from);
    let bin = root.path().join("bin");
    fs::create_dir(&bin)?;
    fs::copy(&binary, bin.join("bellglass"))
        .map_err(|error| format!("{binary:?}: {error}; run `scripts/dist binary`"))?;
    fs::copy(env::current_exe()?, bin.join("bench"))?;
    symlink("bellglass", bin.join("bwrap"))?;
    let work = root.path().join("work");
    fs::create_dir(&work)?;

    let mut command = Command::new(bin.join("bench"));
    command
        .arg("--in-fixture")
        .args(args)
        .current_dir(&work)
        .stderr(Stdio::inherit())
        .env_clear();
    command.envs(
        env::vars_os()
            .filter(|(name, _)| name == "BELLGLASS_BENCH_PYTHON" || name == "BELLGLASS_BENCH_SRT"),
    );
    command
        .env("HOME", root.path().join("home"))
        .env("PATH", "/usr/local/bin:/usr/bin:/bin")
        .env("LANG", "C.UTF-8");
    if geteuid().is_root() {
        for dir in &[root.path(), &work] {
            chown(dir, Some(UNUSED_UID), Some(UNUSED_UID))?;
        }
        command.uid(UNUSED_UID).gid(UNUSED_UID);
    }
    let output = command.output()?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err("the measurements did not finish".into())
    }
}

impl Fixture {
    pub fn populate(quick: bool, stretch: usize) -> Result<Self> {
        let work = env::current_dir()?;
        let root = work.parent().ok_or("no fixture")?.to_owned();
        let home = root.join("home");
        fill_home(&home)?;
        write(&root.join("empty"), "")?;
        let [bellglass, this] = ["bin/bellglass", "bin/bench"].map(|name| text(&root.join(name)));
        Ok(Self {
            root,
            home,
            work,
            bellglass,
            this,
            quick,
            stretch,
        })
    }

    /// About `seconds` of measuring, or two rounds in a quick run.
    pub fn run_length(&self, seconds: u64) -> RunLength {
        RunLength {
            time: Duration::from_secs(if self.quick {
                0
            } else {
                seconds * self.stretch as u64
            }),
            min_rounds: self.rounds(5),
        }
    }

    /// `full` rounds, or a few in a quick run.
    pub fn rounds(&self, full: usize) -> usize {
        if self.quick {
            full.min(2)
        } else {
            full * self.stretch
        }
    }

    /// `full`, or a hundredth of it in a quick run.
    pub fn size(&self, full: usize) -> usize {
        if self.quick { full.div_ceil(100) } else { full }
    }
}

pub fn write(path: &Path, content: &str) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(fs::write(path, content)?)
}

/// The fixture's paths are ASCII.
pub fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// Where `name` is installed, if it is.
pub fn installed(name: &str) -> Option<String> {
    let dirs = env::var_os("PATH")?;
    env::split_paths(&dirs)
        .map(|dir| dir.join(name))
        .find(|path| path.is_file())
        .map(|path| text(&path))
}

/// What years of use add to a home, as (path, content). Those in `.dotfiles` are linked from HOME.
const LIVED_IN_FILES: &[(&str, &str)] = &[
    (".dotfiles/.zshrc", "# sample\n"),
    (".dotfiles/.gitignore_global", "*.private\n"),
    (
        ".gitconfig",
        "[include]\npath = ~/.gitconfig.local\n[core]\nexcludesFile = ~/.gitignore_global\n",
    ),
    (".gitconfig.local", "[user]\nname = Dev\n"),
    (
        ".npmrc",
        "registry=https://npm.example.com/\n//npm.example.com/:_authToken=sample\nignore-scripts=true\n",
    ),
    (
        ".yarnrc.yml",
        "npmRegistryServer: https://npm.example.com/\nenableScripts: false\n",
    ),
    (
        ".config/pip/pip.conf",
        "[global]\nindex-url = https://pypi.example.com/\n",
    ),
    (
        ".config/uv/uv.toml",
        "index-url = \"https://pypi.example.com/\"\n",
    ),
    (
        ".m2/settings.xml",
        "<settings><mirrors><mirror><id>a</id><url>https://maven.example.com/</url></mirror></mirrors></settings>",
    ),
    (".local/pipx/venvs/lint/bin/lint", ""),
    (".local/share/direnv/allow/sample", ""),
    (".python-version", "3.13\n"),
];

/// A home, with the entries that a sandbox shows and masks in it.
pub struct OtherHome {
    pub path: PathBuf,
    pub shown: Vec<String>,
    pub masked: &'static [&'static str],
}

impl OtherHome {
    pub fn like_usual(path: PathBuf, extra: impl IntoIterator<Item = String>) -> Self {
        let usual = SHOWN_DIRS
            .iter()
            .chain(SHOWN_FILES)
            .map(|entry| entry.to_string());
        Self {
            path,
            shown: usual.chain(extra).collect(),
            masked: MASKED_FILES,
        }
    }
}

impl Fixture {
    /// The usual home with the files of `LIVED_IN_FILES`.
    pub fn lived_in_home(&self) -> Result<OtherHome> {
        let path = self.root.join("lived-in");
        fill_home(&path)?;
        for (file, content) in LIVED_IN_FILES {
            write(&path.join(file), content)?;
            if let Some(name) = file.strip_prefix(".dotfiles/") {
                symlink(file, path.join(name))?;
            }
        }
        let extra = [
            ".zshrc",
            ".gitignore_global",
            ".python-version",
            ".local/pipx",
            ".local/share/direnv",
        ];
        Ok(OtherHome::like_usual(path, extra.map(String::from)))
    }

    /// A home that takes `count` binds, and no mask.
    pub fn home_with(&self, count: usize) -> Result<OtherHome> {
        let path = self.root.join(format!("home-{count}"));
        let shown: Vec<_> = (1..count)
            .map(|index| format!("folder{index}"))
            .chain(["notes".into()])
            .collect();
        shown
            .iter()
            .try_for_each(|dir| fs::create_dir_all(path.join(dir)))?;
        ABSENT_FILES
            .iter()
            .filter(|file| !file.starts_with(".config"))
            .try_for_each(|file| write(&path.join(file), "# sample\n"))?;
        Ok(OtherHome {
            path,
            shown,
            masked: &[],
        })
    }
}

fn fill_home(home: &Path) -> Result<()> {
    for dir in SHOWN_DIRS {
        fs::create_dir_all(home.join(dir))?;
    }
    for file in SHOWN_FILES.iter().chain(MASKED_FILES).chain(ABSENT_FILES) {
        write(
            &home.join(file),
            if file.ends_with(".xml") {
                "<settings/>\n"
            } else {
                "# sample\n"
            },
        )?;
    }
    Ok(())
}
