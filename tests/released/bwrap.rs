//! The options that the binary takes under the name `bwrap`.

use std::path::Path;

use crate::{Home, assert_fields, have};

/// `host` starts from the host's tree, read-only, with a tmpfs on /tmp to build in.
const PRELUDE: &str = r#"
    host() { bwrap --ro-bind / / --tmpfs /tmp "$@"; }
    filters() { host "$@" sed -n 's/^Seccomp_filters:\t//p' /proc/self/status; }
    allow_all() { printf '\6\0\0\0\0\0\377\177'; }
"#;

/// Checks rows of `SCRIPT => OUTPUT`. White space in the output counts as one space.
fn assert_outputs(home: &Home, rows: &str) {
    for row in rows.trim().lines() {
        let (script, expected) = row.rsplit_once(" => ").unwrap();
        let output = home.stdout(&format!("{PRELUDE}{script}"));
        let words: Vec<_> = output.split_whitespace().collect();
        assert_eq!(words.join(" "), expected, "{script}");
    }
}

#[test]
fn names_and_process_options() {
    assert_outputs(
        &Home::new(),
        r#"
        bellglass bwrap --ro-bind / / -- echo ran => ran
        ln -s ~/bin/bwrap my-bwrap; ./my-bwrap --ro-bind / / echo ran => ran
        bwrap --version | cut -d' ' -f1 => bubblewrap
        bwrap --help | grep -q -e --bind; echo $? => 0
        bwrap --level-prefix --no-such-option 2>&1 | sed -n '1s/>.*/>/p' => <3>
        host sh -c 'exit 7' || echo $? => 7
        host --args 3 printenv A 3< <(printf '%s\0' --setenv A b) => b
        host --argv0 name bash -c 'echo $0' => name
        host --chdir /tmp pwd => /tmp
        host --clearenv --setenv A b /bin/sh -c 'echo $A$RELEASED_PLAIN' => b
        host --unsetenv RELEASED_PLAIN sh -c 'echo ${RELEASED_PLAIN-unset}' => unset
        host --unshare-user --uid 5 --gid 6 sh -c 'id -u; id -g' => 5 6
        host --unshare-uts --hostname box uname -n => box
        host --unshare-pid --as-pid-1 sh -c 'echo $$' => 1
        host --new-session sh -c 'echo $(($(cut -d" " -f6 /proc/$$/stat) == $$))' => 1
        host --unshare-user --cap-drop ALL --cap-add CAP_KILL grep CapEff /proc/self/status => CapEff: 0000000000000020
        host --unshare-user --disable-userns --assert-userns-disabled echo ran => ran
        host --die-with-parent --not-a-security-boundary --debug-opt=force-openat-fallback echo ran => ran
        host --unshare-pid --lock-file "$PWD/kept" --sync-fd 3 echo ran 3>sync => ran
        host --block-fd 3 echo ran 3<kept => ran
        echo $(($(filters --seccomp 3 3< <(allow_all)) - $(filters))) => 1
        echo $(($(filters --add-seccomp-fd 3 --add-seccomp-fd 4 3< <(allow_all) 4< <(allow_all)) - $(filters))) => 2
        "#,
    );
}

#[test]
fn new_namespaces() {
    let home = Home::new();
    for (options, kind, is_new) in [
        ("--unshare-user", "user", true),
        ("--unshare-user-try", "user", true),
        ("--unshare-ipc", "ipc", true),
        ("--unshare-pid", "pid", true),
        ("--unshare-net", "net", true),
        ("--unshare-uts", "uts", true),
        ("--unshare-cgroup", "cgroup", true),
        ("--unshare-cgroup-try", "cgroup", true),
        ("--unshare-all", "net", true),
        ("--unshare-all --share-net", "net", false),
    ] {
        let read = format!("readlink /proc/self/ns/{kind}");
        let inside = home.stdout(&format!("bwrap --ro-bind / / {options} {read}"));
        assert_eq!(inside != home.stdout(&read), is_new, "{options}");
    }
}

