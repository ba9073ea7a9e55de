//! Where we depart from bubblewrap on purpose, as docs/bwrap.md lists.

use crate::support::*;

fn ours(callers: &[Who], cases: &[(&str, &str)]) {
    let Some(pair) = Pair::new() else { return };
    for who in Pair::callers(callers) {
        for (script, expected) in cases {
            let output = pair.run(Which::Ours, who, script);
            assert!(
                output.contains(expected),
                "{who:?}: {script}\nlacks {expected:?} in:\n{output}"
            );
        }
    }
}

#[test]
fn says_what_it_is() {
    ours(
        USER,
        &[
            (
                "bwrap --version",
                concat!(
                    "bubblewrap 0.12.0 (bellglass ",
                    env!("CARGO_PKG_VERSION"),
                    ")\nstatus 0"
                ),
            ),
            ("bwrap --help", "This is bellglass"),
            ("../ours bwrap $HOST sh -c 'exit 3'", "status 3"),
            ("../ours $HOST sh -c 'exit 3'", "status 3"),
            ("../ours --version | cut -d' ' -f1", "bellglass\n"),
            ("(exec -a bellglass ../ours $HOST true)", "status 125"),
            ("../ours bwrap --help", "usage: bwrap [OPTIONS...]"),
        ],
    );
}

#[test]
fn the_debug_option_changes_nothing() {
    let Some(pair) = Pair::new() else { return };
    let look = |option| {
        pair.run(
            Which::Ours,
            Who::User,
            &format!("look {option} $BASE --dev /dev --bind a /x/y"),
        )
    };
    assert!(look("").contains("/x/y/one"));
    assert_eq!(look("--debug-opt=force-openat-fallback"), look(""));
}

#[test]
fn never_gives_more_than_was_asked_for() {
    ours(
        BOTH,
        &[
            (
                "bwrap $BASE --bind-try '' /x --bind-try etc /y test -e /x -o -e /y",
                "status 1",
            ),
            (
                "bwrap $HOST --unshare-user --uid 4294967296 true",
                "Invalid uid: 4294967296\nstatus 1",
            ),
            (
                "bwrap $HOST --cap-drop CAP_KILL,CAP_CHOWN true",
                "unknown cap: CAP_KILL,CAP_CHOWN\nstatus 1",
            ),
            (
                "bwrap $BASE --file 3 /x true",
                "Can't write data to file /x: Bad file descriptor",
            ),
            (
                "bwrap $BASE --file 5 /x --file 5 /y true 5<file",
                "Can't write data to file /y: Bad file descriptor",
            ),
            (
                "bwrap --bind / / --lock-file /missing touch ran; ls ran",
                "cannot access 'ran'",
            ),
        ],
    );
    let lacking = "setpriv --bounding-set -mknod bwrap $HOST --cap-add ALL --cap-drop CAP_CHOWN grep CapEff /proc/self/status";
    ours(ROOT, &[(lacking, "fe\nstatus 0")]);
}

#[test]
fn the_reaper_is_locked_down_before_the_command_starts() {
    let script = "bwrap $BASE --unshare-all --cap-add CAP_KILL --proc /proc --seccomp 5 --lock-file /usr/bin/env \\
        sh -c 'grep -E \"^(CapPrm|Seccomp):\" /proc/1/status; stat -Lc %F /proc/1/fd/* | grep -c directory' 5< <(filter 65535 1) 6<a";
    ours(
        BOTH,
        &[(script, "CapPrm:\t0000000000000000\nSeccomp:\t2\n0\n")],
    );
}

#[test]
fn a_failure_outside_leaves_no_process_waiting() {
    ours(
        BOTH,
        &[(
            "bwrap $HOST --info-fd 99 true | cat",
            "Bad file descriptor\nstatus 0",
        )],
    );
}

#[test]
fn endless_input_is_refused() {
    ours(
        USER,
        &[
            (
                "bwrap --args 5 true 5</dev/zero",
                "Exceeded maximum number of arguments 9000",
            ),
            (
                "yes | bwrap --args 0 true",
                "Can't read --args data: File too large",
            ),
            (
                "bwrap $HOST --seccomp 5 true 5</dev/zero",
                "reported EINVAL",
            ),
            (
                "bwrap $(printf -- '--overlay-src a %.0s' {1..300}) --ro-overlay /x true",
                "Argument list too long",
            ),
        ],
    );
}

#[test]
fn thousands_of_binds_need_no_descriptor_each() {
    let script = "ulimit -n 32; bwrap $BASE $(printf -- '--ro-bind file /x/%s ' {1..2500}) sh -c 'cat /x/* | wc -l'";
    ours(BOTH, &[(script, "2500\n")]);
}
