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
        for file in ["~/.tool/file", "~/.bashrc", "private/file", "Makefile", "../out/file"] {
            home.write(file, "content");
        }
        home.symlink("to-keys", "~/.ssh");
        let mut command = home.bellglass(&["explain", "--json", "--hide", "private", "--protect", "Makefile"]);
        let ran = command.args(["--bind", "../out:rw"]).args(cases.map(|(path, _)| path)).run();
        ran.quiet();
        let answer = ran.json();
        assert_eq!(answer["paths"].as_array().unwrap().len(), cases.len());
        for (entry, (path, access)) in answer["paths"].as_array().unwrap().iter().zip(cases) {
            assert_eq!(entry["access"], access, "{path}: {entry}");
            assert!(entry["path"].is_string() && !entry["rule"].as_str().unwrap().is_empty(), "{entry}");
        }
    }
}

#[test]
fn explain_prints_a_line_per_path_in_columns() {
    let home = Home::new();
    let ran = home.bellglass(&["explain", "~/.ssh", "/usr", "."]).run();
    let column = |path: &str, access: &str| {
        let line = ran.quiet().lines().find(|line| line.contains(path)).unwrap_or_else(|| panic!("{path}: {ran:#?}"));
        line.find(access).unwrap_or_else(|| panic!("{access}: {ran:#?}"))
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
        let ran = home.bellglass(&["explain", "--profile", "workspace", "--memory-mb", "777"]).args(format).run();
        for word in ["workspace", &home.abs(""), "writable", ".ssh", "hidden", "777"] {
            assert!(ran.quiet().contains(word), "{word}: {}", ran.stdout);
        }
        assert!(!ran.stdout.contains(CANARY));
    }
    assert!(home.bellglass(&["explain", "--json"]).run().json().is_object());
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
    diagnosis["checks"].as_array().unwrap().iter().filter(|check| check["status"] == "fail").collect()
}

#[test]
fn doctor_passes_on_a_working_host_and_leaves_nothing() {
    for home in Home::each() {
        let before = home.outside("find .. | sort");
        for profile in ["restricted", "workspace", "network"] {
            let ran = home.bellglass(&["doctor", "--json", "--profile", profile]).run();
            ran.quiet();
            let diagnosis = ran.json();
            assert_eq!((&diagnosis["ok"], failures(&diagnosis).len()), (&Value::Bool(true), 0), "{diagnosis:#}");
            let checks = diagnosis["checks"].as_array().unwrap();
            assert!(checks.len() >= 3, "{diagnosis:#}");
            for check in checks {
                assert!(["name", "detail", "fix"].iter().all(|key| check.get(key).is_some()), "{check}");
                assert!(check["status"] == "ok" || check["status"] == "warn", "{check}");
            }
        }
        assert!(home.bellglass(&["doctor"]).run().quiet().lines().count() >= 3);
        assert_eq!(home.outside("find .. | sort").ok(), before.ok());
    }
}

#[test]
fn doctor_fails_for_settings_that_no_sandbox_starts_with() {
    let ran = Home::new().bellglass(&["doctor", "--json", "--bind", "missing"]).run();
    assert_eq!((ran.code, &ran.json()["ok"]), (1, &Value::Bool(false)));
    assert!(failures(&ran.json())[0].to_string().contains("missing"), "{ran:?}");
}

/// On the host that `on_host` gives, a run is refused, and `doctor` fails with `words` and a remedy.
#[track_caller]
fn assert_diagnosed(home: &Home, on_host: impl Fn(Command) -> Command, words: &[&str]) {
    on_host(home.sandboxed(&[], "echo started; touch made")).run().refused(&[]);
    assert!(!home.exists("made"));

    let ran = on_host(home.bellglass(&["doctor", "--json"])).run();
    let diagnosis = ran.json();
    assert_eq!((ran.code, &diagnosis["ok"]), (1, &Value::Bool(false)), "{diagnosis:#}");
    let names_it = |check: &&Value| words.iter().all(|word| check.to_string().contains(word));
    let failure = failures(&diagnosis).into_iter().find(names_it).unwrap_or_else(|| panic!("{words:?}: {diagnosis:#}"));
    assert!(failure["fix"].as_str().is_some_and(|fix| !fix.is_empty()), "{failure}");
}

#[test]
fn doctor_names_the_sysctl_that_forbids_user_namespaces() {
    for home in Home::each() {
        let host = home.imitate("echo 0 > /proc/sys/user/max_user_namespaces");
        assert_diagnosed(&home, |command| host.wrap(&command), &["user.max_user_namespaces"]);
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
    host.inside_with(&[], &script).said(&["/proc"]).failed(ABSENT);

    let diagnosis = host.bellglass(&["doctor", "--json"]).json();
    let has_remedy = |check: &Value| check["status"] != "ok" && check["fix"].to_string().contains("systempaths");
    assert!(diagnosis["checks"].as_array().unwrap().iter().any(has_remedy), "{diagnosis:#}");
}

#[test]
fn doctor_names_an_old_kernel() {
    if !have_tools(&["setarch"]) {
        return;
    }
    let home = Home::new();
    let old = |inner: Command| {
        let mut command = home.command("setarch");
        command.arg("--uname-2.6").arg(inner.get_program()).args(inner.get_args());
        command
    };
    assert_diagnosed(&home, old, &["2.6", "5.14"]);
}
