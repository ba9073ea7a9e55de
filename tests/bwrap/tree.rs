//! The options that shape the file tree.

use crate::support::*;

fn seen(table: &str) {
    let cases = table
        .trim()
        .lines()
        .map(|line| line.split_once(" => ").unwrap());
    same(
        BOTH,
        cases.map(|(args, shown)| (format!("look $BASE {args}"), shown)),
    );
}

#[test]
fn binds() {
    seen(
        "
        --bind a /x => mount /x rw,nosuid,nodev
        --ro-bind link /x/y => mount /x/y ro,nosuid,nodev
        --dev-bind /dev/null /x => /x c 666
        --bind-try file /x --bind-try missing /y --bind-try dangling /z/z => text
        --ro-bind-try a /x --ro-bind-try missing /y => mount /x ro
        --dev-bind-try /dev/zero /x --dev-bind-try missing /y => /x c 666
        --bind-fd 5 /x --ro-bind-fd 6 /y --bind-fd 5 /z 5<a 6<file => mount /y ro
        --bind /proc/self/fd/5 /x 5<file => /x f 644
        --bind a /x --bind b /x/sub --ro-bind file /x/one --remount-ro /x => mount /x/sub rw
        --dev /dev --remount-ro /dev/null --remount-ro /dev/pts => mount /dev/null ro,nosuid,nodev
        --dir /proc --remount-ro / => mount / ro
        --bind missing /x => Can't find source path missing: No such file or directory
        --bind-try file/x /x => Not a directory
        --bind '' /x => Can't find source path :
        --bind-fd 99 /x => /proc/self/fd/99: No such file
        --bind-fd 5 /x 5< <(echo) => /proc/self/fd/5: No such file",
    );
}

#[test]
fn flags_reach_the_mounts_below_and_the_host_is_written_only_where_asked() {
    same(
        BOTH,
        [
            (
                "bwrap $HOST cat /proc/self/mountinfo",
                "mount /proc ro,nosuid,nodev",
            ),
            (
                "bwrap --dev-bind / / --bind / / --proc /proc cat /proc/self/mountinfo",
                "mount /dev rw,nosuid,nodev",
            ),
            (
                "bwrap $HOST --bind a $PWD/a touch a/new b/new; ls a b",
                "Read-only file system\na:\nboth\nnew",
            ),
            (
                "bwrap $BASE --bind a /x --dir /x/d/e --bind file /x/f true; stat -c '%n %a %s' a/f; ls a/d",
                "a/f 444 0\ne\n",
            ),
            (
                "bwrap $BASE --bind a /x --dir /x/d --bind missing /y true; ls -m a",
                "both, one, sub\n",
            ),
            (
                "ln -s $PWD/b a/out; bwrap $BASE --bind a /x --dir $PWD/b --dir /x/out/d/e ls $PWD/b; ls b",
                "d\nboth\n",
            ),
            (
                "ln -s ../../b a/out; bwrap $BASE --bind a /x --dir /x/out/d true; ls b",
                "No such file or directory\nboth\n",
            ),
        ],
    );
    same(
        USER,
        [(
            "chmod 0 a; bwrap $BASE --bind a/sub /x --bind /root/x /y true",
            "/root/x: Permission denied",
        )],
    );
}

#[test]
fn new_file_systems_and_files() {
    seen(
        "
        --dev /dev => /dev/ptmx l 777
        --dev /x/dev --unshare-pid --proc /x/proc => mount /x/proc rw,nosuid,nodev,noexec
        --unshare-ipc --mqueue /x/queues => mqueue
        --tmpfs /x --perms 1777 --tmpfs /y --perms ' +700' --size 1048576 --tmpfs /z => size=1024k,mode=700
        --size 0x2000 --perms 0 --tmpfs /x/y --size 040000 --tmpfs /z --size 9223372036854775807 --tmpfs /w => size=16k
        --dir /x/y --perms 0700 --dir /x/y --perms 2750 --dir /p/q --perms 0705 --dir /r/s => /r d 705
        --file 5 /x/y --perms 0640 --file 6 /z/y 5<file 6<a/one => /x/y f 666
        --file 5 /x --file 6 /x 5<file 6<a/one => one
        --bind-data 5 /x/y --perms 0444 --ro-bind-data 6 /z/y 5<file 6<a/one => mount /z/y ro
        --bind a /x --ro-bind-data 5 /x/both --bind-data 6 /x/one 5<file 6</dev/null => /x/one f 600
        --symlink target /x/y --symlink target /x/y --symlink other /z/ => /x/y l 777
        --dir /x --chmod 1711 /x --chmod 0700 / --symlink x /l --chmod 0750 /l/ => /x d 750
        --file 99 /x => Can't write data to file /x: Bad file descriptor
        --bind-data 5 /x 5<a => Is a directory
        --symlink '' /x => Can't make symlink at /x: No such file
        --chmod 0 /usr => Can't chmod 0 /usr: Read-only file system
        --chmod 4755 /usr => Can't chmod 04755 /usr",
    );
    same(
        USER,
        [(
            "look $BASE --mqueue /x",
            "Can't mount mqueue on /x: Operation not permitted",
        )],
    );
    same(
        BOTH,
        [(
            "seq 200000 | bwrap $BASE --ro-bind-data 0 /x tail -1 /x",
            "200000",
        )],
    );
}

