//! FUSE mounts that never answer, stall or are disconnected.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::support::{
    CANARY, Fuse, FuseMounts, Home, PATH, Run, have_tools, wait_until, with_fuse,
};

#[test]
fn test_server_answers_stalls_recovers_and_disconnects() {
    with_fuse(|mounts| {
        let home = Home::new();
        home.write("nas/dir/file", "text");
        let nas = mounts.never_answering(&home.path("nas"));
        assert_eq!(home.outside("timeout 0.1 ls nas").code, 124);
        nas.recover();
        assert_eq!(home.outside("ls nas; cat nas/*/*").ok(), "dir\ntext");
        nas.fail_with(libc::ESTALE);
        home.outside("ls nas").failed("Stale file handle");
        nas.stall();
        let script = "cat nas/dir/file > ../read 2>&1 & sleep 0.1; cat ../read";
        assert_eq!(home.outside(script).ok(), "");
        nas.recover();
        wait_until("the read ends", || home.read("../read") == "text");
        nas.disconnect();
        home.outside("ls nas").failed("not connected");
    });
}

const MODES: [&[&str]; 4] = [
    &[],
    &["--preset", "build"],
    &["--hide-pattern", "*.key"],
    &["--isolation", "landlock"],
];

/// The helper processes in this thread's mount namespace that still wait.
fn waiting_helpers() -> Vec<PathBuf> {
    let ours = fs::read_link("/proc/thread-self/ns/mnt").unwrap();
    let processes = fs::read_dir("/proc")
        .unwrap()
        .map(|dir| dir.unwrap().path());
    processes
        .filter(|dir| fs::read_link(dir.join("ns/mnt")).is_ok_and(|theirs| theirs == ours))
        .filter(|dir| fs::read(dir.join("comm")).is_ok_and(|name| name.starts_with(b"probe-")))
        .collect()
}

/// Puts a mount at each kind of place, and runs everything beside them. The server disconnects after a minute, so the
/// messages also show that nothing waited.
fn nothing_is_stopped_by(outage: &str, fail: impl Fn(&FuseMounts, &Path) -> Fuse + Send) {
    with_fuse(move |mounts| {
        if !have_tools(&["git"]) {
            return;
        }
        let home = Home::new();
        let path = format!("{}:{PATH}", home.abs("../tools/bin"));
        let home = home.with_env("PATH", path);
        home.outside("git init -q").ok();
        let places = [
            "~/nas",
            "~/Documents/nas",
            "~/.cargo",
            "~/.aws",
            "~/.cache/nas",
            "../tools",
            "../nas",
            "a/b/c/d/e/f/nas",
        ];
        let _mounts = places.map(|place| fail(mounts, &home.mkdir(place)));
        for flags in MODES {
            println!("{flags:?}");
            let ran = home.inside_with(flags, "echo started");
            assert_eq!(ran.ok(), "started\n");
            ran.said(&[&home.abs("~/.cargo"), outage, "is covered"]);
            ran.said(&[&home.abs("../tools"), outage, "is covered"]);
        }
        let explained = home.bellglass(&["explain", &home.abs("~/.cargo/x")]).run();
        assert!(explained.ok().contains("stalled or dead"), "{explained:?}");
        home.bellglass(&["doctor"]).run().ok();
    });
}

#[test]
fn stalled_mount_stops_no_launch() {
    nothing_is_stopped_by("does not answer", |mounts, point| {
        let mount = mounts.serve(point);
        mount.stall();
        mount
    });
}

#[test]
fn disconnected_mount_stops_no_launch() {
    nothing_is_stopped_by("ENOTCONN", |mounts, point| {
        let mount = mounts.serve(point);
        mount.disconnect();
        mount
    });
}

#[test]
fn stale_mount_stops_no_launch() {
    nothing_is_stopped_by("ESTALE", |mounts, point| {
        let mount = mounts.serve(point);
        mount.fail_with(libc::ESTALE);
        mount
    });
}

