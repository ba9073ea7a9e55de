//! What every sandbox starts from: the read-only root, `/dev`, `/proc`, private directories and masked sockets.

use std::os::unix::net::UnixListener;

use crate::support::*;

#[test]
fn host_files_are_readable_and_not_writable() {
    for home in Home::each() {
        home.write("../elsewhere/file", "data");
        assert_eq!(home.inside("cat ../elsewhere/file").quiet(), "data");
        for change in [
            "touch ../new",
            "echo more >> ../elsewhere/file",
            "rm ../elsewhere/file",
        ] {
            home.assert_denied(&[], change, READ_ONLY);
        }
    }
}

#[test]
fn submounts_are_shown_read_only_nosuid_and_nodev() {
    for home in Home::each() {
        home.mkdir("../disk");
        let host = home.imitate("mount -t tmpfs disk ../disk; echo data > ../disk/file");
        host.outside("touch ../disk/new").ok();
        assert_eq!(host.inside_with(&[], "cat ../disk/file").quiet(), "data\n");
        host.inside_with(&[], "touch ../disk/new").failed(READ_ONLY);
        for place in ["/".to_owned(), home.abs("../disk")] {
            let script = format!(
                "awk '$5 == \"{place}\" {{ options = $6 }} END {{ print options }}' /proc/self/mountinfo"
            );
            assert!(
                host.inside_with(&[], &script)
                    .quiet()
                    .starts_with("ro,nosuid,nodev"),
                "{place}"
            );
        }
    }
}

#[test]
fn submount_of_the_working_directory_is_writable_too() {
    let home = Home::new();
    let volume = home.mkdir("../volume");
    home.mkdir("data");
    home.imitate("mount --bind ../volume data")
        .inside_with(&[], "touch data/made")
        .quiet();
    assert!(volume.join("made").exists());
}

#[test]
fn dev_holds_only_the_harmless_nodes_and_they_work() {
    for home in Home::each() {
        let expected = "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero\n";
        assert_eq!(home.inside("echo $(ls -A /dev)").quiet(), expected);
        let script = "echo gone > /dev/null; for d in zero random urandom; do head -c 4 /dev/$d; done | wc -c";
        assert_eq!(home.inside(script).quiet(), "12\n");
        home.inside("/bin/echo x > /dev/full")
            .failed("No space left");
        assert_eq!(
            home.inside("echo $(ls /dev/pts); echo shared > /dev/shm/f; cat /dev/shm/f")
                .quiet(),
            "ptmx\nshared\n"
        );
    }
}

#[test]
fn programs_can_open_a_pty() {
    if !have_tools(&["python3"]) {
        return;
    }
    for home in Home::each() {
        let script = r#"python3 -c 'import os; a, b = os.openpty(); open(os.ttyname(b), "w").write("hi"); print(os.read(a, 2))'"#;
        assert_eq!(home.inside(script).quiet(), "b'hi'\n");
    }
}

#[test]
fn host_processes_cannot_be_seen_or_signalled() {
    for home in Home::each() {
        let word = unique_word();
        let sleeper = home.command("sleep").arg(&word).start();
        home.assert_denied(
            &[],
            &format!("grep -a {word} /proc/{}/cmdline", sleeper.pid()),
            ABSENT,
        );
        home.assert_denied(
            &[],
            &format!("kill -0 {}", sleeper.pid()),
            "No such process",
        );
        let pids = home.inside("cd /proc; echo [0-9]*");
        assert!(pids.quiet().split(' ').count() <= 3, "{pids:?}");
    }
}

