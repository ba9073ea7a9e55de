//! `explain` and `doctor`.

use std::process::Command;

use serde_json::Value;

use crate::support::*;

#[test]
fn explain_gives_the_access_and_the_rule_for_each_path() {
    let cases = [
        ("~/.ssh/id_ed25519", "hidden"),
        ("~/.kube", "hidden"),
        ("~/.tool/file", "hidden"),
        ("private/file", "hidden"),
        ("to-keys/id_ed25519", "hidden"),
        ("../work/../home/.npmrc", "hidden"),
        ("~/.bashrc", "read-only"),
        ("~", "read-only"),
        ("/usr/bin", "read-only"),
        ("Makefile", "read-only"),
        (".", "writable"),
        ("not/yet/made", "writable"),
        ("../out", "writable"),
        ("/tmp", "writable"),
    ];
    for home in Home::each() {
        for file in [
            "~/.tool/file",
            "~/.bashrc",
            "private/file",
            "Makefile",
            "../out/file",
        ] {
            home.write(file, "content");
        }
        home.symlink("to-keys", "~/.ssh");
        let mut command = home.bellglass(&[
            "explain",
            "--json",
            "--hide",
            "private",
            "--protect",
            "Makefile",
        ]);
        let ran = command
            .args(["--bind", "../out:rw"])
            .args(cases.map(|(path, _)| path))
            .run();
        ran.quiet();
        let answer = ran.json();
        assert_eq!(answer["paths"].as_array().unwrap().len(), cases.len());
        for (entry, (path, access)) in answer["paths"].as_array().unwrap().iter().zip(cases) {
            assert_eq!(entry["access"], access, "{path}: {entry}");
            assert!(
                entry["path"].is_string() && !entry["rule"].as_str().unwrap().is_empty(),
                "{entry}"
            );
        }
    }
}

#[test]
fn explain_prints_a_line_per_path_in_columns() {
    let home = Home::new();
    let ran = home.bellglass(&["explain", "~/.ssh", "/usr", "."]).run();
    let column = |path: &str, access: &str| {
        let line = ran
            .quiet()
            .lines()
            .find(|line| line.contains(path))
            .unwrap_or_else(|| panic!("{path}: {ran:#?}"));
        line.find(access)
            .unwrap_or_else(|| panic!("{access}: {ran:#?}"))
    };
    assert_eq!(
        [column("/usr", "read-only"), column("work", "writable")],
        [column(".ssh", "hidden"); 2],
        "{}",
        ran.stdout
    );
}

#[test]
fn explain_without_paths_gives_the_whole_policy_and_no_secret() {
    let home = Home::new().with_env("API_TOKEN", CANARY);
    for format in [&[][..], &["--json"]] {
        let ran = home
            .bellglass(&["explain", "--profile", "workspace", "--memory-mb", "777"])
            .args(format)
            .run();
        for word in [
            "workspace",
            &home.abs(""),
            "writable",
            ".ssh",
            "hidden",
            "777",
        ] {
            assert!(ran.quiet().contains(word), "{word}: {}", ran.stdout);
        }
        assert!(!ran.stdout.contains(CANARY));
    }
    assert!(
        home.bellglass(&["explain", "--json"])
            .run()
            .json()
            .is_object()
    );
}

/// The values of `isolation` that this kernel can give.
pub fn isolations(home: &Home) -> Vec<&'static str> {
    let abi = home.reported(&[], "true").1["layers"]["landlock_abi"].as_u64();
    if have(abi >= Some(3), "Landlock ABI 3") {
        vec!["namespaces", "landlock"]
    } else {
        vec!["namespaces"]
    }
}

