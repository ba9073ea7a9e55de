//! The calls that name files, for the filter whose notifications the caller serves. Only 64-bit calls are covered.

use nix::errno::Errno;

use super::compile::{FilterAction, compile};
use super::rule::{Arg, deny_if};
use super::syscalls::{Abi, Syscall, nr};

/// What a call does with one of its paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Use {
    Read,
    /// The `O_*` flags in this argument decide.
    Open(usize),
    /// The same, with the flags behind a pointer.
    OpenHow(usize),
    /// It changes a file that exists.
    Change,
    /// It makes the entry, and fails if there is one.
    Create,
    Remove,
    /// It makes the entry or replaces it.
    Replace,
}

/// The indexes of a path argument and of its directory's descriptor.
#[derive(Clone, Copy)]
pub(crate) struct PathArg {
    pub(crate) dir: Option<usize>,
    pub(crate) path: usize,
    pub(crate) used: Use,
}

pub(crate) struct FileCall {
    syscall: Syscall,
    /// The call is notified only if these hold.
    when: &'static [Arg],
    pub(crate) paths: &'static [PathArg],
}

const fn plain(path: usize, used: Use) -> PathArg {
    PathArg {
        dir: None,
        path,
        used,
    }
}

const fn at(dir: usize, used: Use) -> PathArg {
    PathArg {
        dir: Some(dir),
        path: dir + 1,
        used,
    }
}

const fn call(syscall: Syscall, paths: &'static [PathArg]) -> FileCall {
    FileCall {
        syscall,
        when: &[],
        paths,
    }
}

const EMPTY_PATH: u32 = libc::AT_EMPTY_PATH as u32;

pub(crate) const RENAMES: &[FileCall] = &[
    call(nr::RENAME, &[plain(0, Use::Remove), plain(1, Use::Replace)]),
    call(nr::RENAMEAT, &[at(0, Use::Remove), at(2, Use::Replace)]),
    call(nr::RENAMEAT2, &[at(0, Use::Remove), at(2, Use::Replace)]),
];

/// Init starts by `execveat` before anything serves the listener, so that call must not be here.
pub(crate) const OTHERS: &[FileCall] = &[
    call(nr::OPENAT, &[at(0, Use::Open(2))]),
    // The C library's `fstat` is one of these with an empty path.
    FileCall {
        when: &[Arg::Masked(3, EMPTY_PATH, 0)],
        ..call(nr::NEWFSTATAT, &[at(0, Use::Read)])
    },
    FileCall {
        when: &[Arg::Masked(2, EMPTY_PATH, 0)],
        ..call(nr::STATX, &[at(0, Use::Read)])
    },
    FileCall {
        when: &[Arg::NotNull(1)],
        ..call(nr::UTIMENSAT, &[at(0, Use::Change)])
    },
    call(nr::OPEN, &[plain(0, Use::Open(1))]),
    call(nr::OPENAT2, &[at(0, Use::OpenHow(2))]),
    call(nr::CREAT, &[plain(0, Use::Replace)]),
    call(nr::STAT, &[plain(0, Use::Read)]),
    call(nr::LSTAT, &[plain(0, Use::Read)]),
    call(nr::ACCESS, &[plain(0, Use::Read)]),
    call(nr::FACCESSAT, &[at(0, Use::Read)]),
    call(nr::FACCESSAT2, &[at(0, Use::Read)]),
    call(nr::EXECVE, &[plain(0, Use::Read)]),
    call(nr::CHDIR, &[plain(0, Use::Read)]),
    call(nr::TRUNCATE, &[plain(0, Use::Change)]),
    call(nr::CHMOD, &[plain(0, Use::Change)]),
    call(nr::FCHMODAT, &[at(0, Use::Change)]),
    call(nr::FCHMODAT2, &[at(0, Use::Change)]),
    call(nr::MKDIR, &[plain(0, Use::Create)]),
    call(nr::MKDIRAT, &[at(0, Use::Create)]),
    call(nr::MKNODAT, &[at(0, Use::Create)]),
    call(nr::LINK, &[plain(1, Use::Create)]),
    call(nr::LINKAT, &[at(2, Use::Create)]),
    call(nr::SYMLINK, &[plain(1, Use::Create)]),
    call(nr::SYMLINKAT, &[at(1, Use::Create)]),
    call(nr::UNLINK, &[plain(0, Use::Remove)]),
    call(nr::UNLINKAT, &[at(0, Use::Remove)]),
    call(nr::RMDIR, &[plain(0, Use::Remove)]),
];

impl FileCall {
    pub(crate) fn find(calls: &'static [Self], number: u32) -> Option<&'static Self> {
        calls
            .iter()
            .find(|call| call.syscall.number(Abi::OF_THIS_MACHINE[0]) == Some(number))
    }
}

/// The program that notifies of `calls`, and allows all others.
pub(crate) fn filter<'a>(calls: impl IntoIterator<Item = &'a FileCall>) -> Vec<libc::sock_filter> {
    let rule = |call: &FileCall| {
        deny_if(
            call.syscall.only_64_bit(),
            call.when,
            Errno::ENOSYS,
            "names a file",
        )
    };
    compile(
        &calls.into_iter().map(rule).collect::<Vec<_>>(),
        FilterAction::Notify,
    )
}