#[test]
fn odd_destinations() {
    seen(
        r#"
        --dir x/y --dir ../z/./w/../v// --dir /u/.. --dir '' => /z/v d 755
        --tmpfs / $BASE --dir /x --tmpfs '' $BASE --dir /y => /y d 755
        --bind up /. $BASE --dir /x => /x d 755
        --dir /x/y --tmpfs /x/y/.. => mount /x rw
        --dir /d --symlink /d /l --tmpfs /l/. --bind a /l/x/y => mount /d/x/y rw
        --bind a $'/new\nline' --ro-bind a '/back\slash and space' --tmpfs $'/\xff\t,:' --remount-ro $'/new\nline' => mount /new\012line ro
        --bind file /x/ --file 5 /y/ 5<file => /y f 666
        --dir /$(printf 'x%.0s' {1..256}) => File name too long
        --symlink /l /l --dir /l/x => Too many levels of symbolic links
        --proc /proc --dir /proc/self/root/x => Too many levels of symbolic links"#,
    );
}

#[test]
fn each_operation_on_each_kind_of_destination() {
    let operations = [
        "--bind a",
        "--bind file",
        "--tmpfs",
        "--dir",
        "--proc",
        "--dev",
        "--mqueue",
        "--file 5",
        "--bind-data 5",
        "--symlink x",
        "--remount-ro",
        "--chmod 0700",
        "--overlay-src a --tmp-overlay",
    ];
    let script = |operation| {
        let scene = "--unshare-ipc --file 6 /f --dir /d --symlink f /lf --symlink /d /ld --symlink no /ln --ro-bind b /ro";
        format!(
            "for dest in /f /d /lf /ld /ld/ /ld/x /ln /f/x /ln/x /ro /ro/x /ro/x/y /d/.; do
                bwrap $BASE {scene} {operation} $dest true 5<file 6<file; echo $?
            done"
        )
    };
    same(
        USER,
        operations.map(|operation| (script(operation), "/f/x: Not a directory\n1\n")),
    );
}

#[test]
fn overlays() {
    let overlap = "2>&1 | sed 's/ on .* with options .*,/ /'";
    same(
        BOTH,
        [
            (
                "look $BASE --overlay-src a --overlay-src b --ro-overlay /x/y",
                "overlay",
            ),
            (
                "bwrap $BASE --overlay-src a --overlay-src b --ro-overlay /x sh -c 'cat /x/both; touch /x/y'",
                "b\ntouch",
            ),
            (
                "look $BASE --overlay-src a --tmp-overlay /x --overlay-src b --tmp-overlay /y",
                "mount /y rw,nosuid,nodev",
            ),
            (
                "bwrap $BASE --overlay-src a --tmp-overlay /x sh -c 'rm -r /x/*; touch /x/y; ls /x'; ls a",
                "y\nboth\n",
            ),
            (
                "bwrap $BASE --overlay-src a --overlay up work /x sh -c 'echo two >>/x/one'; cat up/one a/one",
                "one\ntwo\none\n",
            ),
            (
                r"mv a 'a:,\'; mv up 'u:,\'; bwrap $BASE --overlay-src a?* --overlay u?* work /x cat /x/one",
                "one\n",
            ),
            (
                "mkdir l{1..100}; touch l1/x; bwrap $BASE $(printf -- '--overlay-src %s ' l[0-9]*) --ro-overlay /x ls /x",
                "x\n",
            ),
            ("bwrap --overlay-src up --tmp-overlay / $BASE ls /", "usr\n"),
            (
                "bwrap $BASE --overlay-src gone --overlay-src lost --overlay up missing /x true",
                "source path missing",
            ),
            (
                "bwrap $BASE --overlay-src gone --overlay-src lost --tmp-overlay /x true",
                "source path lost",
            ),
            (
                &format!(
                    "bwrap --overlay-src a --overlay-src a/sub --ro-overlay /x true {overlap}"
                ),
                "may not overlap",
            ),
            (
                &format!("bwrap --overlay-src file --tmp-overlay /x true {overlap}"),
                "Can't make overlay mount",
            ),
        ],
    );
}

#[test]
fn a_terminal_on_stdout_becomes_the_console() {
    same(
        BOTH,
        [(
            r#"script -qec "bwrap $BASE --dev /dev stat -c %F /dev/console" /dev/null"#,
            "character special",
        )],
    );
}

#[test]
fn mounts_arrive_from_the_host_and_none_leaves() {
    let script = r#"
        export BASE; mkfifo up/ready up/go
        unshare -Urm --propagation shared bash -c '
            bwrap $BASE --bind . /x --tmpfs /x/b sh -c "touch /x/b/inner; echo >/x/up/ready; read _ </x/up/go; ls /x/a" &
            read <up/ready; mount -t tmpfs later a; touch a/later; ls b; echo >up/go; wait'"#;
    same(BOTH, [(script, "both\nlater\n")]);
}

#[test]
fn a_descriptor_whose_path_now_leads_elsewhere_is_refused() {
    let script = "unshare -Urm sh -c 'exec 5<a; mount -t tmpfs other a; bwrap --bind-fd 5 /x true'";
    same(BOTH, [(script, "Race condition binding dirfd")]);
}
