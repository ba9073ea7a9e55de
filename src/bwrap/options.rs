//! Every option as a row of one table, which both the parser and `--help` read.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::fd::Inherited;
use super::invocation::Invocation;
use super::setup::Setup;
use crate::plan::mount::{NO_DEVICES, NO_SUID, READ_ONLY};

pub(super) struct OptionSpec {
    pub(super) name: &'static str,
    /// Their names, with a space between.
    pub(super) operands: &'static str,
    pub(super) effect: Effect,
    help: &'static str,
}

#[derive(Clone, Copy)]
pub(super) enum Effect {
    Help,
    Version,
    Arguments,
    LevelPrefix,
    Flag(fn(&mut Invocation)),
    /// For these four the last of several wins, with a warning.
    Descriptor(fn(&mut Setup) -> &mut Option<Inherited>),
    Text(fn(&mut Setup) -> &mut Option<OsString>),
    Label(fn(&mut Setup) -> &mut Option<OsString>),
    Id(&'static str, fn(&mut Setup) -> &mut Option<u32>),
    Argv0,
    SetVariable,
    UnsetVariable,
    LockFile,
    OnlyFilter,
    AddFilter,
    AddCapability,
    DropCapability,
    /// These three prepare the option that follows.
    Perms,
    Size,
    OverlaySource,
    Tree(Shape),
}

/// The options that shape the file tree. Their last operand is the destination.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Bind(u64),
    BindIfThere(u64),
    BindDescriptor(u64),
    Data(u64),
    Overlay,
    TemporaryOverlay,
    ReadOnlyOverlay,
    Proc,
    Dev,
    Tmpfs,
    Mqueue,
    Dir,
    File,
    Symlink,
    Chmod,
    RemountReadOnly,
}

const WITH_DEVICES: u64 = NO_SUID;
const WRITABLE: u64 = NO_SUID | NO_DEVICES;
const UNWRITABLE: u64 = WRITABLE | READ_ONLY;

const fn row(
    name: &'static str,
    operands: &'static str,
    effect: Effect,
    help: &'static str,
) -> OptionSpec {
    OptionSpec {
        name,
        operands,
        effect,
        help,
    }
}

fn unshare_all(invocation: &mut Invocation) {
    let new = &mut invocation.setup.new;
    [
        new.ipc,
        new.pid,
        new.net,
        new.uts,
        new.cgroup,
        invocation.try_user_namespace,
    ] = [true; 6];
}

use Effect::*;
use Shape::*;

