//! File access in Landlock-only mode.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::signal::Signal;

use super::*;

#[test]
fn hidden_and_denied_paths_can_be_neither_read_nor_listed() {
    for home in homes() {
        for path in [
            "~/.tool/token",
            "~/.cargo/credentials.toml",
            "../data/secret",
            "../data/vault/key",
        ] {
            home.write(path, CANARY);
        }
        let flags = landlock_and(&["--hide", "../data/secret"]);
        for script in [
            "cat ~/.ssh/id_ed25519",
            "ls ~/.ssh",
            "cat ~/.tool/token",
            "ls ~/.tool",
            "ls ~",
            "ls /tmp",
        ] {
            home.assert_denied(&flags, script, DENIED);
        }
        home.assert_denied(&flags, "cat ~/.cargo/credentials.toml", DENIED);
        home.assert_denied(&flags, "cat ../data/secret", DENIED);
        // A directory that hides only files can still be listed.
        let script =
            "ls ~/.cargo ../data/vault | grep -c -e credentials -e key; cat ../data/vault/key";
        assert_eq!(
            home.inside_with(&flags, script).quiet(),
            format!("2\n{CANARY}")
        );
    }
}

#[test]
fn store_behind_a_closed_directory_stays_closed_when_that_opens() {
    for home in homes().take(1) {
        home.write("~/.cargo/credentials.toml", CANARY);
        home.outside("chmod 0 ~/.cargo").ok();
        let script =
            "echo started; until [ -e go ]; do sleep 0.02; done; cat ~/.cargo/credentials.toml";
        let running = home.sandboxed(LANDLOCK, script).start();
        running.wait_for("started");
        home.outside("chmod 700 ~/.cargo; touch go").ok();
        running.finish().failed(DENIED);
    }
}

#[test]
fn second_mount_of_a_closed_directory_does_not_open_the_first() {
    for home in homes() {
        let host = home.imitate("mkdir -p ../again; mount --bind ~ ../again");
        assert_eq!(host.outside("cat ../again/.npmrc").ok(), CANARY);
        host.inside_with(LANDLOCK, "cat ~/.npmrc || cat ../again/.npmrc")
            .failed(DENIED);
    }
}

#[test]
fn metadata_changes_only_in_the_writable_roots() {
    for home in homes_old_and_new() {
        let outside = home.write("../outside/file", "");
        home.symlink("link", &outside);
        let stamp = || {
            fs::metadata(&outside)
                .map(|status| (status.ctime(), status.ctime_nsec()))
                .unwrap()
        };
        let attempts = [
            "chmod 600 ../outside/file",
            "chmod 600 link",
            "chmod 750 ~/.ssh",
            "chmod 600 /proc/self/fd/3 3< ../outside/file",
            "touch -c -d 2001-01-01 ../outside/file",
            "chgrp $(id -g) ../outside/file",
        ];
        for script in attempts {
            let before = stamp();
            home.inside_with(LANDLOCK, script).failed(DENIED);
            assert_eq!(stamp(), before, "{script}");
            home.outside(script).ok();
        }
        let script = "mkdir d; touch d/f /dev/null; chmod 751 d/f; touch -d @1000 d/f; touch -h -d @2000 link; \
            chown -h $(id -u) link d/f; cp -a d $TMPDIR/e; tar c d | tar x -C $TMPDIR; chmod 700 /dev/fd/3 /dev/fd/3/. 3< d; \
            stat -c '%a %Y' $TMPDIR/e/f $TMPDIR/d/f link; stat -c %a d";
        assert_eq!(
            home.inside_with(LANDLOCK, script).quiet(),
            "751 1000\n751 1000\n777 2000\n700\n"
        );
        home.assert_denied(
            &landlock_and(&["--profile", "restricted"]),
            "chmod 700 d/f",
            DENIED,
        );
    }
}

#[test]
fn calls_by_descriptor_and_attributes_behave_as_outside() {
    if !have_tools(&["python3"]) {
        return;
    }
    let program = r#"
import errno, os, sys
path = sys.argv[1]
fd = os.open(path, os.O_RDONLY)
for action in [
    lambda: os.fchmod(fd, 0o640),
    lambda: os.fchown(fd, -1, os.getgid()),
    lambda: os.utime(fd, (5, 7)),
    lambda: os.setxattr(fd, "user.a", b"1" * 900),
    lambda: os.setxattr(path, "user.b", b""),
    lambda: os.removexattr(path, "user.b", follow_symlinks=False),
    lambda: os.removexattr(fd, "user.missing"),
    lambda: os.chmod(path + "/x", 0),
    lambda: os.chmod("", 0),
    lambda: os.fchmod(99, 0),
]:
    try:
        action()
    except OSError as error:
        print(errno.errorcode[error.errno], end=" ")
status = os.stat(fd)
print(oct(status.st_mode), status.st_mtime == 7, [len(os.getxattr(fd, name)) for name in os.listxattr(fd)])
"#;
    for home in homes() {
        home.write("probe.py", program);
        for path in &["a", "b", "../c"] {
            home.write(path, "");
        }
        assert_eq!(
            home.inside_with(LANDLOCK, "python3 probe.py a").quiet(),
            home.outside("python3 probe.py b").ok()
        );
        let refused = home.inside_with(LANDLOCK, "python3 probe.py ../c");
        assert_eq!(
            refused.quiet(),
            format!(
                "{}ENOTDIR ENOENT EBADF 0o100644 False []\n",
                "EACCES ".repeat(7)
            )
        );
    }
}

