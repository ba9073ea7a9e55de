//! `root` and `devices`: what of the host's file system is there at all.

use std::fs;
use std::path::Path;

use crate::support::{CANARY, Home, Run, User, have, have_tools, text, which};

const MINIMAL: [&str; 2] = ["--root", "minimal"];

#[test]
fn a_minimal_root_shows_nothing_of_the_host_but_its_system() {
    for home in Home::each() {
        let files = ["../beside", "~/notes", "~/.bashrc"].map(|file| home.write(file, CANARY));
        for file in &files {
            let script = format!("cat {file:?}");
            assert_eq!(
                home.inside(&script).ok(),
                CANARY,
                "the default root shows it"
            );
            home.assert_denied(&MINIMAL, &script, "No such file");
            let explained = home
                .bellglass(&["explain", "--root", "minimal", "--json", text(file)])
                .run()
                .json();
            assert_eq!(explained["paths"][0]["access"], "hidden");
        }
        for path in ["/var/log", "/etc/shadow", "/etc/fstab"]
            .into_iter()
            .filter(|path| Path::new(path).exists())
        {
            home.assert_denied(&MINIMAL, &format!("ls -d {path}"), "No such file");
        }
    }
}

#[test]
fn a_minimal_root_has_the_working_directory_and_the_binds() {
    for home in Home::each() {
        let (data, notes) = (
            home.write("../data/file", "data "),
            home.write("~/notes", "notes"),
        );
        let moved = format!("{}:/srv/data", home.abs("../data"));
        let flags = [
            "--root",
            "minimal",
            "--bind",
            &moved,
            "--bind",
            text(&notes),
        ];
        home.inside_with(&flags, "cat /srv/data/file ~/notes > out")
            .quiet();
        assert_eq!(home.read("out"), "data notes");
        home.inside_with(&flags, "echo new >/srv/data/file")
            .failed("Read-only");
        assert_eq!(
            home.inside_with(&flags, "find . / /usr /etc -maxdepth 0 -writable")
                .quiet(),
            ".\n"
        );
        assert_eq!(home.read(data), "data ");
    }
}