#[test]
fn every_namespace_is_new_but_the_network_that_the_profile_shares() {
    let home = Home::new();
    let script = "cd /proc/$$/ns; readlink user mnt pid ipc uts cgroup net";
    let outside = home.outside(script);
    let shared = |profile| {
        let inside = home.inside_with(&["--profile", profile], script);
        assert_eq!(inside.quiet().lines().count(), 7);
        inside
            .stdout
            .lines()
            .filter(|line| outside.ok().contains(line))
            .map(|line| line[..3].to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(shared("network"), ["net"]);
    assert_eq!(shared("workspace"), [""; 0]);
}

#[test]
fn temporary_directories_are_private_empty_and_writable() {
    for home in Home::each() {
        let host_file = tempfile::NamedTempFile::new_in("/tmp").unwrap();
        let word = unique_word();
        let directories = "/tmp /dev/shm /run/user/$(id -u)";
        let script = format!("for d in {directories}; do ls -A $d; touch $d/{word} || exit; done");
        for _ in 0..2 {
            assert_eq!(home.inside(&script).quiet(), "");
        }
        assert!(host_file.path().exists());
        home.outside(&format!(
            "for d in {directories}; do test ! -e $d/{word} || exit; done"
        ))
        .ok();
    }
}

#[test]
fn run_user_shows_nothing_of_the_host() {
    for home in Home::each() {
        let uid = home.user().uid();
        home.write(format!("../run/user/{uid}/keyring"), CANARY);
        home.write("../run/user/4242/keyring", CANARY);
        let host = home.imitate("mount --bind ../run /run");
        assert_eq!(
            host.outside("cat /run/user/*/keyring").ok(),
            CANARY.repeat(2)
        );
        assert_eq!(
            host.inside_with(&[], "find /run/user -mindepth 1").quiet(),
            format!("/run/user/{uid}\n")
        );
    }
}

#[test]
fn host_without_run_user_gets_one_and_keeps_the_rest_of_run() {
    let home = Home::new();
    home.write(
        "../run/systemd/resolve/stub-resolv.conf",
        "nameserver 127.0.0.53\n",
    );
    home.symlink("../run/current-system", "/usr");
    let script = "touch /run/user/$(id -u)/made; cat /run/systemd/resolve/stub-resolv.conf; /run/current-system/bin/env echo ok";
    let ran = home
        .imitate("mount --bind ../run /run")
        .inside_with(&[], script);
    assert_eq!(ran.quiet(), "nameserver 127.0.0.53\nok\n");
    assert!(!home.exists("../run/user"));
}

/// Listens at `path`, for any user.
fn listen(home: &Home, path: &str) -> UnixListener {
    home.mkdir(home.path(path).parent().unwrap());
    let listener = UnixListener::bind(home.path(path)).unwrap();
    home.own(&home.path(path));
    listener
}

/// A script that prints those of `paths` that accept a connection.
fn reachable(paths: &[&str]) -> String {
    let probe = "import socket, sys; print(*(p for p in sys.argv[1:] if not socket.socket(socket.AF_UNIX).connect_ex(p)))";
    format!("python3 -c '{probe}' {}", paths.join(" "))
}

#[test]
fn control_sockets_are_masked_unless_a_bind_names_them() {
    if !have_tools(&["python3"]) {
        return;
    }
    let sockets = [
        "/run/docker.sock",
        "/run/docker/plugin.sock",
        "/run/containerd/containerd.sock",
        "/run/podman/podman.sock",
        "/run/crio/crio.sock",
        "/run/buildkit/buildkitd.sock",
        "/run/libvirt/libvirt-sock",
        "/run/dbus/system_bus_socket",
        "/run/systemd/private",
        "/run/snapd.socket",
        "/var/lib/lxd/unix.socket",
        "/var/lib/incus/unix.socket",
    ];
    for home in Home::each() {
        // All of them are this test's own listeners, in directories that stand in for the real ones.
        let _listeners = sockets.map(|path| listen(&home, &format!("..{path}")));
        let _ordinary = listen(&home, "../run/database.sock");
        let host = home.imitate("mount --bind ../run /run; mount --bind ../var/lib /var/lib");
        let all = [&sockets[..], &["/run/database.sock"]].concat();
        assert_eq!(
            host.outside(&reachable(&all)).ok().trim_end(),
            all.join(" ")
        );
        assert_eq!(
            host.inside_with(&[], &reachable(&all)).quiet(),
            "/run/database.sock\n"
        );
        assert_eq!(
            host.inside_with(&["--bind", "/run/docker.sock"], &reachable(&sockets))
                .quiet(),
            "/run/docker.sock\n"
        );
        assert_eq!(
            host.inside_with(&["--bind", "/run"], &reachable(&sockets))
                .ok(),
            "\n"
        );
    }
}

#[test]
fn ssh_agent_socket_is_masked_wherever_it_lies() {
    if !have_tools(&["python3"]) {
        return;
    }
    for place in ["../agent.sock", "agent.sock", "~/agents/agent.sock"] {
        let home = Home::new();
        let (_agent, path) = (listen(&home, place), home.abs(place));
        let home = home.with_env("SSH_AUTH_SOCK", &path);
        assert_eq!(home.outside(&reachable(&[&path])).ok().trim_end(), path);
        assert_eq!(home.inside(&reachable(&[&path])).quiet(), "\n", "{place}");
    }
}

#[test]
fn inherited_descriptors_are_closed() {
    for home in Home::each() {
        let with_key_open = |launcher: &str| {
            home.outside(&format!(
                "exec 7< ~/.ssh/id_ed25519; {launcher} sh -c 'ls /proc/$$/fd; cat <&7'"
            ))
        };
        assert!(with_key_open("").ok().ends_with(CANARY));
        let inside = with_key_open(&format!("{} run --", text(binary())));
        inside.failed("Bad file descriptor");
        assert_eq!(inside.stdout, "0\n1\n2\n");
    }
}

#[test]
fn no_capability_is_kept_and_none_can_be_gained() {
    for home in Home::each() {
        for pid in ["self", "1"] {
            let status = home.inside(&format!(
                "grep -E '^(Cap|NoNewPrivs)' /proc/{pid}/status | cut -f2"
            ));
            assert_eq!(
                status.quiet(),
                format!("{}1\n", "0000000000000000\n".repeat(5)),
                "{pid}"
            );
        }
    }
}

#[test]
fn kernel_controls_in_proc_are_read_only_for_root() {
    if !have_root() {
        return;
    }
    // Only asks whether they could be written.
    let script = "find /proc/sys /proc/sysrq-trigger /proc/irq /proc/bus -type f -writable 2> /dev/null | wc -l";
    let home = Home::of(User::Root);
    if have(
        home.outside(script).ok() != "0\n",
        "a /proc/sys that root can write",
    ) {
        assert_eq!(home.inside(script).quiet(), "0\n");
    }
}

#[test]
fn root_can_unpack_an_archive_of_another_owner_or_is_told_how() {
    if !have_root() {
        return;
    }
    let home = Home::of(User::Root);
    home.outside("echo data > file; tar cf archive.tar --owner=4242 --group=4242 file; rm file")
        .ok();
    let unpacked = home.inside("tar xf archive.tar");
    if unpacked.code != 0 {
        unpacked.said(&["--no-same-owner"]);
    }
    assert_eq!(home.read("file"), "data\n");
}

#[test]
fn ssh_accepts_the_systems_included_configuration() {
    if !have_root() || !have_tools(&["ssh"]) {
        return;
    }
    // Root owns these files and has no id inside, which is what ssh objects to. So no user namespace stands between.
    let (root, home) = (Home::of(User::Root), Home::new());
    let (uid, gid) = (home.user().uid(), home.user().gid());
    let ssh = root
        .write(
            "../ssh/ssh_config",
            "Include /etc/ssh/ssh_config.d/*.conf\n",
        )
        .parent()
        .unwrap()
        .to_owned();
    root.write("../ssh/ssh_config.d/site.conf", "Port 2222\n");
    let passwd = root.write(
        "../passwd",
        format!("someone:x:{uid}:{gid}::{}:/bin/sh\n", home.abs("~")),
    );
    let script = format!(
        "mount -n --bind {} /etc/ssh && mount -n --bind {} /etc/passwd && \
         exec setpriv --reuid {uid} --regid {gid} --clear-groups {} run -- ssh -T -G example.test",
        text(&ssh),
        text(&passwd),
        text(binary())
    );
    let mut command = root.command("unshare");
    let ran = command
        .args(["--mount", "sh", "-c", &script])
        .env("HOME", home.path("~"))
        .current_dir(home.work())
        .run();
    assert!(ran.quiet().contains("port 2222\n"), "{ran:?}");
}

#[test]
fn mount_that_never_answers_does_not_stall_the_launch() {
    let fuse = std::fs::File::options()
        .read(true)
        .write(true)
        .open("/dev/fuse");
    if !have_root() || !have(fuse.is_ok(), "/dev/fuse") {
        return;
    }
    for place in ["../nas", "~/Documents/nas", "~/.denied", "~/nas", "nas"] {
        println!("{place}");
        let home = Home::of(User::Root);
        home.mkdir(place);
        // Nobody serves the descriptor, so every request to this file system waits for good.
        let options = "fd=9,rootmode=40000,user_id=0,group_id=0";
        let host = home.imitate(&format!(
            "exec 9<> /dev/fuse; mount -i -t fuse -o {options} dead {place}"
        ));
        assert_eq!(host.outside(&format!("timeout 0.1 ls {place}")).code, 124);
        assert_eq!(
            host.outside(&format!(
                "timeout -s KILL 60 {} run echo started",
                text(binary())
            ))
            .quiet(),
            "started\n"
        );
    }
}

#[test]
fn control_sockets_under_var_are_masked_where_var_run_is_no_link() {
    if !have_tools(&["python3"]) {
        return;
    }
    let sockets = [
        "/var/run/docker.sock",
        "/var/snap/lxd/common/lxd/unix.socket",
    ];
    // Everything lies under `/tmp`, since a directory with this test's own listeners stands in for `/var`.
    let home = Home::under("/tmp".as_ref(), User::Ordinary);
    let _listeners = sockets.map(|path| listen(&home, &format!("..{path}")));
    let host = home.imitate(&format!(
        "cp {} ../bellglass; mount --bind ../var /var",
        text(binary())
    ));
    assert_eq!(
        host.outside(&reachable(&sockets)).ok().trim_end(),
        sockets.join(" ")
    );
    assert_eq!(
        host.outside(&format!("../bellglass run -- {}", reachable(&sockets)))
            .quiet(),
        "\n"
    );
}
