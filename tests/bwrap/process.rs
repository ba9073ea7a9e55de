//! The command's process: namespaces, ids, capabilities, environment, signals, filters and status.

use crate::support::*;

#[test]
fn namespaces_and_ids() {
    let cases = [
        ("", "shares net"),
        ("--unshare-all", "pid 2"),
        ("--unshare-all --share-net", "shares net"),
        (
            "--share-net --unshare-net --not-a-security-boundary",
            "shares pid",
        ),
        ("--unshare-user", "deny"),
        ("--unshare-user-try", "deny"),
        ("--unshare-ipc --unshare-cgroup", "shares uts"),
        (
            "--unshare-cgroup-try --unshare-uts --hostname inside",
            "inside",
        ),
        ("--unshare-pid --as-pid-1", "pid 1"),
        ("--unshare-user --uid ' +7' --gid 8", "Gid:\t8"),
        ("--unshare-user --uid 7 --gid 8 --dev /dev", "Uid:\t7"),
        ("--unshare-user --uid 0 --gid 0 --dev /dev", "Uid:\t0"),
        (
            "--unshare-user --disable-userns --assert-userns-disabled --dev /dev",
            "status 0",
        ),
        ("--assert-userns-disabled", "was not disabled as requested"),
        (
            "--unshare-uts --hostname $(printf 'x%.0s' {1..65})",
            "xx: Invalid argument",
        ),
    ];
    same(
        BOTH,
        cases.map(|(args, shown)| (format!("look $BASE {args}"), shown)),
    );
    same(
        BOTH,
        [(
            "bwrap $HOST --unshare-net sh -c 'cat /proc/net/if_inet6; grep -m1 127.0.0.1 /proc/net/fib_trie'",
            "127.0.0.1",
        )],
    );
}

#[test]
fn capabilities() {
    let sets = [
        ("--cap-drop ALL", "CapEff:\t0000000000000000"),
        (
            "--cap-drop all --cap-add cap_chown --cap-add 5 --cap-add CAP_NET_RAW",
            "CapAmb:\t0000000000002021",
        ),
        (
            "--cap-drop ALL --cap-add CAP_KILL --cap-drop CAP_KILL --cap-add 010",
            "CapEff:\t0000000000000100",
        ),
        ("--cap-drop CAP_KILL", "NoNewPrivs:\t1"),
        ("--unshare-user --cap-add ALL --cap-drop CAP_KILL", "ffdf"),
    ];
    let scenes = [
        "",
        "--unshare-user --uid 0",
        "--unshare-all --uid 7 --dev /dev",
    ];
    let script =
        |scene, set| format!("bwrap $HOST {scene} {set} grep -E '^(Cap|NoNew)' /proc/self/status");
    same(
        BOTH,
        scenes
            .into_iter()
            .flat_map(|scene| sets.map(|(set, shown)| (script(scene, set), shown))),
    );
}

#[test]
fn nesting() {
    let outer = "bwrap --bind / / --proc /proc --dev /dev";
    same(
        BOTH,
        [
            (format!("{outer} bwrap $HOST --unshare-user --dev /dev --uid 9 id -u"), "9\n"),
            (format!("{outer} --unshare-all bwrap --unshare-all --bind /proc /proc $BASE --chdir /usr pwd"), "/usr\n"),
            (format!("{outer} --unshare-user --disable-userns bwrap --unshare-user $HOST true"), "exceeded (ENOSPC)"),
            (format!("{outer} --unshare-user --disable-userns bwrap --assert-userns-disabled $HOST true"), "status"),
            (format!("{outer} --unshare-all /proc/self/exe --unshare-all --bind / / /proc/self/exe $BASE pwd"), "/usr\n"),
            (format!("{outer} /proc/self/exe --version | cut -d' ' -f1"), "bubblewrap\n"),
            ("bwrap $HOST bwrap --unshare-user $HOST true".into(), "setting up uid map: Read-only file system"),
            (format!("{outer} --unshare-user --uid 0 --cap-drop ALL bwrap $HOST true"), "namespace failed: Operation not permitted"),
            (
                r#"unshare -Ur sh -c "echo 0 >/proc/sys/user/max_user_namespaces; bwrap --unshare-user-try $HOST true""#.into(),
                "status 0",
            ),
        ],
    );
    same(
        USER,
        [(
            format!("{outer} --unshare-all bwrap --unshare-all $HOST --proc /proc sh -c 'echo $$'"),
            "2\n",
        )],
    );
}

