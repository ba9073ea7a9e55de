//! The Rust library. Type annotations here are assertions too.

use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::fs::{self, File};
use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, thread};

use bellglass::{
    Access, Bind, Caches, Check, CheckStatus, Child, Command, Description, Diagnosis, Error,
    ErrorKind, Explanation, HomeDeny, Isolation, Landlock, Layers, Outcome, Output, Preset,
    Profile, Reason, Root, Sandbox, Session, Settings, Stdio, TreeLimits, Value, doctor,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{from_value, json, to_value};

use crate::{EVERY_KEY, Home, assert_description, assert_diagnosis, assert_report};

type Fallible = Result<(), Box<dyn std::error::Error>>;

/// The library reads the process's environment, so the test runs again in a process with a fake HOME.
fn in_fake_home(test: impl FnOnce(&Path) -> Fallible) {
    if env::var_os("RELEASED_CHILD").is_some() {
        return test(Path::new(&env::var_os("HOME").unwrap())).unwrap();
    }
    let home = Home::new();
    let mut child = home.command(env::current_exe().unwrap());
    child.args(["--exact", thread::current().name().unwrap()]);
    let output = child.env("RELEASED_CHILD", "1").output().unwrap();
    let passed = String::from_utf8_lossy(&output.stdout).contains(" 1 passed");
    assert!(output.status.success() && passed, "{output:?}");
}

fn shell(sandbox: &Sandbox, script: &str) -> Command {
    let mut command: Command = sandbox.command("sh");
    command.arg("-c").arg(script);
    command
}

macro_rules! implement {
    ($bound:path: $($type:ty),+) => {{
        fn check<T: $bound>() {}
        $(check::<$type>();)+
    }};
}

#[test]
fn traits() {
    trait Handle: Debug + Send + Sync + Unpin + 'static {}
    impl<T: Debug + Send + Sync + Unpin + 'static> Handle for T {}
    trait Data: Handle + Clone + UnwindSafe + RefUnwindSafe {}
    impl<T: Handle + Clone + UnwindSafe + RefUnwindSafe> Data for T {}

    implement!(Handle: Child, Command, Error, Sandbox, Session);
    implement!(Data: Access, Bind, Caches, Check, CheckStatus, Description, Diagnosis, ErrorKind);
    implement!(Data: Explanation, HomeDeny, Isolation, Landlock, Layers, Outcome, Output, Preset);
    implement!(Data: Profile, Reason, Root, Settings, Stdio, TreeLimits, Value);
    implement!(Clone: Sandbox);
    implement!(UnwindSafe: Session);
    implement!(RefUnwindSafe: Session);
    implement!(Copy: Access, Caches, CheckStatus, ErrorKind, HomeDeny, Isolation, Landlock);
    implement!(Copy: Preset, Profile, Reason, TreeLimits);
    implement!(Eq: Access, Bind, Caches, CheckStatus, ErrorKind, Explanation, HomeDeny);
    implement!(Eq: Isolation, Landlock, Preset, Profile, Reason, Root, TreeLimits);
    implement!(PartialEq: Layers, Outcome, Settings, Value);
    implement!(Default: Layers, Settings);
    implement!(Display: Error, Value);
    implement!(Serialize: Check, Description, Diagnosis, Explanation, Layers, Outcome);
    implement!(DeserializeOwned: Layers, Outcome, Settings, Value);
    implement!(std::error::Error: Error);
    implement!(AsFd: Child);
}

#[test]
fn variants_and_their_words() {
    fn serialized<T: Serialize>(values: &[T], words: &str) {
        assert_eq!(
            to_value(values).unwrap(),
            json!(Vec::from_iter(words.split(' ')))
        );
    }
    fn displayed<T: Serialize + Display>(values: &[T], words: &str) {
        serialized(values, words);
        assert!(values.iter().map(T::to_string).eq(words.split(' ')));
    }
    fn parsed<T: Serialize + DeserializeOwned + PartialEq + Debug>(values: &[T], words: &str) {
        serialized(values, words);
        assert_eq!(from_value::<Vec<T>>(json!(values)).unwrap(), values);
    }
    /// The first value is the default.
    fn choice<T>(values: &[T], words: &str)
    where
        T: Serialize + DeserializeOwned + PartialEq + Debug + Display + Default,
    {
        displayed(values, words);
        parsed(values, words);
        assert_eq!(T::default(), values[0]);
    }

    choice(
        &[Profile::Network, Profile::Workspace, Profile::Restricted],
        "network workspace restricted",
    );
    choice(&[Preset::Classic, Preset::Build], "classic build");
    choice(
        &[HomeDeny::Dot, HomeDeny::All, HomeDeny::Off],
        "dot all off",
    );
    choice(&[Caches::ReadOnly, Caches::Private], "read-only private");
    choice(
        &[Landlock::Auto, Landlock::Off, Landlock::Required],
        "auto off required",
    );
    choice(
        &[Isolation::Namespaces, Isolation::Landlock, Isolation::Auto],
        "namespaces landlock auto",
    );
    displayed(
        &[Access::Hidden, Access::ReadOnly, Access::Writable],
        "hidden read-only writable",
    );
    serialized(
        &[CheckStatus::Ok, CheckStatus::Warn, CheckStatus::Fail],
        "ok warn fail",
    );
    parsed(
        &[TreeLimits::None, TreeLimits::Cgroup, TreeLimits::Watchdog],
        "none cgroup watchdog",
    );
    parsed(
        &[
            Reason::Exited,
            Reason::Signaled,
            Reason::Timeout,
            Reason::NotStarted,
        ],
        "exited signaled timeout not_started",
    );
    parsed(
        &[Reason::CpuLimit, Reason::MemoryLimit, Reason::ProcessLimit],
        "cpu_limit memory_limit process_limit",
    );
    assert_eq!(TreeLimits::default(), TreeLimits::None);
    assert_eq!(Root::default(), Root::Host);
    assert_ne!(ErrorKind::Unavailable, ErrorKind::Setup);
}

#[test]
fn a_stored_report_is_still_read() {
    let layers = json!({
        "isolation": "namespaces", "seccomp": true, "landlock_abi": 6,
        "tree_limits": "none", "not_enforced": [],
    });
    let report = json!({
        "exit_code": 0, "signal": null, "reason": "exited", "hint": null,
        "wall_ms": 1.5, "cpu_ms": 0.5, "max_rss_kb": 900,
        "denied_hosts": [], "warnings": [], "layers": layers,
    });
    assert!(from_value::<Outcome>(report).unwrap().success());
}

#[test]
fn builder_methods_match_the_config_keys() {
    in_fake_home(|home| {
        // Settings remember their file, so both sides start from the same path.
        let file = home.join("config.toml");
        fs::write(&file, "")?;
        let built = Settings::from_file(&file)?
            .profile(Profile::Workspace)
            .preset(Preset::Build)
            .workdir("~/project")
            .bind(Bind::read_only("~/data").at("/released/data"))
            .bind(Bind::writable("~/out").at("/released/out"))
            .scratch("~/scratch")
            .home_allow(".vimrc")
            .home_default_deny(HomeDeny::All)
            .hide("project/secret")
            .hide_pattern("*.pem")
            .protect("~/project/kept")
            .protect_git(false)
            .caches(Caches::ReadOnly)
            .root(Root::Host)
            .device("/dev/null")
            .env("GREETING", "hello")
            .env_passthrough("RELEASED_TOKEN")
            .clear_env(true)
            .memory_mb(2048_u64)
            .cpu_seconds(120_u64)
            .max_procs(300_u64)
            .total_memory_mb(512_u64)
            .cpus(1.5)
            .tmp_mb(64_u64)
            .timeout(Duration::from_secs(90))
            .allow_hosts(["localhost:4001"])?
            .relay("4002=localhost:4003")?
            .publish("4004:4005")?
            .seccomp(true)
            .landlock(Landlock::Off)
            .nested_userns(true)
            .isolation(Isolation::Auto);
        fs::write(&file, EVERY_KEY)?;
        assert_eq!(Settings::from_file(&file)?, built);
        Ok(())
    });
}

#[test]
fn untyped_values() -> Fallible {
    let new = Settings::default;
    let text = |text: &str| Value::Text(OsString::from(text));
    let table = Value::Table(vec![(OsString::from("A"), text("b"))]);
    for (key, value, built) in [
        ("clear_env", Value::Bool(true), new().clear_env(true)),
        ("seccomp", Value::Bool(false), new().seccomp(false)),
        ("cpus", Value::Number(2.0_f64), new().cpus(2)),
        ("prewarm", text("2"), new().prewarm(2_usize)),
        ("root", text("minimal"), new().root(Root::Minimal)),
        (
            "root",
            text("/a"),
            new().root(Root::Directory(PathBuf::from("/a"))),
        ),
        (
            "reveal",
            Value::List(vec![text("/a:rw")]),
            new().reveal(Bind::writable("/a")),
        ),
        ("env", table.clone(), new().env("A", "b")),
    ] {
        let mut settings = new();
        settings.set(key, value)?;
        assert_eq!(settings, built);
    }
    assert_eq!(from_value::<Value>(json!({"A": "b"}))?, table);
    assert_eq!(
        from_value::<Settings>(json!({"tmp_mb": 8}))?,
        new().tmp_mb(8)
    );
    let error: Error = new().set("no_such_key", Value::Bool(true)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Settings);
    assert!(!error.to_string().is_empty());
    Ok(())
}

#[test]
fn commands_and_outcomes() {
    in_fake_home(|home| {
        let sandbox = Sandbox::new(Settings::default())?;
        let script =
            "echo $A$B$RELEASED_PLAIN $(ulimit -v) $(ulimit -t) ${PWD##*/}; echo err >&2; exit 3";
        let output: Output = sandbox
            .command("sh")
            .args(["-c", script])
            .env("A", "a")
            .envs([("B", "b")])
            .env_remove("RELEASED_PLAIN")
            .current_dir(home.join("data"))
            .memory_mb(128_u64)
            .cpu_seconds(20_u64)
            .max_procs(50_u64)
            .output()?;
        let streams: [Vec<u8>; 2] = [output.stdout, output.stderr];
        assert_eq!(streams, [&b"ab 131072 20 data\n"[..], b"err\n"]);

        let outcome: Outcome = output.status;
        assert!(!outcome.success());
        assert_report(&to_value(&outcome)?);
        let ending: (i32, Option<i32>, Reason) =
            (outcome.exit_code, outcome.signal, outcome.reason);
        assert_eq!(ending, (3, None, Reason::Exited));
        let usage: (f64, f64, u64) = (outcome.wall_ms, outcome.cpu_ms, outcome.max_rss_kb);
        assert!(usage.0 > 0.0 && usage.1 >= 0.0 && usage.2 > 0);
        let layers: Layers = outcome.layers;
        assert_eq!(
            (layers.isolation, layers.seccomp),
            (Isolation::Namespaces, true)
        );
        let _: (u32, TreeLimits) = (layers.landlock_abi, layers.tree_limits);
        let _: [Vec<String>; 3] = [outcome.denied_hosts, outcome.warnings, layers.not_enforced];

        let late: Outcome = shell(&sandbox, "sleep 600")
            .timeout(Duration::from_millis(50))
            .status()?;
        assert_eq!((late.exit_code, late.reason), (124, Reason::Timeout));
        let hint: Option<String> = late.hint;
        assert!(hint.is_some());
        let missing = sandbox.command("no-such-program").status()?;
        assert_eq!(
            (missing.exit_code, missing.reason),
            (127, Reason::NotStarted)
        );
        Ok(())
    });
}

#[test]
fn children_and_streams() {
    in_fake_home(|home| {
        let sandbox = Sandbox::new(Settings::default().prewarm(1))?;
        let mut cat = sandbox.command("cat");
        cat.stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());

        let mut child: Child = cat.spawn()?;
        let stdin: &mut PipeWriter = child.stdin.as_mut().unwrap();
        stdin.write_all(b"x")?;
        let stdout: &mut PipeReader = child.stdout.as_mut().unwrap();
        stdout.read_exact(&mut [0])?;
        let _: &PipeReader = child.stderr.as_ref().unwrap();
        let running: [Option<Outcome>; 2] = [
            child.try_wait()?,
            child.wait_timeout(Duration::from_millis(1))?,
        ];
        assert_eq!(running, [None, None]);
        let _open = child.stdin.take();
        child.signal(15)?;
        let outcome: Outcome = child.wait()?;
        assert_eq!(
            (outcome.signal, outcome.reason),
            (Some(15), Reason::Signaled)
        );
        let _: Option<String> = child.hint_from(b"output".as_slice());

        let child = sandbox
            .command("sleep")
            .arg("600")
            .stdin(Stdio::inherit())
            .spawn()?;
        child.kill()?;
        let output: Output = child.wait_with_output()?;
        assert_eq!(output.status.exit_code, 137);

        let status = shell(&sandbox, "cat >&2")
            .stdin(OwnedFd::from(File::open(home.join("data/file"))?))
            .stdout(File::create("copy")?)
            .stderr(Stdio::stdout())
            .status()?;
        assert!(status.success());
        assert_eq!(fs::read("copy")?, b"text\n");
        assert!(
            shell(&sandbox, "echo lost")
                .stdout(Stdio::null())
                .output()?
                .stdout
                .is_empty()
        );
        Ok(())
    });
}