#[test]
fn temporary_directory_is_private_and_goes_whatever_is_left_in_it() {
    for home in homes() {
        let kept = home.write("../kept/file", "");
        let script = r#"echo "$TMPDIR"; cd "$TMPDIR"; ln -s "$OLDPWD/../kept" link; mktemp > /dev/null
            mkdir -p closed/$(printf 'd/%.0s' $(seq 1500)); touch closed/f; chmod 0 closed ."#;
        let ran = home.sandboxed(LANDLOCK, script).env("TMPDIR", "/tmp").run();
        let dir = Path::new(ran.quiet().trim());
        assert!(
            dir.to_string_lossy().contains("bellglass-tmp-") && !dir.parent().unwrap().exists(),
            "{dir:?}"
        );
        assert!(kept.exists());

        let scratch = home.mkdir("../scratch");
        let ran = home.inside_with(
            &landlock_and(&["--scratch", text(&scratch)]),
            "echo $TMPDIR",
        );
        assert_eq!(ran.quiet().trim(), text(&scratch));
    }
}

#[test]
fn temporary_directory_is_kept_from_other_runs_and_swept_after_a_killed_caller() {
    for home in homes() {
        let word = unique_word();
        let running = home
            .sandboxed(
                LANDLOCK,
                &format!("echo x > $TMPDIR/f; echo $TMPDIR/f; sleep {word}"),
            )
            .start();
        let file = running.wait_for("/f\n").trim().to_owned();
        home.assert_denied(LANDLOCK, &format!("cat {file}"), DENIED);
        running.signal(Signal::SIGKILL);
        running.finish();
        wait_until("the tree has ended", || processes_with(&word).is_empty());
        home.inside_with(LANDLOCK, "true").quiet();
        wait_until("it is swept", || {
            !Path::new(&file).ancestors().nth(2).unwrap().exists()
        });
    }
}

#[test]
fn standard_streams_can_be_opened_by_name() {
    for home in homes() {
        let command = format!("{} run --isolation landlock -- sh -c", text(binary()));
        home.outside(&format!(
            "echo in | {command} 'cat /dev/stdin > /dev/stdout' > ../out"
        ))
        .quiet();
        assert_eq!(home.read("../out"), "in\n");
    }
}

#[test]
fn command_gets_a_terminal_of_its_own_and_can_open_no_other() {
    if !have_tools(&["script"]) {
        return;
    }
    for home in homes_old_and_new() {
        home.write("inner", "test $(tty) != $1 && echo by name > /dev/stdout && echo own > /dev/tty; echo other > $1");
        let line = format!(
            "{} run --isolation landlock -- sh inner $(tty)",
            text(binary())
        );
        let ran = home
            .command("script")
            .args(["-qec", &line, "/dev/null"])
            .run_with_input(b"");
        assert!(
            ran.stdout.contains("by name\r\nown\r\n") && ran.stdout.contains(DENIED),
            "{ran:#?}"
        );
    }
}

#[test]
fn a_setting_that_cannot_be_enforced_is_refused_by_name() {
    for home in homes().take(1) {
        home.write("sub/file", "");
        home.mkdir("../data");
        let (file, moved) = (
            home.abs("sub/file"),
            format!("{}:/mnt", home.abs("../data")),
        );
        let report = home.abs("sub/report.json");
        let unheld = [
            (["--hide", &file], "`hide`"),
            (["--protect", &file], "`protect`"),
            (["--bind", &file], "`binds`"),
            (["--bind", &moved], "`binds`"),
            (["--hide", "/proc/cpuinfo"], "`hide`"),
            (["--report", &report], "`--report`"),
            (["--root", "minimal"], "`root`"),
            (["--allow-host", "a.test"], "`allow_hosts`"),
            (["--relay", "80=127.0.0.1:9"], "`relays`"),
            (["--publish", "8080"], "`publish`"),
            (["--seccomp", "false"], "`seccomp`"),
            (["--landlock", "off"], "`landlock`"),
            (["--nested-userns", "true"], "`nested_userns`"),
            (["--tmp-mb", "5"], "`tmp_mb`"),
            (["--protect-git", "true"], "`protect_git`"),
            (["--hide-pattern", ".env*"], "`hide_patterns`"),
            (["--caches", "private"], "`caches`"),
        ];
        for (flags, key) in unheld {
            home.inside_with(&landlock_and(&flags), "touch ran")
                .refused(&[key, "isolation"]);
            let mut auto = home.sandboxed(
                &[&["--isolation", "auto"], &flags[..]].concat(),
                "touch ran",
            );
            if !["`relays`", "`publish`"].contains(&key) {
                refuse_user_namespaces(&mut auto)
                    .run()
                    .refused(&[key, "seccomp filter"]);
            }
        }
        if !have_test_hooks() {
            continue;
        }
        let old = home
            .sandboxed(LANDLOCK, "touch ran")
            .env("BELLGLASS_TEST_LANDLOCK_ABI", "2")
            .run();
        old.refused(&["isolation", "ABI 2", "6.2"]);
        assert!(!home.exists("ran"));
    }
}