#[test]
fn a_minimal_root_has_an_empty_home_of_its_own() {
    for home in Home::each() {
        let elsewhere = home.mkdir("../config");
        let home = home.with_env("XDG_CONFIG_HOME", elsewhere);
        let script = r#"find ~ -type f
            for directory in "$XDG_CONFIG_HOME" "$XDG_CACHE_HOME" "$XDG_DATA_HOME" "$XDG_STATE_HOME"; do
                case $directory in "$HOME"/*) mkdir -p "$directory" && touch "$directory/new" ;; *) exit 1 ;; esac
            done"#;
        assert_eq!(home.inside_with(&MINIMAL, script).quiet(), "");
        assert_eq!(home.outside("find ~ ../config -name new").ok(), "");
    }
}

#[test]
fn ordinary_programs_work_in_a_minimal_root() {
    if !have_tools(&["python3", "git", "awk", "getent"]) {
        return;
    }
    let script = r#"awk 'BEGIN { print "awk" }'; git init -q . && git status --short; id -un root; getent hosts localhost
        date +%Z; python3 -c 'import os, ssl; print(ssl.create_default_context().cert_store_stats(), os.cpu_count())'"#;
    for home in Home::each() {
        assert_eq!(
            home.inside_with(&MINIMAL, script).quiet(),
            home.outside(script).ok()
        );
    }
}

/// An image with a shell, an absolute symlink, and none of the directories that a sandbox mounts on.
fn unpack_image(home: &Home) -> Option<String> {
    let busybox = which("busybox").filter(|path| home.command("ldd").arg(path).run().code != 0);
    if !have(busybox.is_some(), "a static busybox") {
        return None;
    }
    home.script("../image/usr/bin/busybox", fs::read(busybox?).unwrap());
    home.symlink("../image/bin", "usr/bin");
    for name in ["sh", "cat", "ls", "touch"] {
        home.symlink(format!("../image/usr/bin/{name}"), "/usr/bin/busybox");
    }
    home.write("../image/etc/os-release", "ID=image\n");
    Some(home.abs("../image"))
}

#[test]
fn a_command_runs_in_an_image_and_leaves_it_as_it_was() {
    for home in Home::each() {
        let Some(image) = unpack_image(&home) else {
            return;
        };
        let listing = || {
            home.outside("find ../image -printf '%p %T@ %s\n' | sort")
                .ok()
                .to_owned()
        };
        let (before, data) = (listing(), home.write("../data", "data\n"));
        let flags = [
            "--root",
            &image,
            "--bind",
            &format!("{}:/etc/data", text(&data)),
        ];

        let script = "cat /etc/os-release /etc/data >out; touch /tmp/new ~/new; ls /proc/self/fd/0 /dev/null /tmp/new";
        assert_eq!(
            home.inside_with(&flags, script).quiet(),
            "/dev/null\n/proc/self/fd/0\n/tmp/new\n"
        );
        assert_eq!(home.read("out"), "ID=image\ndata\n");
        for path in ["/new", "/etc/new", "/etc/os-release", "/usr/bin/new"] {
            home.inside_with(&flags, &format!("touch {path}"))
                .failed("Read-only");
        }
        home.assert_denied(&flags, &format!("cat {data:?}"), "No such file");
        home.assert_denied(&flags, "cat ~/.ssh/id_ed25519", "No such file");
        assert_eq!(listing(), before);
    }
}

#[test]
fn the_command_is_looked_up_in_the_image() {
    let home = Home::new();
    let Some(image) = unpack_image(&home) else {
        return;
    };
    home.script("../image/usr/bin/greet", "#!/bin/sh\necho hello\n");
    assert_eq!(
        home.bellglass(&["run", "--root", &image, "greet"])
            .run()
            .quiet(),
        "hello\n"
    );
    assert_eq!(
        home.bellglass(&["run", "--root", &image, "sort"])
            .run()
            .code,
        127
    );
}

#[test]
fn a_link_in_an_image_never_leads_to_the_host() {
    let home = Home::new();
    let Some(image) = unpack_image(&home) else {
        return;
    };
    home.write("../outside/file", CANARY);
    home.symlink("../image/absolute", home.path("../outside"));
    home.symlink("../image/relative", "../outside");
    assert_eq!(
        home.outside("cat ../image/absolute/file ../image/relative/file")
            .ok(),
        CANARY.repeat(2)
    );
    for link in ["absolute", "relative"] {
        home.inside_with(&["--root", &image], &format!("cat /{link}/file"))
            .failed("No such file");
        // A new mount point makes the launch rebuild its parent, which it must look up in the image too.
        let bind = format!("{}:/{link}/new", text(&home.write("../data", "")));
        let ran = home.inside_with(
            &["--root", &image, "--bind", &bind],
            &format!("cat /{link}/file"),
        );
        assert!(ran.code != 0 && !ran.stdout.contains(CANARY), "{ran:#?}");
    }
    assert!(!home.exists("../outside/new"));
}

#[test]
fn a_root_that_is_not_there_is_refused() {
    let home = Home::new();
    home.inside_with(&["--root", "minimall"], "echo started")
        .refused(&["minimall", "\"minimal\""]);
    let file = home.write("../image.tar", "");
    home.inside_with(&["--root", text(&file)], "echo started")
        .refused(&["image.tar", "directory"]);
}

/// Gives the host a `/dev` of the test's own, whose extra nodes are all copies of `/dev/zero`.
fn with_nodes(nodes: &str) -> String {
    format!(
        "mkdir -p ../dev; mount -t tmpfs -o mode=755 test ../dev; mkdir ../dev/dri ../dev/pts ../dev/shm
         node() {{ touch ../dev/$1; mount --bind /dev/$2 ../dev/$1; }}
         for name in null zero full random urandom tty; do node $name $name; done
         for name in {nodes}; do node $name zero; done
         mount --rbind ../dev /dev"
    )
}

#[test]
fn a_named_device_is_usable_and_no_other() {
    for home in Home::each() {
        let host = home.imitate(&with_nodes("sensor other"));
        assert_eq!(host.outside("head -c 3 /dev/other | wc -c").ok(), "3\n");
        for root in ["host", "minimal"] {
            let flags = ["--root", root, "--device", "/dev/sensor"];
            assert_eq!(
                host.inside_with(
                    &flags,
                    "echo x >/dev/sensor && head -c 3 /dev/sensor | wc -c"
                )
                .quiet(),
                "3\n"
            );
            host.inside_with(&flags, "head -c 3 /dev/other")
                .failed("No such file");
        }
    }
}

#[test]
fn gpu_expands_to_the_dri_nvidia_and_kfd_nodes() {
    let nodes = "dri/card0 dri/renderD128 kfd nvidia-uvm nvidia0 nvidiactl";
    let home = Home::new();
    let host = home.imitate(&with_nodes(&format!("{nodes} other")));
    let script = format!(
        "cd /dev; for node in {nodes} other; do [ -c $node ] && true <>$node && echo $node; done; true"
    );
    assert_eq!(host.inside_with(&[], &script).quiet(), "");
    for root in ["host", "minimal"] {
        let ran = host.inside_with(
            &["--root", root, "--device", "gpu"],
            &format!("{script}; ls /sys/class >/dev/null"),
        );
        assert_eq!(
            ran.quiet().split_whitespace().collect::<Vec<_>>().join(" "),
            nodes
        );
    }
    home.imitate(&with_nodes("other"))
        .inside_with(&["--device", "gpu"], "true")
        .said(&["gpu"]);
}

#[test]
fn cuda_draws_a_warning_exactly_where_a_thread_cannot_be_named() {
    let script = "echo cuda >/proc/$$/task/$$/comm";
    for home in Home::each() {
        let host = home.imitate(&with_nodes("nvidiactl nvidia0"));
        host.outside(script).ok();
        for device in ["gpu", "nvidiactl"] {
            let ran = host.inside_with(&["--device", device], script);
            if home.user() == User::Root {
                ran.said(&["CUDA", "ordinary user"]).failed("Read-only");
            } else {
                ran.quiet();
            }
        }
        home.imitate(&with_nodes("kfd"))
            .inside_with(&["--device", "gpu"], "true")
            .quiet();
    }
}

#[test]
fn cuda_draws_a_warning_without_namespaces() {
    if !crate::hosts::have_landlock() {
        return;
    }
    let (home, script) = (Home::new(), "echo cuda >/proc/$$/task/$$/comm");
    let host = home.imitate(&with_nodes("nvidiactl"));
    host.outside(script).ok();
    host.inside_with(&["--isolation", "landlock"], "true")
        .quiet();
    let ran = host.inside_with(&["--isolation", "landlock", "--device", "gpu"], script);
    ran.said(&["CUDA", "`isolation"])
        .failed("Permission denied");
}

#[test]
fn what_is_not_a_device_is_refused() {
    let home = Home::new();
    home.inside_with(&["--device", "/dev/no-such-node"], "echo started")
        .refused(&["/dev/no-such-node"]);
    home.inside_with(&["--device", "gpus"], "echo started")
        .refused(&["gpus", "\"gpu\""]);
    home.inside_with(&["--device", &home.abs("~/.npmrc")], "echo started")
        .refused(&[".npmrc"]);
}