#[test]
fn sessions() {
    in_fake_home(|_| {
        let session: Session = Sandbox::new(Settings::default())?.session()?;
        for (program, path) in [("touch", "/tmp/note"), ("cat", "/tmp/note")] {
            assert!(session.command(program).arg(path).status()?.success());
        }
        assert!(session.is_alive());
        session.close();
        assert!(!session.is_alive());
        assert_eq!(
            session.command("true").status().unwrap_err().kind(),
            ErrorKind::Ended
        );
        Ok(())
    });
}

#[test]
fn explain_and_describe() {
    in_fake_home(|home| {
        let sandbox =
            Sandbox::new(Settings::default().reveal(Bind::read_only("~/.hermes/skills")))?;
        for (name, access) in [
            (".ssh/key", Access::Hidden),
            (".hermes/skills/file", Access::ReadOnly),
            ("project/new", Access::Writable),
        ] {
            let row: Explanation = sandbox.explain(home.join(name))?;
            let (path, rule): (PathBuf, String) = (row.path, row.rule);
            assert_eq!((path, row.access), (home.join(name), access));
            assert!(!rule.is_empty());
        }
        let policy: Description = sandbox.describe()?;
        assert_description(&to_value(&policy)?);
        let (workdir, paths): (PathBuf, Vec<Explanation>) = (policy.workdir, policy.paths);
        assert_eq!(workdir, home.join("project"));
        assert!(paths.iter().any(|row| row.path == workdir));
        let _: [Vec<String>; 2] = [policy.not_enforced, policy.warnings];
        Ok(())
    });
}

#[test]
fn diagnosis() {
    in_fake_home(|_| {
        let diagnosis: Diagnosis = doctor(Settings::default());
        assert_diagnosis(&to_value(&diagnosis)?);
        assert!(diagnosis.ok);
        let checks: Vec<Check> = doctor(Settings::default().workdir("missing")).checks;
        let failed = checks
            .iter()
            .find(|check| check.status == CheckStatus::Fail)
            .unwrap();
        let texts: [&String; 3] = [&failed.name, &failed.detail, failed.fix.as_ref().unwrap()];
        assert!(texts.iter().all(|text| !text.is_empty()));
        assert!(!Diagnosis::from(checks).ok);
        Ok(())
    });
}
