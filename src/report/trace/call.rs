//! Reads the paths of a notified call from the process that waits in it.

use std::ffi::OsString;
use std::io::IoSliceMut;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use crate::plan::seccomp::file_calls::{FileCall, OTHERS, PathArg, RENAMES, Use};

/// A read must not cross into a page that may be absent, and no page is smaller.
const CHUNK_BYTES: usize = 512;

/// Each absolute path that can still be read, and its use with the flags of `open` resolved.
pub(super) fn paths_of(call: &libc::seccomp_notif) -> Vec<(PathBuf, Use)> {
    let known = [OTHERS, RENAMES]
        .into_iter()
        .find_map(|calls| FileCall::find(calls, call.data.nr as u32));
    let arguments = known.map_or(&[][..], |known| known.paths);
    arguments
        .iter()
        .filter_map(|argument| Some((path_of(call, argument)?, use_of(call, argument.used)?)))
        .collect()
}

fn read(call: &libc::seccomp_notif, address: usize, buffer: &mut [u8]) -> Option<()> {
    let remote = [RemoteIoVec {
        base: address,
        len: buffer.len(),
    }];
    process_vm_readv(
        Pid::from_raw(call.pid as i32),
        &mut [IoSliceMut::new(buffer)],
        &remote,
    )
    .ok()
    .map(drop)
}

fn path_of(call: &libc::seccomp_notif, argument: &PathArg) -> Option<PathBuf> {
    let (start, mut bytes) = (call.data.args[argument.path] as usize, Vec::new());
    let end = loop {
        let (length, address) = (bytes.len(), start.checked_add(bytes.len())?);
        bytes.resize(length + CHUNK_BYTES - address % CHUNK_BYTES, 0);
        read(call, address, &mut bytes[length..]).filter(|()| length < libc::PATH_MAX as usize)?;
        if let Some(end) = bytes[length..].iter().position(|byte| *byte == 0) {
            break length + end;
        }
    };
    bytes.truncate(end);
    let path = PathBuf::from(OsString::from_vec(bytes));
    let link = match argument.dir.map(|index| call.data.args[index] as i32) {
        _ if path.is_absolute() => return Some(path),
        None | Some(libc::AT_FDCWD) => format!("/proc/{}/cwd", call.pid),
        Some(fd) => format!("/proc/{}/fd/{fd}", call.pid),
    };
    Some(std::fs::read_link(link).ok()?.join(path)).filter(|path| path.is_absolute())
}

fn use_of(call: &libc::seccomp_notif, used: Use) -> Option<Use> {
    let flags = match used {
        Use::Open(index) => call.data.args[index] as i32,
        Use::OpenHow(index) => {
            let mut flags = [0; 8];
            read(call, call.data.args[index] as usize, &mut flags)?;
            u64::from_ne_bytes(flags) as i32
        }
        used => return Some(used),
    };
    let has = |bits| flags & bits == bits;
    Some(match flags & libc::O_ACCMODE {
        _ if has(libc::O_CREAT | libc::O_EXCL) => Use::Create,
        libc::O_RDONLY => Use::Read,
        _ if has(libc::O_CREAT) => Use::Replace,
        _ => Use::Change,
    })
}