#[test]
fn joining_namespaces() {
    let join = "standing --unshare-user --unshare-pid --uid 0 --gid 0; exec 5<$NS/user 6<$NS/pid; ";
    // The ioctl gives the user namespace that owns the pid namespace, which is how Flatpak finds the outer one.
    let nested = "standing --unshare-user --unshare-pid --uid 7 --dev /dev; exec 6<$NS/user 7<$NS/pid
        perl -MPOSIX -e 'open my $ns, q(<&7); dup2(ioctl($ns, 0xb701, 0), 20); exec @ARGV' -- bwrap --userns 20";
    same(
        BOTH,
        [
            (format!("{join} look $BASE --userns 5"), "Uid:\t0"),
            (
                format!("{join} bwrap $HOST --userns 5 --uid 7 true"),
                "unable to switch to uid 7: Invalid argument",
            ),
            (
                format!("{join} bwrap $HOST --userns 5 --gid 7 true"),
                "unable to switch to gid 7: Invalid argument",
            ),
            (
                format!(
                    "{join} bwrap $HOST --userns 5 --pidns 6 --proc /proc \\
                        sh -c 'for try in $(seq 3000); do grep -x sleep /proc/2/comm && exit 3; sleep 0.01; done'"
                ),
                "sleep\nstatus 3",
            ),
            (
                format!(
                    "{join} bwrap $HOST --userns 5 --pidns 6 --unshare-pid --info-fd 7 --block-fd 8 sh -c 'echo $$; exit 3' \\
                        7>info 8< <(await grep -qs }} info; awk '/^NSpid/ {{ print $NF }}' /proc/$(child_pid info)/status >&2; echo)"
                ),
                "1\n2\nstatus 3",
            ),
            (format!("{nested} --userns2 6 --pidns 7 $HOST id -u"), "7\n"),
            (
                "bwrap $HOST --userns 0 true".into(),
                "might not be a descendant",
            ),
            (
                "bwrap $HOST --userns 99 true".into(),
                "Joining specified user namespace failed: Bad file descriptor",
            ),
            (
                "bwrap $HOST --userns2 0 true".into(),
                "Setting userns2 failed: Invalid argument",
            ),
            (
                "bwrap $HOST --pidns 99 true 2>&1 | sed -n 1p".into(),
                "Setting pidns failed: Bad file descriptor",
            ),
        ],
    );
}

#[test]
fn environment_and_directory() {
    same(
        USER,
        [
            (
                "env -i A=1 PWD=x B=2 $(type -p bwrap) $HOST --setenv A 3 --setenv C '' --unsetenv B env",
                "A=3\nPWD=/",
            ),
            (
                "bwrap $BASE --setenv A 1 --clearenv --setenv B $'\\xff=' --setenv A 2 env",
                "=\nA=2\nPWD=/\n",
            ),
            ("bwrap $BASE --chdir usr/bin/ printenv PWD", "usr/bin/\n"),
            (
                "bwrap $BASE --chdir /missing true",
                "Can't chdir to /missing: No such file or directory",
            ),
            (
                "bwrap $BASE pwd; bwrap $BASE --setenv HOME /usr/bin pwd; bwrap $BASE --unsetenv HOME pwd",
                "/usr\n/usr/bin\n/\n",
            ),
            ("cd up; rmdir ../up; bwrap $HOST printenv PWD", "/usr\n"),
            ("cd /bin; bwrap $HOST printenv PWD", "/bin\n"),
            (
                "umask 027; bwrap $BASE --dir /x/y sh -c 'umask; stat -c %a /x'",
                "0027\n755\n",
            ),
        ],
    );
}

#[test]
fn finding_the_command() {
    same(
        USER,
        [
            ("bwrap $HOST --argv0 -name sh -c 'echo $0'", "-name\n"),
            ("bwrap $HOST --argv0 '' cat /proc/self/cmdline", "\0/proc"),
            (
                "bwrap --level-prefix $HOST missing",
                "<3>bwrap: execvp missing: No such file or directory\nstatus 1",
            ),
            (
                "bwrap $HOST --unshare-pid ./file",
                "execvp ./file: Permission denied\nstatus 1",
            ),
            (
                "bwrap $HOST ''; bwrap -- --help; bwrap $HOST file/x",
                "execvp --help",
            ),
            (
                "bwrap $HOST --setenv PATH .:/missing file",
                "Permission denied",
            ),
            (
                "echo 'echo $0 $1' >run; chmod +x run; bwrap $HOST --setenv PATH /missing: --argv0 x run y",
                "run y\n",
            ),
            (
                "bwrap $HOST echo --help '' -- --bind",
                "--help  -- --bind\n",
            ),
        ],
    );
}

