//! What is refused before a sandbox starts.

use crate::support::*;

/// Each line holds arguments and, after `=>`, a part of the diagnostic.
fn refused(callers: &[Who], table: &str) {
    let cases = table
        .trim()
        .lines()
        .map(|line| line.split_once(" => ").unwrap());
    same(
        callers,
        cases.map(|(args, said)| (format!("bwrap $HOST {args}"), format!("{said}\nstatus 1"))),
    );
}

#[test]
fn help_lists_the_same_options_and_operands() {
    let options = r"grep -Eo '^    --[a-z0-9-]+( [A-Z]+\b)*'";
    same(
        USER,
        [
            (
                format!("bwrap --help | {options}"),
                "--overlay RWSRC WORKDIR DEST\n",
            ),
            (
                "bwrap --perms 0700 --help --nonsense | sed -n 1p".into(),
                "usage: bwrap [OPTIONS...] [--] COMMAND",
            ),
            (
                "bwrap 2>&1 >/dev/null | sed -n 1p; echo ${PIPESTATUS[0]}".into(),
                "[ARGS...]\n1\n",
            ),
            (
                "bwrap --hostname needs-uts -- 2>&1 | sed -n 1p".into(),
                "usage: ",
            ),
            (
                "bwrap $HOST --version | cut -d' ' -f1,2 | cut -d. -f1,2".into(),
                "bubblewrap 0.12\n",
            ),
        ],
    );
}

#[test]
fn each_option_misses_each_operand() {
    let script = r#"
        bwrap --help | grep -Eo '^    --[a-z0-9-]+( [A-Z]+\b)+' | while read -r option operands; do
            given=
            for operand in $operands; do bwrap $option $given; echo $?; given+=" 1"; done
        done"#;
    same(USER, [(script, "--overlay takes three arguments\n1\n")]);
}

#[test]
fn each_number_is_checked() {
    let script = r#"
        for option in $(bwrap --help | awk '$2 ~ /^(FD|UID|GID)$/ { print $1 }'); do
            for value in x '' -1 1x 0x1 2147483648 99999999999999999999; do bwrap $option "$value" /x; echo $?; done
        done"#;
    same(USER, [(script, "Invalid gid: 2147483648\n1\n")]);
}

#[test]
fn repeating_an_option_warns() {
    let script = "
        for option in chdir hostname uid gid userns userns2 pidns seccomp {sync,block,userns-block,info,json-status}-fd; do
            bwrap --$option 0 --$option 0 --level-prefix --$option 0 --stop
        done";
    same(
        USER,
        [(
            script,
            "<4>bwrap: Only the last --info-fd option will take effect\n<3>bwrap: Unknown option --stop",
        )],
    );
}

#[test]
fn unknown_and_malformed() {
    refused(
        USER,
        "
        --nonsense --level-prefix => bwrap: Unknown option --nonsense
        - => Unknown option -
        --bind=a true => Unknown option --bind=a
        --debug-opt true => Unknown option --debug-opt
        --debug-opt=other true => Unknown --debug-opt value: other
        --argv0 a --argv0 b true => --argv0 used multiple times
        --setenv a=b c true => bwrap: setenv failed
        --setenv '' c true => bwrap: setenv failed
        --unsetenv a=b true => unsetenv failed
        --cap-add chown true => unknown cap: chown
        --cap-drop 64 true => unknown cap: 64
        --cap-add +5 true => unknown cap: +5
        --perms 8 --dir /x true => --perms takes an octal argument <= 07777
        --perms 10000 --dir /x true => 07777
        --perms -1 --dir /x true => 07777
        --chmod '' /x true => --chmod takes an octal argument <= 07777
        --size 0 --tmpfs /tmp true => --size takes a non-zero number of bytes
        --size +1 --tmpfs /tmp true => bytes
        --size ' 1' --tmpfs /tmp true => bytes
        --size 1k --tmpfs /tmp true => bytes
        --size 18446744073709551616 --tmpfs /tmp true => bytes
        --size 9223372036854775808 --tmpfs /tmp true => is limited to 9223372036854775807",
    );
}

#[test]
fn labels_need_selinux() {
    same(
        USER,
        ["exec", "file"].map(|kind| (format!("bwrap --{kind}-label x --stop"), "status 1")),
    );
}

