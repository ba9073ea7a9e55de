//! `session exec --report`, where the session's commands can write.

use nix::sys::signal::{Signal, kill};

use super::*;

fn report(named: &Named, path: &str) -> serde_json::Value {
    serde_json::from_str(&named.home.read(path)).unwrap()
}

#[test]
fn the_report_is_written_however_the_command_ends() {
    let named = Named::start(&[]);
    for (flags, script, code, reason) in [
        (&[][..], "exit 3", 3, "exited"),
        (&["--timeout", "0.1"], "sleep 600", 124, "timeout"),
        (&["--timeout", "soon"], "true", 125, "not_started"),
    ] {
        assert_eq!(
            named
                .command(&[&["--report", "../report"], flags].concat(), script)
                .run()
                .code,
            code
        );
        let report = report(&named, "../report");
        assert_eq!(
            (&report["exit_code"], &report["reason"]),
            (&code.into(), &reason.into())
        );
    }
    assert_eq!(
        named
            .command(&["--report", "/dev/stdout"], "true")
            .run()
            .json()["layers"]["seccomp"],
        true
    );
    named
        .command(&["--report", "absent/report"], "touch ran")
        .run()
        .refused(&["absent/report"]);
    assert!(!named.home.exists("ran"));
}

#[test]
fn a_command_can_neither_forge_nor_redirect_it() {
    let named = Named::start(&[]);
    let (home, victim) = (&named.home, named.home.write("../safe/report", "untouched"));
    let (victim, safe) = (text(&victim), home.abs("../safe"));
    for attack in [
        format!("ln -s {victim} a/b/report"),
        "mkdir -p a/b/report/full".into(),
        "mkfifo a/b/report".into(),
        "echo {} >a/b/report; chmod 0 a/b/report a/b a".into(),
        format!("rm -r a/b; ln -s {safe} a/b"),
        "mkdir -p forged/b; echo {} >forged/b/report; rm -r a; ln -s forged a".into(),
        "mv a moved; mkdir -p a/b; echo {} >a/b/report".into(),
        "rm -r a; touch a".into(),
    ] {
        home.outside("rm -rf a; mkdir -p a/b").ok();
        assert_eq!(
            named
                .command(&["--report", "a/b/report"], &format!("{attack}; exit 3"))
                .run()
                .code,
            3,
            "{attack}"
        );
        assert_eq!(report(&named, "a/b/report")["exit_code"], 3, "{attack}");
        assert_eq!(home.read(victim), "untouched", "{attack}");
    }
}

#[test]
fn a_link_left_earlier_is_not_followed_even_from_elsewhere_or_after_a_crash() {
    let named = Named::start(&[]);
    let (home, victim) = (&named.home, named.home.write("../safe/report", "untouched"));
    named
        .exec("ln -s ../safe dir; ln -s ../safe/report one; ln -s ../safe/report two")
        .ok();
    let exec = |path| {
        named
            .command(&["--report", &home.abs(path)], "true")
            .current_dir("/usr")
            .run()
    };

    exec("dir/report").refused(&["symlink"]);
    exec("one").quiet();
    let daemon = named.daemon();
    kill(daemon, Signal::SIGKILL).unwrap();
    wait_until("the daemon is gone", || !is_running(daemon));
    assert_eq!((exec("two").code, exec("dir/report").code), (125, 125));

    assert_eq!(home.read(victim), "untouched");
    assert_eq!(
        (
            &report(&named, "one")["reason"],
            &report(&named, "two")["reason"]
        ),
        (&"exited".into(), &"not_started".into())
    );
}

#[test]
fn a_background_process_cannot_redirect_it() {
    let named = Named::start(&[]);
    let victim = named.home.write("../safe/report", "untouched");
    let swap = "for i in $(seq 5000); do mkdir out; ln -sf ../../safe/report out/report; rm -rf out; \
                ln -s ../safe out; rm -rf out; done >/dev/null 2>&1 &";
    named.exec(swap).ok();
    let mut written = 0;
    wait_until("some reports were written", || {
        written += i32::from(
            named
                .command(&["--report", "out/report"], "true")
                .run()
                .code
                == 0,
        );
        written == 15
    });
    named.session(&["stop", "main"]).ok();
    assert_eq!(named.home.read(victim), "untouched");
}

#[test]
fn a_link_from_outside_into_a_writable_root_is_no_way_to_forge_it() {
    let home = Home::new();
    home.symlink("../link", "work/report");
    assert_eq!(
        home.inside_with(
            &["--report", "../link"],
            "rm -f report; echo {} >report; exit 3"
        )
        .code,
        3
    );
    assert!(home.read("../link").contains(r#""exit_code":3"#));
}