#[test]
fn status_and_signals() {
    let ends = [
        ("exit 42", 42),
        ("exit 255", 255),
        ("kill -TERM $$", 143),
        ("kill -40 $$", 168),
    ];
    let scenes = ["", "--unshare-pid", "--lock-file file"];
    let script = |scene, end| format!("bwrap $HOST {scene} sh -c '{end}'");
    same(
        USER,
        scenes.into_iter().flat_map(|scene| {
            ends.map(|(end, status)| (script(scene, end), format!("status {status}")))
        }),
    );
    let masks = "grep -E 'Sig(Blk|Ign)' /proc/self/status";
    same(
        USER,
        [
            (format!("env --ignore-signal=CHLD,PIPE,HUP bwrap $HOST {masks}"), "1001\nstatus 0"),
            (format!("env --block-signal=CHLD,HUP bwrap $HOST --unshare-pid {masks}"), "SigBlk:\t0000000000000001"),
            ("env --ignore-signal=CHLD bwrap $HOST --unshare-pid sh -c 'exit 3'".into(), "status 3"),
            ("(exit 9) & exec bwrap $HOST sh -c 'exit 3'".into(), "status 3"),
            ("bwrap $HOST --new-session sh -c 'set -- $(cat /proc/$$/stat); echo $(($1 - $6))'".into(), "0\n"),
            (
                "bwrap $HOST --new-session --unshare-pid --proc /proc cut -d' ' -f1,4-6 /proc/self/stat".into(),
                "2 1 1 1\n",
            ),
        ],
    );
}

#[test]
fn orphans_outlive_the_command_and_are_reaped() {
    let script = r#"
        mkfifo up/go up/done
        bwrap --dev-bind / / --unshare-pid --proc /proc sh -c '
            orphan=$(true & echo $!); while [ -e /proc/$orphan ]; do sleep 0.01; done
            (read _ <up/go; echo late >up/done) & exit 3'
        echo $?; echo >up/go; cat up/done"#;
    same(BOTH, [(script, "3\nlate\n")]);
}

#[test]
fn dying_with_the_parent() {
    let script = |scene| {
        format!(
            r#"mkfifo held
            # bubblewrap's reaper arms itself only after it has started the command, and then sleeps.
            echo '[ $PPID = 0 ] || until grep -q ^State:.S /proc/$PPID/status; do :; done; echo up; exec sleep 600' >run
            sh -c "bwrap $HOST --die-with-parent {scene} --proc /proc sh run; :" >held &
            disown; exec 5<held; head -1 <&5; kill -9 $!; cat <&5; echo ended"#
        )
    };
    let scenes = [
        "",
        "--unshare-pid",
        "--unshare-pid --as-pid-1",
        "--lock-file file",
        "--unshare-all --dev /dev --uid 7",
    ];
    same(BOTH, scenes.map(|scene| (script(scene), "up\nended\n")));
}

#[test]
fn filters() {
    let (uname, prctl) = (libc::SYS_uname, libc::SYS_prctl);
    let both = "$HOST --add-seccomp-fd 5 --add-seccomp-fd 6";
    same(
        BOTH,
        [
            (
                format!("look $BASE --seccomp 5 5< <(filter {uname} 1)"),
                "Seccomp:\t2",
            ),
            (
                format!(
                    "bwrap $HOST --seccomp 5 --seccomp 6 uname 5< <(filter {uname} 1) 6< <(filter {uname} 2)"
                ),
                "No such file",
            ),
            (
                format!("bwrap {both} uname 5< <(filter {uname} 2) 6< <(filter {uname} 13)"),
                "Permission denied",
            ),
            (
                format!(
                    "bwrap {both} --unshare-pid uname 5< <(filter {uname} 2) 6< <(filter {prctl} 13)"
                ),
                "No such file",
            ),
            (
                format!("bwrap {both} true 5< <(filter {prctl} 13) 6< <(filter {uname} 2)"),
                "prctl(PR_SET_SECCOMP): Permission",
            ),
            (
                "bwrap $HOST --seccomp 5 true 5<file".into(),
                "must be multiple of 8",
            ),
            (
                "bwrap $HOST --add-seccomp-fd 0 true".into(),
                "reported EINVAL",
            ),
            (
                "bwrap $HOST --seccomp 5 true 5<<<1234567".into(),
                "reported EINVAL",
            ),
            (
                "bwrap $HOST --seccomp 99 true".into(),
                "Can't read seccomp data: Bad file descriptor",
            ),
        ],
    );
}

#[test]
fn outer_filter_that_kills_for_unshare_does_no_harm() {
    let filtered = format!(
        "bwrap --bind / / --seccomp 5 5< <(killing_filter {})",
        libc::SYS_unshare
    );
    same(
        BOTH,
        [
            (
                format!("{filtered} --unshare-pid unshare -U true"),
                "status 159",
            ),
            // The reaper starts in a root without /proc.
            (
                format!("{filtered} bwrap $BASE --unshare-pid echo ran"),
                "ran\nstatus 0",
            ),
        ],
    );
}
