//! What callers learn and control through descriptors and locks.

use crate::support::*;

/// Hides the pid and the namespaces' numbers.
const HIDE: &str = r#"sed -E 's/(pid|namespace)": [0-9]+/\1": N/g'"#;

#[test]
fn info_and_status_documents() {
    let cases = [
        (
            "--info-fd 5 true",
            "{\n    \"child-pid\": N,\n    \"mnt-namespace\": N\n}\n",
        ),
        (
            "--unshare-all --info-fd 5 --json-status-fd 6 sh -c 'exit 42'",
            "\"uts-namespace\": N }\n{ \"exit-code\": 42 }\n",
        ),
        (
            "--json-status-fd 5 sh -c 'kill -9 $$'",
            "{ \"exit-code\": 137 }",
        ),
        (
            "--json-status-fd 5 --unshare-pid --as-pid-1 true",
            "{ \"exit-code\": 0 }",
        ),
        (
            "--json-status-fd 5 --lock-file file false",
            "{ \"exit-code\": 1 }",
        ),
        ("--json-status-fd 5 missing", "N }\nstatus"),
        ("--json-status-fd 5 --unshare-pid missing", "N }\nstatus"),
        ("--json-status-fd 5 --bind missing /x true", "N }\nstatus"),
        (
            "--info-fd 5 --json-status-fd 6 ls -m /proc/self/fd",
            "0, 1, 2, 3",
        ),
        ("--info-fd 99 true", "Write to info_fd: Bad file descriptor"),
        (
            "--json-status-fd 99 true",
            "Write to info_fd: Bad file descriptor",
        ),
    ];
    same(
        BOTH,
        cases.map(|(args, shown)| {
            (
                format!("bwrap $HOST {args} 5>out 6>&5; echo $?; {HIDE} out"),
                shown,
            )
        }),
    );
}

#[test]
fn info_ends_and_is_true_while_the_sandbox_is_blocked() {
    let script = r#"
        mkfifo info go
        bwrap --bind / / --unshare-all --info-fd 5 --block-fd 6 sh -c 'touch ran; ls -m /proc/self/fd' 5>info 6<>go &
        cat info >told
        for kind in cgroup ipc mnt net pid uts; do
            grep -c "$kind-namespace\": $(stat -Lc %i /proc/$(child_pid told)/ns/$kind)" told
        done
        test -e ran; echo $?; echo >go; wait; ls ran"#;
    same(
        BOTH,
        [
            (script, "1\n1\n1\n1\n1\n1\n1\n0, 1, 2, 3"),
            ("bwrap $HOST --block-fd 99 --sync-fd 98 true", "status 0"),
        ],
    );
}

#[test]
fn the_caller_may_map_the_ids() {
    let script = r#"
        mkfifo info go
        look $BASE --unshare-user --dev /dev --uid 5 --info-fd 5 --userns-block-fd 6 5>info 6<>go &
        sed '/}/q' info >told; cd /proc/$(child_pid told)
        echo deny >setgroups; echo "77 $(id -u) 1" >uid_map; echo "0 $(id -g) 1" >gid_map
        echo >~-/go; wait"#;
    let unmapped = "bwrap $HOST --unshare-user --info-fd 5 --userns-block-fd 0 true 5>/dev/null";
    same(
        BOTH,
        [
            (script, "Uid:\t77"),
            (unmapped, "Creating newroot failed: Value too large"),
        ],
    );
}

#[test]
fn only_the_command_keeps_the_callers_other_descriptors() {
    let script = |scene| {
        format!(
            "mkfifo pipe go; bwrap $HOST {scene} sh -c 'echo kept >&5; exec 5>&-; read _' 5>pipe <>go &
            cat pipe; echo >go; wait $!"
        )
    };
    same(
        USER,
        ["", "--unshare-pid"].map(|scene| (script(scene), "kept\nstatus 0")),
    );
}

#[test]
fn the_sync_descriptor_is_held_to_the_end() {
    let script = |scene| {
        format!(
            "mkfifo sync go; bwrap --bind / / {scene} --sync-fd 5 sh -c 'ls -m /proc/self/fd >ran; read _' 5>sync <>go &
            exec 5<sync; await test -s ran; read -t 0 -u 5 || echo held; echo >go; cat ran - <&5; wait"
        )
    };
    same(
        BOTH,
        ["", "--unshare-pid", "--unshare-pid --as-pid-1"]
            .map(|scene| (script(scene), "held\n0, 1, 2, 3")),
    );
}

#[test]
fn locks_are_held_to_the_end() {
    let script = |scene| {
        format!(
            r#"locked() {{ grep -q "POSIX.*READ.*:$(stat -c %i $1) 0 EOF" /proc/locks; }}
            mkfifo go; bwrap $BASE {scene} --bind a /x --chdir /x --lock-file /x/one --lock-file both head -1 7<a/one <>go &
            await locked a/one; await locked a/both; echo held >go; wait; await eval '! locked a/one'"#
        )
    };
    same(
        BOTH,
        ["", "--unshare-pid"].map(|scene| (script(scene), "held\nstatus 0")),
    );
    same(
        BOTH,
        [(
            "bwrap $HOST --unshare-pid --lock-file /missing true",
            "Unable to open lock file /missing: No such",
        )],
    );
}