#[test]
fn secret_stays_hidden_when_its_mount_recovers() {
    with_fuse(|mounts| {
        for (flags, place, secret) in [
            (MODES[0], "~/.cargo", "~/.cargo/credentials.toml"),
            (MODES[2], "nas", "nas/a.key"),
            (MODES[3], "~/.cargo", "~/.cargo/credentials.toml"),
        ] {
            let home = Home::new();
            home.write(secret, CANARY);
            let mount = mounts.never_answering(&home.path(place));
            let script = format!("echo started; read line; cat {secret}");
            let running = home.sandboxed(flags, &script).stdin(Stdio::piped()).start();
            running.wait_for("started");
            mount.recover();
            assert_eq!(home.outside(&format!("cat {secret}")).ok(), CANARY);
            let ran = running.finish();
            ran.said(&["does not answer", "is covered"]).failed("cat: ");
            assert_eq!(ran.stdout, "started\n");
        }
    });
}

#[test]
fn healthy_home_and_project_work_and_hide_their_secrets() {
    with_fuse(|mounts| {
        let home = Home::new();
        home.write("~/notes", "home ");
        home.write("file", "project");
        let _mounts = [home.path("~"), home.work()].map(|point| mounts.serve(&point));
        let workdir = home.abs(".");
        for flags in MODES {
            let flags = [flags, &["--workdir", &workdir]].concat();
            let ran = home.inside_with(&flags, "cat ~/notes file");
            assert_eq!(ran.ok(), "home project");
            assert!(!ran.stderr.contains("covered"), "{ran:?}");
            home.assert_denied(&flags, "cat ~/.ssh/id_ed25519", "cat: ");
        }
    });
}

#[test]
fn needed_mount_is_refused_and_one_bare_helper_waits_for_it() {
    with_fuse(|mounts| {
        let home = Home::new();
        let (nas, dir) = (home.abs("../nas"), home.abs("../nas/dir"));
        home.mkdir(&dir);
        let mount = mounts.serve(nas.as_ref());
        home.inside_with(&["--workdir", &dir], "true").quiet();
        mount.stall();
        for (flag, key) in [
            ("--workdir", "`workdir`"),
            ("--scratch", "`scratch`"),
            ("--root", "`root`"),
        ] {
            home.inside_with(&[flag, &dir], "true").refused(&[
                &nas,
                "does not answer",
                "unmount",
                key,
            ]);
        }
        let mut in_home = home.sandboxed(&["--no-config"], "true");
        in_home.env("HOME", &dir).run().refused(&[&nas, "set HOME"]);
        let mut in_config = home.sandboxed(&[], "true");
        in_config
            .env("XDG_CONFIG_HOME", &dir)
            .run()
            .refused(&[&nas, "--no-config"]);

        let helpers = waiting_helpers();
        assert_eq!(helpers.len(), 1);
        // Its own socket.
        assert_eq!(fs::read_dir(helpers[0].join("fd")).unwrap().count(), 1);
        mount.recover();
        wait_until("the helper ends", || waiting_helpers().is_empty());
        home.inside_with(&["--workdir", &dir], "true").quiet();
    });
}

#[test]
fn session_covers_a_mount_that_stalls_later() {
    with_fuse(|mounts| {
        let home = Home::new();
        let runtime_dir = home.mkdir("../run");
        let home = home.with_env("XDG_RUNTIME_DIR", runtime_dir);
        home.write("nas/a.key", CANARY);
        home.write("nas/file", "text");
        let mount = mounts.serve(&home.path("nas"));
        let session = |args: &[&str]| home.bellglass(&[&["session"], args].concat()).run();
        let exec = |script| session(&["exec", "s", "--", "sh", "-c", script]);
        session(&["start", "s", "--hide-pattern", "*.key"]).ok();
        let before = exec("cat nas/*");
        mount.stall();
        let during = exec("ls nas; echo started");
        mount.recover();
        let after = exec("cat nas/a.key");
        let stopped = session(&["stop", "s"]);
        assert_eq!((before.ok(), during.ok()), ("text", "started\n"));
        after.failed("No such file");
        stopped.ok();
    });
}
