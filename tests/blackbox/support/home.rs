//! A fake HOME and a working directory beside it, both owned by the user under test.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Ran, Run, User, binary, test_dir};

/// The content of every secret.
pub const CANARY: &str = "canary-7f3a9c";
/// The secrets that every fake HOME starts with.
pub const SECRETS: [&str; 3] = ["~/.ssh/id_ed25519", "~/.aws/credentials", "~/.npmrc"];
/// The PATH that commands get.
pub const PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

/// `BASE/home` and `BASE/work`, removed on drop.
///
/// Methods take paths as a script would: `~/x` is in HOME, `x` is in the working directory, `../x` is beside both.
pub struct Home {
    base: PathBuf,
    user: User,
    env: Vec<(OsString, OsString)>,
    remove_on_drop: bool,
}

impl Home {
    /// For the ordinary user.
    pub fn new() -> Home {
        Home::of(User::Ordinary)
    }

    /// One for the ordinary user and, where the tests run as root, one for root.
    pub fn each() -> impl Iterator<Item = Home> {
        User::all()
            .into_iter()
            .inspect(|user| println!("as {user:?}"))
            .map(Home::of)
    }

    pub fn of(user: User) -> Home {
        Home::under(test_dir::directory(), user)
    }

    pub fn under(parent: &Path, user: User) -> Home {
        let base = test_dir::open_directory(&fs::canonicalize(parent).unwrap(), "h");
        let home = Home {
            base,
            user,
            env: Vec::new(),
            remove_on_drop: true,
        };
        home.own(&home.base);
        home.mkdir(home.work());
        for secret in SECRETS {
            home.write(secret, CANARY);
        }
        home
    }

    pub(super) fn borrowed(base: PathBuf, user: User) -> Home {
        Home {
            base,
            user,
            env: Vec::new(),
            remove_on_drop: false,
        }
    }

    /// Sets a variable for everything that is started from here on, outside and inside.
    pub fn with_env(mut self, name: &str, value: impl AsRef<OsStr>) -> Home {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn user(&self) -> User {
        self.user
    }

    pub fn base(&self) -> &Path {
        &self.base
    }

    pub fn work(&self) -> PathBuf {
        self.base.join("work")
    }

    /// The absolute form of `path`.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let joined = match (path.strip_prefix("~"), path.strip_prefix("..")) {
            (Ok(rest), _) => self.base.join("home").join(rest),
            (_, Ok(rest)) => self.base.join(rest),
            _ => self.work().join(path),
        };
        joined.components().collect()
    }

    /// `path` as a string, for flags and scripts.
    pub fn abs(&self, path: &str) -> String {
        super::text(&self.path(path)).to_owned()
    }

    pub fn mkdir(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.path(path);
        if !path.exists() {
            self.mkdir(path.parent().unwrap());
            fs::create_dir(&path).unwrap();
            self.own(&path);
        }
        path
    }

    /// Writes a file, and makes its parents.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.with_parents(path);
        fs::write(&path, content).unwrap();
        self.own(&path);
        path
    }

    /// Writes an executable file. `content` brings its own `#!` line.
    pub fn script(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.with_parents(path);
        // Written by another process: a descriptor open for writing here would leak into other tests' forks (ETXTBSY).
        self.command("sh")
            .args(["-c", r#"cat > "$0""#])
            .arg(&path)
            .run_with_input(content.as_ref())
            .ok();
        fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Makes `link` point to `target`, which is stored as given but for a leading `~`.
    pub fn symlink(&self, link: impl AsRef<Path>, target: impl AsRef<Path>) -> PathBuf {
        let (link, target) = (self.with_parents(link), target.as_ref());
        symlink(
            if target.starts_with("~") {
                self.path(target)
            } else {
                target.into()
            },
            &link,
        )
        .unwrap();
        self.own(&link);
        link
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"))
    }

    /// True for a dangling link too.
    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    /// Gives a file that the test made itself, such as a socket, to the user.
    pub fn own(&self, path: &Path) {
        lchown(path, Some(self.user.uid()), Some(self.user.gid())).unwrap();
    }

    fn with_parents(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.path(path);
        self.mkdir(path.parent().unwrap());
        path
    }

    /// Any program, as the user, in the working directory, with a clean environment and no input.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", self.path("~"))
            .env("PATH", PATH)
            .env("LANG", "C.UTF-8");
        command
            .envs(self.env.iter().cloned())
            .current_dir(self.work())
            .stdin(Stdio::null());
        if self.user.uid() != nix::unistd::geteuid().as_raw() {
            command.uid(self.user.uid()).gid(self.user.gid());
        }
        command
    }

    /// `bellglass ARGS`
    pub fn bellglass(&self, args: &[&str]) -> Command {
        let mut command = self.command(binary());
        command.args(args);
        command
    }

    /// `bellglass run FLAGS -- sh -c SCRIPT`
    pub fn sandboxed(&self, flags: &[&str], script: &str) -> Command {
        let mut command = self.bellglass(&["run"]);
        command.args(flags).args(["--", "sh", "-c", script]);
        command
    }

    #[track_caller]
    pub fn outside(&self, script: &str) -> Ran {
        self.command("sh").args(["-c", script]).run()
    }

    #[track_caller]
    pub fn inside(&self, script: &str) -> Ran {
        self.inside_with(&[], script)
    }

    #[track_caller]
    pub fn inside_with(&self, flags: &[&str], script: &str) -> Ran {
        self.sandboxed(flags, script).run()
    }

    /// Like `inside_with`, and also returns what `--report` wrote.
    #[track_caller]
    pub fn reported(&self, flags: &[&str], script: &str) -> (Ran, serde_json::Value) {
        let file = self.abs(&format!("../report-{}.json", super::unique_word()));
        let ran = self.inside_with(&[&["--report", &file], flags].concat(), script);
        let report = fs::read_to_string(&file)
            .unwrap_or_else(|error| panic!("no report ({error}): {ran:#?}"));
        (ran, serde_json::from_str(&report).unwrap())
    }

    /// Asserts that `script` fails inside with `cause` and shows no secret, although it works outside.
    ///
    /// The inside run comes first, so that a script which changes something meets the same files both times.
    #[track_caller]
    pub fn assert_denied(&self, flags: &[&str], script: &str, cause: &str) {
        println!("must be denied with {flags:?}: {script}");
        let inside = self.inside_with(flags, script);
        inside.failed(cause);
        assert!(
            !inside.stdout.contains(CANARY) && !inside.stderr.contains(CANARY),
            "{inside:#?}"
        );
        self.outside(script).ok();
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        if self.remove_on_drop && fs::remove_dir_all(&self.base).is_err() {
            let _ = Command::new("chmod")
                .args(["-R", "u+rwx"])
                .arg(&self.base)
                .status();
            let _ = fs::remove_dir_all(&self.base);
        }
    }
}