#[test]
fn what_prepares_an_option_must_come_right_before_it() {
    refused(
        USER,
        "
        --perms 0700 --unshare-pid --tmpfs /tmp true => --perms must be followed by an option that creates a file
        --perms 0700 --symlink a /b true => creates a file
        --perms 0700 --size 1 --proc /proc true => creates a file
        --perms 0700 --overlay-src a --tmp-overlay /tmp true => creates a file
        --perms 0700 --size 1 --perms x => --perms given twice for the same action
        --size 1 --size x => --size given twice for the same action
        --size 1 --perms 0700 --dir /tmp true => --size must be followed by --tmpfs
        --overlay-src a true => or --ro-overlay
        --overlay-src a -- true => or --ro-overlay
        --overlay-src a --perms 0700 --tmp-overlay /tmp true => or --ro-overlay
        --tmp-overlay /tmp true => --tmp-overlay requires at least one --overlay-src
        --overlay up work /tmp true => --overlay requires at least one --overlay-src
        --overlay-src a --ro-overlay /tmp true => --ro-overlay requires at least two --overlay-src",
    );
}

#[test]
fn options_that_do_not_go_together() {
    refused(
        BOTH,
        "
        --userns-block-fd 0 --disable-userns => --userns-block-fd requires --unshare-user
        --unshare-user --userns-block-fd 0 --userns 0 => --userns-block-fd requires --info-fd
        --userns 0 --unshare-user => --userns is not compatible with --unshare-user
        --userns 0 --unshare-all --disable-userns => --userns is not compatible with --unshare-user-try
        --unshare-all --disable-userns true => --disable-userns requires --unshare-user
        --unshare-user --disable-userns --userns-block-fd 0 --info-fd 1 => is not compatible with --userns-block-fd
        --hostname x --as-pid-1 true => Specifying --hostname requires --unshare-uts
        --as-pid-1 --lock-file x true => Specifying --as-pid-1 requires --unshare-pid
        --as-pid-1 --unshare-pid --lock-file x true => Specifying --as-pid-1 and --lock-file is not permitted
        --seccomp 0 --add-seccomp-fd x => --add-seccomp-fd cannot be combined with --seccomp
        --add-seccomp-fd 0 --seccomp x => --seccomp cannot be combined with --add-seccomp-fd",
    );
    refused(
        ROOT,
        "
        --uid 1 --gid 1 true => Specifying --uid requires --unshare-user or --userns
        --gid 1 --hostname x true => Specifying --gid requires --unshare-user or --userns",
    );
}

#[test]
fn argument_files_and_the_limit() {
    refused(
        USER,
        r"
        --args 99 true => Can't read --args data: Bad file descriptor
        --args 5 true 5<a => Is a directory
        --args 5 true 5< <(printf '%s\0' --args 5) => --args not supported in arguments file
        --args 5 /usr true 5< <(printf '%s\0' --chdir) => --chdir takes one argument
        --args 5 --tmpfs /tmp true 5< <(printf '%s\0' --perms 0700) => creates a file
        --args 5 --tmp-overlay /tmp true 5< <(printf '%s\0' --overlay-src a) => or --ro-overlay
        true $(seq 8997) => Exceeded maximum number of arguments 9000
        --args 5 true 5< <(printf -- '--new-session\0%.0s' {1..8995}) => 9000",
    );
    same(
        USER,
        [
            ("bwrap $HOST true $(seq 8996)", "status 0"),
            (
                r"bwrap $HOST --args 5 true 5< <(printf -- '--new-session\0%.0s' {1..8994})",
                "status 0",
            ),
            (
                r"bwrap --args 5 --args 6 pwd 5< <(printf '%s\0' $HOST) 6< <(printf -- '--chdir\0/usr')",
                "/usr\n",
            ),
            (
                r"bwrap $HOST --args 5 echo ours 5< <(printf '%s\0' echo theirs --nonsense)",
                "ours\n",
            ),
            (
                r"bwrap $HOST --perms 0711 --args 5 stat -c %a /usr/share 5< <(printf '%s\0' --tmpfs /usr/share)",
                "711",
            ),
            (
                "bwrap $HOST --args 5 test -e /proc/self/fd/5 5</dev/null",
                "status 1",
            ),
            ("bwrap $HOST --perms 0700 --size 1 -- true", "status 0"),
        ],
    );
}

#[test]
fn privilege_that_the_caller_did_not_bring() {
    same(
        ROOT,
        [
            (
                "setpriv --ruid 4242 bwrap $HOST true",
                "setuid use of bubblewrap is not supported\nstatus 1",
            ),
            (
                "setpriv --reuid 4242 --inh-caps +kill --ambient-caps +kill bwrap $HOST true",
                "Unexpected capabilities",
            ),
        ],
    );
}