#[test]
fn joined_namespaces() {
    // Each holder prints its pid on the host, and lives until the script closes its input.
    let hold = r#"sh -c 'read pid _ </proc/self/stat; echo $pid; read _'"#;
    let outer = "bwrap --bind / / --unshare-user --uid 0 --gid 0 --cap-add ALL";
    let home = Home::new();
    let script = format!(
        r#"coproc {{ {outer} --unshare-pid {hold}; }}; read pid <&$COPROC; ns=/proc/$pid/ns
        inside=$(bwrap --ro-bind / / --userns 3 --pidns 4 readlink /proc/self/ns/{{user,pid}} 3<$ns/user 4<$ns/pid)
        [ "$inside" = "$(readlink $ns/user $ns/pid)" ]"#
    );
    home.stdout(&script);
    let script = format!(
        r#"coproc {{ {outer} bash -c 'echo $$; "$@"' - bwrap --bind / / --unshare-user --uid 7 {hold}; }}
        read first <&$COPROC; read second <&$COPROC
        bwrap --ro-bind / / --userns 3 --userns2 4 id -u 3</proc/$first/ns/user 4</proc/$second/ns/user"#
    );
    assert_eq!(home.stdout(&script), "7");
    let script = r#"
        mkfifo info go
        bwrap --ro-bind / / --unshare-user --info-fd 3 --userns-block-fd 4 id -u 3>info 4<go &
        exec 3<info 4>go
        pid=$(sed -n 's/.*"child-pid": *\([0-9]*\).*/\1/p; /}/q' <&3)
        echo deny >/proc/$pid/setgroups
        echo "77 $(id -u) 1" >/proc/$pid/uid_map; echo "77 $(id -g) 1" >/proc/$pid/gid_map
        echo >&4; wait $!"#;
    assert_eq!(home.stdout(script), "77");
}

#[test]
fn mounts_and_files() {
    let home = Home::new();
    assert_outputs(
        &home,
        r#"
        host --bind ~/out /tmp/a --bind-try ~/out /tmp/b --bind-try missing /tmp/c touch /tmp/a/1 /tmp/b/2; ls ~/out => 1 2
        host --ro-bind-try ~/data /tmp/a --ro-bind-try missing /tmp/b sh -c 'cat /tmp/*/file; ! touch /tmp/a/file' => text
        host --dev-bind /dev/zero /tmp/a --dev-bind-try /dev/zero /tmp/b head -qc1 /tmp/a /tmp/b | wc -c => 2
        host --bind-fd 3 /tmp/a --ro-bind-fd 4 /tmp/b sh -c 'touch /tmp/a/3 && ! touch /tmp/b/4 && ls /tmp/b' 3<~/out 4<~/out => 1 2 3
        host --remount-ro /tmp touch /tmp/a || echo refused => refused
        host --unshare-pid --proc /proc readlink /proc/self => 2
        host --dev /tmp/dev stat -c %t:%T /tmp/dev/null => 1:3
        host --unshare-ipc --mqueue /tmp/a stat -fc %t /tmp/a => 19800202
        host --size 1048576 --tmpfs /tmp/a sh -c 'echo $(($(stat -fc %b*%S /tmp/a)))' => 1048576
        host --perms 0710 --dir /tmp/a --dir /tmp/b --chmod 0701 /tmp/b stat -c %a /tmp/a /tmp/b => 710 701
        host --file 3 /tmp/a --symlink a /tmp/b cat /tmp/b 3<kept => text
        host --bind-data 3 /tmp/a sh -c 'echo more >>/tmp/a; cat /tmp/a' 3<kept => text more
        host --ro-bind-data 3 /tmp/a sh -c 'cat /tmp/a; ! touch /tmp/a' 3<kept => text
        "#,
    );
    let kind = home.stdout("stat -fc %T .");
    if have(
        !["overlayfs", "nfs"].contains(&kind.as_str()),
        "/var/tmp on a local disk",
    ) {
        assert_outputs(
            &home,
            r#"
            host --overlay-src ~/data --overlay-src ~/scratch --ro-overlay /tmp/a cat /tmp/a/file => text
            host --overlay-src ~/data --tmp-overlay /tmp/a rm /tmp/a/file; ls ~/data => file
            mkdir upper work; host --overlay-src ~/data --overlay upper work /tmp/a cp /tmp/a/{file,new}; chmod -R u+rwx work; cat upper/new => text
            "#,
        );
    }
}

#[test]
fn selinux_labels() {
    let home = Home::new();
    for option in ["--exec-label", "--file-label"] {
        assert!(home.stdout("bwrap --help").contains(option));
        if !Path::new("/sys/fs/selinux/enforce").exists() {
            let refused = home.bash(&format!("bwrap --ro-bind / / {option} label true"));
            assert_eq!(refused.status.code(), Some(1));
        }
    }
}

#[test]
fn json_on_descriptors() {
    let home = Home::new();
    home.stdout(
        "bwrap --ro-bind / / --unshare-all --info-fd 3 --json-status-fd 4 true 3>info 4>status",
    );
    for document in [home.json("cat info"), home.json("head -1 status")] {
        assert_fields(&document, "child-pid:int");
        for kind in ["cgroup", "ipc", "mnt", "net", "pid", "uts"] {
            assert_fields(&document, &format!("{kind}-namespace:int"));
        }
    }
    assert_eq!(home.json("grep exit-code status")["exit-code"], 0);
}