#[rustfmt::skip]
pub(super) const OPTIONS: &[OptionSpec] = &[
    row("--help", "", Help, "Show this text"),
    row("--version", "", Version, "Show the version"),
    row("--args", "FD", Arguments, "Read more options from FD, with NUL between them"),
    row("--argv0", "VALUE", Argv0, "Give the command VALUE as its argv[0]"),
    row("--level-prefix", "", LevelPrefix, "Start each diagnostic with a syslog level such as <3>"),
    row("--unshare-all", "", Flag(unshare_all), "Make a new namespace of every kind that can be had"),
    row("--share-net", "", Flag(|r| r.setup.new.net = false), "Keep the caller's network after all"),
    row("--unshare-user", "", Flag(|r| r.setup.new.user = true), "Make a user namespace (implied unless root)"),
    row("--unshare-user-try", "", Flag(|r| r.try_user_namespace = true), "Make one if the kernel has them"),
    row("--unshare-ipc", "", Flag(|r| r.setup.new.ipc = true), "Make an IPC namespace"),
    row("--unshare-pid", "", Flag(|r| r.setup.new.pid = true), "Make a pid namespace"),
    row("--unshare-net", "", Flag(|r| r.setup.new.net = true), "Make a network namespace, with only loopback"),
    row("--unshare-uts", "", Flag(|r| r.setup.new.uts = true), "Make a namespace for the host name"),
    row("--unshare-cgroup", "", Flag(|r| r.setup.new.cgroup = true), "Make a cgroup namespace"),
    row("--unshare-cgroup-try", "", Flag(|r| r.setup.new.cgroup = true), "Make one if the kernel has them"),
    row("--userns", "FD", Descriptor(|s| &mut s.user_namespace), "Join this user namespace and make none"),
    row("--userns2", "FD", Descriptor(|s| &mut s.second_user_namespace), "Join this one once the tree is built"),
    row("--disable-userns", "", Flag(|r| r.setup.disable_userns = true), "Let the command make no user namespace"),
    row("--assert-userns-disabled", "", Flag(|r| r.setup.assert_userns_disabled = true), "Fail if it could make one"),
    row("--pidns", "FD", Descriptor(|s| &mut s.pid_namespace), "Join this pid namespace; a new one goes below it"),
    row("--uid", "UID", Id("uid", |s| &mut s.uid), "Be this user inside (needs a user namespace)"),
    row("--gid", "GID", Id("gid", |s| &mut s.gid), "Be this group inside (needs a user namespace)"),
    row("--hostname", "NAME", Text(|s| &mut s.hostname), "Set the host name (needs --unshare-uts)"),
    row("--chdir", "DIR", Text(|s| &mut s.directory), "Start the command in DIR"),
    row("--clearenv", "", Flag(|r| r.setup.environment = Default::default()), "Remove every variable"),
    row("--setenv", "VAR VALUE", SetVariable, "Set a variable"),
    row("--unsetenv", "VAR", UnsetVariable, "Remove a variable"),
    row("--lock-file", "DEST", LockFile, "Hold a read lock on DEST for as long as the sandbox lives"),
    row("--sync-fd", "FD", Descriptor(|s| &mut s.sync_fd), "Hold FD open for as long as the sandbox lives"),
    row("--bind", "SRC DEST", Tree(Bind(WRITABLE)), "Show the host's SRC at DEST"),
    row("--bind-try", "SRC DEST", Tree(BindIfThere(WRITABLE)), "The same, if SRC exists"),
    row("--dev-bind", "SRC DEST", Tree(Bind(WITH_DEVICES)), "Show the host's SRC at DEST, with usable devices"),
    row("--dev-bind-try", "SRC DEST", Tree(BindIfThere(WITH_DEVICES)), "The same, if SRC exists"),
    row("--ro-bind", "SRC DEST", Tree(Bind(UNWRITABLE)), "Show the host's SRC at DEST, read-only"),
    row("--ro-bind-try", "SRC DEST", Tree(BindIfThere(UNWRITABLE)), "The same, if SRC exists"),
    row("--bind-fd", "FD DEST", Tree(BindDescriptor(WRITABLE)), "Show the file or directory open as FD at DEST"),
    row("--ro-bind-fd", "FD DEST", Tree(BindDescriptor(UNWRITABLE)), "The same, read-only"),
    row("--remount-ro", "DEST", Tree(RemountReadOnly), "Make the mount at DEST read-only, but not those below"),
    row("--overlay-src", "SRC", OverlaySource, "Add a layer, above earlier ones, to the next overlay"),
    row("--overlay", "RWSRC WORKDIR DEST", Tree(Overlay), "Mount an overlay that writes to RWSRC by way of WORKDIR"),
    row("--tmp-overlay", "DEST", Tree(TemporaryOverlay), "Mount an overlay that forgets what is written"),
    row("--ro-overlay", "DEST", Tree(ReadOnlyOverlay), "Mount a read-only overlay"),
    row("--exec-label", "LABEL", Label(|s| &mut s.exec_label), "Run the command with this SELinux label"),
    row("--file-label", "LABEL", Label(|s| &mut s.file_label), "Give temporary files this SELinux label"),
    row("--proc", "DEST", Tree(Proc), "Mount proc at DEST"),
    row("--dev", "DEST", Tree(Dev), "Mount a minimal set of devices at DEST"),
    row("--tmpfs", "DEST", Tree(Tmpfs), "Mount a new tmpfs at DEST"),
    row("--mqueue", "DEST", Tree(Mqueue), "Mount the POSIX message queues at DEST"),
    row("--dir", "DEST", Tree(Dir), "Make the directory DEST"),
    row("--file", "FD DEST", Tree(File), "Write what FD holds to the file DEST"),
    row("--bind-data", "FD DEST", Tree(Data(WRITABLE)), "Mount a file with what FD holds at DEST"),
    row("--ro-bind-data", "FD DEST", Tree(Data(UNWRITABLE)), "The same, read-only"),
    row("--symlink", "SRC DEST", Tree(Symlink), "Make DEST a symbolic link to SRC"),
    row("--seccomp", "FD", OnlyFilter, "Load the compiled filter in FD (only the last one given)"),
    row("--add-seccomp-fd", "FD", AddFilter, "Load the compiled filter in FD (each one given)"),
    row("--block-fd", "FD", Descriptor(|s| &mut s.block_fd), "Start the command once FD can be read"),
    row("--userns-block-fd", "FD", Descriptor(|s| &mut s.userns_block_fd), "Wait on FD while the caller maps the ids"),
    row("--info-fd", "FD", Descriptor(|s| &mut s.info_fd), "Write the sandbox's pid and namespaces to FD as JSON"),
    row("--json-status-fd", "FD", Descriptor(|s| &mut s.status_fd), "Write those and the exit status, a line each"),
    row("--new-session", "", Flag(|r| r.setup.new_session = true), "Leave the terminal's session"),
    row("--die-with-parent", "", Flag(|r| r.setup.die_with_parent = true), "Kill the command when the caller dies"),
    row("--as-pid-1", "", Flag(|r| r.setup.as_pid_1 = true), "Make the command pid 1, with no reaper above it"),
    row("--cap-add", "CAP", AddCapability, "Keep the capability CAP, or ALL"),
    row("--cap-drop", "CAP", DropCapability, "Drop the capability CAP, or ALL"),
    row("--perms", "OCTAL", Perms, "Set the mode of the next file, directory or tmpfs"),
    row("--size", "BYTES", Size, "Set the size of the next tmpfs"),
    row("--chmod", "OCTAL PATH", Tree(Chmod), "Change the mode of PATH"),
    row("--not-a-security-boundary", "", Flag(|_| ()), "Accepted; no step is ever skipped"),
];

/// Takes its value after the sign, and is left out of the help.
pub(super) const DEBUG_OPTION: &[u8] = b"--debug-opt=";

pub(super) fn find(name: &OsStr) -> Option<&'static OptionSpec> {
    OPTIONS.iter().find(|spec| name == spec.name)
}

impl OptionSpec {
    pub(super) fn arity(&self) -> usize {
        self.operands.split_whitespace().count()
    }
}

pub(super) fn help(program: &OsStr) -> Vec<u8> {
    let rows = OPTIONS.iter().map(|spec| {
        format!(
            "    {:28} {}\n",
            [spec.name, spec.operands].join(" "),
            spec.help
        )
    });
    let text = format!(
        " [OPTIONS...] [--] COMMAND [ARGS...]\n\n{}\nThis is bellglass {}, which takes the options of bubblewrap 0.12.\n",
        rows.collect::<String>(),
        env!("CARGO_PKG_VERSION"),
    );
    [b"usage: ", program.as_bytes(), text.as_bytes()].concat()
}