/// What `explain` says of each path, given the command that asks it.
#[track_caller]
fn accesses(mut explain: Command, paths: &[&str]) -> Vec<String> {
    let answer = explain.args(paths).run().json();
    answer["paths"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["access"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn explain_knows_a_read_only_mount_in_a_writable_root() {
    let home = Home::new();
    home.write("disc/file", "");
    home.mkdir("disc/open");
    let host = home.imitate("mount --bind -o ro disc disc; mount -t tmpfs open disc/open");
    host.inside_with(&[], "touch disc/file").failed(READ_ONLY);
    host.inside_with(&[], "touch disc/open/new new").quiet();
    for isolation in isolations(&home) {
        let explain =
            || host.wrap(&home.bellglass(&["explain", "--json", "--isolation", isolation]));
        let paths = ["disc", "disc/file", "disc/new", "disc/open/new", "new"];
        assert_eq!(
            accesses(explain(), &paths),
            [
                "read-only",
                "read-only",
                "read-only",
                "writable",
                "writable"
            ]
        );
        let whole = explain().run().json();
        let row = whole["paths"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["path"] == home.abs("disc"));
        assert!(
            row.is_some_and(|row| row["access"] == "read-only"),
            "{whole:#}"
        );
    }
}

#[test]
fn explain_knows_the_commands_descriptors() {
    let home = Home::new();
    for isolation in isolations(&home) {
        let ran = home.inside_with(
            &["--isolation", isolation],
            "cat /dev/stdin; echo out > /dev/stdout",
        );
        assert_eq!(ran.quiet(), "out\n");
        let explain = home.bellglass(&["explain", "--json", "--isolation", isolation]);
        let paths = [
            "/dev/stdin",
            "/dev/stdout",
            "/dev/stderr",
            "/dev/fd/1",
            "/dev/fd/7",
        ];
        assert_eq!(
            accesses(explain, &paths),
            ["read-only", "writable", "writable", "writable", "hidden"]
        );
    }
}

#[test]
fn explain_refuses_what_run_refuses() {
    let home = Home::new();
    let run = home.inside_with(&["--bind", "missing"], "echo started");
    let explain = home.bellglass(&["explain", "--bind", "missing", "."]).run();
    explain.refused(&["missing"]);
    assert_eq!(explain.stderr, run.stderr);
}

fn failures(diagnosis: &Value) -> Vec<&Value> {
    diagnosis["checks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["status"] == "fail")
        .collect()
}

#[test]
fn doctor_passes_on_a_working_host_and_leaves_nothing() {
    for home in Home::each() {
        let before = home.outside("find .. | sort");
        for profile in ["restricted", "workspace", "network"] {
            let ran = home
                .bellglass(&["doctor", "--json", "--profile", profile])
                .run();
            ran.quiet();
            let diagnosis = ran.json();
            assert_eq!(
                (&diagnosis["ok"], failures(&diagnosis).len()),
                (&Value::Bool(true), 0),
                "{diagnosis:#}"
            );
            let checks = diagnosis["checks"].as_array().unwrap();
            assert!(checks.len() >= 3, "{diagnosis:#}");
            for check in checks {
                assert!(
                    ["name", "detail", "fix"]
                        .iter()
                        .all(|key| check.get(key).is_some()),
                    "{check}"
                );
                assert!(
                    check["status"] == "ok" || check["status"] == "warn",
                    "{check}"
                );
            }
        }
        assert!(home.bellglass(&["doctor"]).run().quiet().lines().count() >= 3);
        assert_eq!(home.outside("find .. | sort").ok(), before.ok());
    }
}

#[test]
fn doctor_fails_for_settings_that_no_sandbox_starts_with() {
    let ran = Home::new()
        .bellglass(&["doctor", "--json", "--bind", "missing"])
        .run();
    assert_eq!((ran.code, &ran.json()["ok"]), (1, &Value::Bool(false)));
    assert!(
        failures(&ran.json())[0].to_string().contains("missing"),
        "{ran:?}"
    );
}

/// On the host that `on_host` gives, a run is refused, and `doctor` fails with `words` and a remedy.
#[track_caller]
fn assert_diagnosed(home: &Home, on_host: impl Fn(Command) -> Command, words: &[&str]) {
    on_host(home.sandboxed(&[], "echo started; touch made"))
        .run()
        .refused(&[]);
    assert!(!home.exists("made"));

    let ran = on_host(home.bellglass(&["doctor", "--json"])).run();
    let diagnosis = ran.json();
    assert_eq!(
        (ran.code, &diagnosis["ok"]),
        (1, &Value::Bool(false)),
        "{diagnosis:#}"
    );
    let names_it = |check: &&Value| words.iter().all(|word| check.to_string().contains(word));
    let failure = failures(&diagnosis)
        .into_iter()
        .find(names_it)
        .unwrap_or_else(|| panic!("{words:?}: {diagnosis:#}"));
    assert!(
        failure["fix"].as_str().is_some_and(|fix| !fix.is_empty()),
        "{failure}"
    );
}

#[test]
fn doctor_names_the_sysctl_that_forbids_user_namespaces() {
    for home in Home::each() {
        let host = home.imitate("echo 0 > /proc/sys/user/max_user_namespaces");
        assert_diagnosed(
            &home,
            |command| host.wrap(&command),
            &["user.max_user_namespaces"],
        );
    }
}

#[test]
fn doctor_names_a_containers_filter() {
    let filtered = |mut command| {
        refuse_user_namespaces(&mut command);
        command
    };
    assert_diagnosed(&Home::new(), filtered, &["seccomp"]);
}

#[test]
fn partly_covered_proc_is_named_and_the_hosts_is_never_shown_instead() {
    let home = Home::new();
    let host = home.imitate("mount --bind /dev/null /proc/cmdline");
    let script = format!("ls /proc/{}/status", std::process::id());
    host.outside(&script).ok();
    host.inside_with(&[], &script)
        .said(&["/proc"])
        .failed(ABSENT);

    let diagnosis = host.bellglass(&["doctor", "--json"]).json();
    let has_remedy =
        |check: &Value| check["status"] != "ok" && check["fix"].to_string().contains("systempaths");
    assert!(
        diagnosis["checks"]
            .as_array()
            .unwrap()
            .iter()
            .any(has_remedy),
        "{diagnosis:#}"
    );
}

#[test]
fn doctor_names_an_old_kernel() {
    if !have_tools(&["setarch"]) {
        return;
    }
    let home = Home::new();
    let old = |inner: Command| {
        let mut command = home.command("setarch");
        command
            .arg("--uname-2.6")
            .arg(inner.get_program())
            .args(inner.get_args());
        command
    };
    assert_diagnosed(&home, old, &["2.6", "5.14"]);
}
