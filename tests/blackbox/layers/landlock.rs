//! Landlock as an independent layer, on every ABI.

use super::{kernel_abi, not_enforced, with_abi};
use crate::support::{Home, Run, binary, have, have_test_hooks, have_tools, text};

/// Before this ABI, file rules would break renames between directories, so there are none.
const FILE_RULES_ABI: u64 = 2;

fn with_writable_mounts(home: Home) -> Home {
    home.with_env("BELLGLASS_TEST_WRITABLE_MOUNTS", "1")
}

/// Each changes something outside, and needs Landlock of this ABI to be stopped.
const WRITES: &[(&str, u64)] = &[
    ("echo x >> ../outside/file", 2),
    ("touch ../outside/new", 2),
    ("mkdir ../outside/directory", 2),
    ("ln -s file ../outside/link", 2),
    ("mkfifo ../outside/pipe", 2),
    ("ln -s ../outside/file link && echo x >> link", 2),
    ("echo x >> ~/.bashrc", 2),
    ("perl -e 'truncate q(../outside/file), 0 or die $!'", 3),
    ("mv ../outside/file ../outside/moved", 2),
    ("rm -f ../outside/other", 2),
];

fn with_files_outside(home: Home) -> Home {
    for path in ["../outside/file", "../outside/other", "~/.bashrc"] {
        home.write(path, "untouched");
    }
    home
}

#[test]
fn landlock_alone_stops_writes_on_every_abi_that_has_file_rules() {
    if !have_test_hooks()
        || !have(kernel_abi() >= FILE_RULES_ABI, "Landlock")
        || !have_tools(&["perl"])
    {
        return;
    }
    for home in Home::each() {
        let mut home = with_files_outside(with_writable_mounts(home));
        for abi in FILE_RULES_ABI..=kernel_abi() {
            home = with_abi(home, abi);
            for (script, _) in WRITES.iter().filter(|(_, first_abi)| abi >= *first_abi) {
                home.inside(&format!("rm -f link; {script}"))
                    .failed("Permission denied");
            }
            home.inside_with(&["--profile", "restricted"], "touch new")
                .failed("Permission denied");
        }
        assert_eq!(home.read("../outside/file"), "untouched");
        // With the mounts left writable, only Landlock can stop the write.
        for (script, _) in WRITES {
            home.inside_with(&["--landlock", "off"], &format!("rm -f link; {script}"))
                .ok();
        }
    }
}

#[test]
fn the_mounts_alone_stop_the_same_writes() {
    if !have_tools(&["perl"]) {
        return;
    }
    for home in Home::each().map(with_files_outside) {
        for (script, _) in WRITES {
            home.assert_denied(
                &["--landlock", "off"],
                &format!("rm -f link; {script}"),
                "Read-only file system",
            );
        }
    }
}

#[test]
fn ordinary_file_work_is_the_same_on_every_abi() {
    if !have_test_hooks() || !have_tools(&["perl", "script"]) {
        return;
    }
    // `mv` would hide a refused rename by copying.
    let work = r#"for root in . /tmp /dev/shm ../data; do
            (cd $root && mkdir a b && echo x > a/f && perl -e 'rename "a/f", "b/f" and link "b/f", "a/g" or die $!' &&
             perl -e 'rename "b", "a/b" and truncate "a/g", 0 or die $!' && mkfifo a/p && ln -s g a/l && rm -r a) || exit
        done
        echo x > /dev/null && echo name > /proc/self/comm && script -qec 'test -t 0' /dev/null"#;
    for abi in 0..=kernel_abi() {
        let home = with_abi(Home::new(), abi);
        home.mkdir("../data");
        home.inside_with(&["--bind", &format!("{}:rw", home.abs("../data"))], work)
            .quiet();
    }
}

#[test]
fn dev_stdout_works_when_it_is_a_host_file_on_every_abi() {
    if !have_test_hooks() {
        return;
    }
    for abi in 0..=kernel_abi() {
        let home = with_abi(Home::new(), abi);
        let inner = "echo old > /dev/stdout; echo out > /dev/stdout; echo err >> /dev/stderr";
        home.outside(&format!(
            "{} run -- sh -c '{inner}' > ../out 2> ../err",
            text(binary())
        ))
        .quiet();
        assert_eq!(
            (home.read("../out"), home.read("../err")),
            ("out\n".into(), "err\n".into()),
            "ABI {abi}"
        );
    }
}

#[test]
fn the_report_gives_the_abi_in_force() {
    if !have_test_hooks() || !have(kernel_abi() >= 3, "Landlock") {
        return;
    }
    let report = |abi, flags: &[&str]| {
        let (ran, report) = with_abi(Home::new(), abi).reported(flags, "true");
        ran.quiet();
        (
            report["layers"]["landlock_abi"].as_u64().unwrap(),
            not_enforced(&report),
        )
    };
    assert_eq!(report(3, &[]).0, 3);
    assert_eq!(report(3, &["--landlock", "required"]).0, 3);
    assert_eq!(report(3, &["--landlock", "off"]).0, 0);
    for abi in 0..FILE_RULES_ABI {
        let (in_force, missing) = report(abi, &[]);
        assert!(
            in_force == 0 && missing.contains("landlock"),
            "ABI {abi}: {in_force} {missing}"
        );
    }
}

#[test]
fn required_is_refused_where_there_are_no_file_rules() {
    if !have_test_hooks() {
        return;
    }
    for abi in 0..FILE_RULES_ABI {
        let home = with_abi(Home::new(), abi);
        home.inside_with(&["--landlock", "required"], "touch started")
            .refused(&["Landlock", "auto"]);
        assert!(!home.exists("started"));
    }
}

#[test]
fn doctor_warns_of_a_kernel_without_landlock() {
    if !have_test_hooks() {
        return;
    }
    let diagnosis = with_abi(Home::new(), 0)
        .bellglass(&["doctor", "--json"])
        .run()
        .json();
    let status_of = |layer: &str| {
        let is_row = |check: &&serde_json::Value| {
            check["name"]
                .as_str()
                .unwrap()
                .to_lowercase()
                .contains(layer)
        };
        diagnosis["checks"]
            .as_array()
            .unwrap()
            .iter()
            .find(is_row)
            .map(|check| check["status"].clone())
    };
    assert_eq!(diagnosis["ok"], true, "{diagnosis}");
    assert_eq!(status_of("landlock"), Some("warn".into()), "{diagnosis}");
    assert_eq!(status_of("seccomp"), Some("ok".into()), "{diagnosis}");
}

#[test]
fn bad_values_are_refused() {
    let home = Home::new();
    home.inside_with(&["--landlock", "requird"], "true")
        .refused(&["landlock", "required"]);
    home.inside_with(&["--seccomp", "perhaps"], "true")
        .refused(&["seccomp"]);
}
