//! The messages between the caller and init. Both sides compile this file.
//!
//! A message is a fixed-size struct of native-endian `u64`s on a stream socket. Only `SPAWN` has a body.

/// Start a command. It carries a descriptor for each standard stream that is not null, then those of `passed`,
/// then the terminal if any.
pub const SPAWN: u64 = 1;
/// Send signal `argument` to the command's process group.
pub const SIGNAL: u64 = 2;
/// Send SIGTERM, and kill whatever the command leaves behind when it ends.
pub const TERMINATE: u64 = 3;
/// Kill the command and everything that it started.
pub const KILL: u64 = 4;
/// Fork a subreaper that serves this protocol on the descriptor rights, for one command at a time.
pub const SUBREAPER: u64 = 5;
/// Reply with a new TCP socket of address family `argument`.
pub const SOCKET: u64 = 6;

/// `SPAWN` flag, shifted left by the stream's number: the stream is the sandbox's own `/dev/null`.
pub const NULL_STREAM: u64 = 1;
/// `SPAWN` flag: the last descriptor becomes the controlling terminal.
pub const TERMINAL: u64 = 1 << 3;
/// `SPAWN` flag: the sandbox ends with this command.
pub const LAST: u64 = 1 << 4;

pub const MAX_PASSED: usize = 32;

/// What the caller asks of init or of a subreaper.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Request {
    pub kind: u64,
    /// Flags, a signal or an address family, as `kind` says.
    pub argument: u64,
    /// The body is NUL-terminated strings: the directory, the paths to try, the arguments, the environment.
    pub body_bytes: u64,
    pub path_count: u64,
    pub argument_count: u64,
    pub variable_count: u64,
    /// Address space, CPU seconds and processes. Zero leaves the inherited limit.
    pub limits: [u64; 3],
    /// The numbers that further descriptors get, in rising order. Zeros follow.
    pub passed: [u64; MAX_PASSED],
}

/// The command ended with wait status `value` and left no process behind.
pub const EXITED: u64 = 1;
/// The command ended with wait status `value`, but its subreaper cannot be reused: processes that it started still
/// run, or it changed attributes that the next command would inherit.
pub const EXITED_LEAVING_PROCESSES: u64 = 2;
/// The command, which has a terminal, was stopped.
pub const STOPPED: u64 = 3;
/// The command's directory could not be entered; `value` is the errno.
pub const NO_DIRECTORY: u64 = 4;
/// The program could not be executed; `value` is the errno.
pub const NO_PROGRAM: u64 = 5;
/// The process could not be made or given its streams and limits; `value` is the errno.
pub const NO_PROCESS: u64 = 6;
/// Answers `SOCKET`: it carries the socket, or else `value` is the errno.
pub const SOCKET_MADE: u64 = 7;

/// What init or a subreaper tells the caller.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Reply {
    pub kind: u64,
    pub value: u64,
    pub cpu_micros: u64,
    pub max_rss_kb: u64,
}