#[test]
fn explain_agrees_with_what_a_command_can_do() {
    for home in homes() {
        let in_tmp = Home::under("/tmp".as_ref(), home.user());
        let files = [
            "f",
            "../beside",
            "../rw/f",
            "~/plain/f",
            "~/.bashrc",
            "~/.tool/f",
            "~/.cargo/credentials",
            "~/.cargo/f",
        ];
        let mut paths: Vec<_> = files.iter().map(|path| home.write(path, "")).collect();
        paths.extend([
            in_tmp.write("f", ""),
            home.symlink("to-key", "~/.npmrc"),
            home.path("~/.npmrc"),
        ]);
        paths.extend(["/etc/passwd", "/dev/null", "/dev/ptmx", "/proc/version"].map(Into::into));
        let paths: Vec<_> = paths.iter().map(|path| text(path)).collect();
        let flags = landlock_and(&["--bind", "../rw:rw"]);

        let explained = home
            .bellglass(&[&["explain", "--json"], &flags[..], &paths].concat())
            .run()
            .json();
        let explained = explained["paths"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["access"].as_str().unwrap());
        let script = r#"for f; do
            if (: >> "$f") 2>/dev/null; then echo writable; elif (: < "$f") 2>/dev/null; then echo read-only
            else echo hidden; fi; done"#;
        let found = home.sandboxed(&flags, script).arg("sh").args(&paths).run();
        assert_eq!(
            paths.iter().zip(explained).collect::<Vec<_>>(),
            paths.iter().zip(found.quiet().lines()).collect::<Vec<_>>()
        );
        assert!(
            ["writable", "read-only", "hidden"]
                .iter()
                .all(|access| found.stdout.contains(access))
        );
    }
}

#[test]
fn hints_tell_a_hidden_path_from_a_read_only_one_and_from_its_own_permissions() {
    for home in homes().take(1) {
        let tool = home.script("~/.tool/run", "#!/bin/sh\n");
        home.outside("mkdir ../data; touch ../closed; chmod 0 ../closed")
            .ok();
        let in_tmp = format!("touch /tmp/{}", unique_word());
        for (script, word) in [
            ("cat ~/.tool/run", "home_allow"),
            ("touch ../data/new", "--bind"),
            (&in_tmp, "TMPDIR"),
        ] {
            let (_, report) = home.reported(LANDLOCK, script);
            assert!(
                report["hint"].to_string().contains(word),
                "{script}: {report:#}"
            );
        }
        assert!(home.reported(LANDLOCK, "cat ../closed").1["hint"].is_null());
        home.bellglass(&["run", "--isolation", "landlock", text(&tool)])
            .run()
            .said(&["home_allow"]);
    }
}

#[test]
fn a_closed_terminal_cannot_be_opened_for_ioctl_alone() {
    if !have_tools(&["python3"]) {
        return;
    }
    let program = r#"
import ctypes, os, subprocess, sys
if sys.argv[1] == "open":
    libc, name = ctypes.CDLL(None), sys.argv[2].encode()
    flags = 3 | os.O_NOCTTY
    how = (ctypes.c_uint64 * 3)(flags, 0, 0)
    print(libc.open(name, flags) >= 0, libc.syscall(437, -100, name, how, ctypes.c_size_t(24)) >= 0)
else:
    subprocess.run([*sys.argv[1:], "python3", "probe.py", "open", os.ttyname(os.openpty()[1])])
"#;
    for home in homes_old_and_new() {
        home.write("probe.py", program);
        assert_eq!(home.outside("python3 probe.py env").quiet(), "True True\n");
        let ran = home.outside(&format!(
            "python3 probe.py {} run --isolation landlock --",
            text(binary())
        ));
        assert_eq!(ran.quiet(), "False False\n");
    }
}
