//! Starts one command: its streams, directory and limits, then the search for its program.

use core::convert::Infallible;
use core::mem::MaybeUninit;
use core::{ptr, slice};

use crate::abi::{self, Errno, Fd, Pid};
use crate::arch;
use crate::channel::{self, ScmRights};
use crate::protocol::{self, Reply, Request};
use crate::sys::{self, NO_FD};
use crate::syscalls::nr;

/// In the order of `Request::limits`.
const RESOURCES: [usize; 3] = [abi::RLIMIT_AS, abi::RLIMIT_CPU, abi::RLIMIT_NPROC];
/// The exit status of a child that could not execute the command, as in a shell.
const EXEC_FAILED: i32 = 127;
const SMALL_BODY_WORDS: usize = 4096;

#[repr(C, align(16))]
struct ChildStack([u8; 8192]);

/// What the child reads, and where a vforked one records a failure.
struct SpawnContext<'a> {
    request: &'a Request,
    fds: &'a [Fd],
    nested_ruleset: Option<Fd>,
    /// The directory, the paths to try, the arguments, null, the environment, null.
    strings: &'a mut [usize],
    failure: Option<Reply>,
}

fn failure(kind: u64) -> impl Fn(Errno) -> Reply {
    move |errno| Reply {
        kind,
        value: errno as u64,
        ..Reply::default()
    }
}

/// Reads the body of `request` from `socket`, and starts the command that it describes.
pub fn start(
    socket: Fd,
    request: &Request,
    fds: &[Fd],
    nested_ruleset: Option<Fd>,
) -> Result<Pid, Reply> {
    // The other three slots are the directory and the two nulls.
    let string_slots =
        (request.path_count + request.argument_count + request.variable_count + 3) as usize;
    let words = string_slots + (request.body_bytes as usize).div_ceil(size_of::<usize>());
    with_words(words, |memory| {
        let (strings, body) = memory.split_at_mut(string_slots);
        // SAFETY: `words` was sized so that what follows the slots holds the body, and any bytes are valid words.
        let body = unsafe {
            slice::from_raw_parts_mut(body.as_mut_ptr().cast(), request.body_bytes as usize)
        };
        if !channel::receive_body(socket, body) {
            return Err(failure(protocol::NO_PROCESS)(abi::ENOENT));
        }
        index_strings(request, body, strings);
        let context = &mut SpawnContext {
            request,
            fds,
            nested_ruleset,
            strings,
            failure: None,
        };
        if request.argument & protocol::TERMINAL == 0 {
            vfork(context)
        } else {
            fork(socket, context)
        }
    })
}

/// Runs `work` on zeroed memory: the stack for an ordinary command line, a temporary mapping for a huge one.
fn with_words(
    count: usize,
    work: impl FnOnce(&mut [usize]) -> Result<Pid, Reply>,
) -> Result<Pid, Reply> {
    if count <= SMALL_BODY_WORDS {
        let mut small = [MaybeUninit::<usize>::uninit(); SMALL_BODY_WORDS];
        for word in &mut small[..count] {
            // SAFETY: `word` is a live slot; the volatile write keeps this from becoming a bytewise memset.
            unsafe { word.as_mut_ptr().write_volatile(0) };
        }
        // SAFETY: the first `count` words were set just above.
        return work(unsafe { slice::from_raw_parts_mut(small.as_mut_ptr().cast(), count) });
    }
    let bytes = count * size_of::<usize>();
    let (protection, flags) = (
        abi::PROT_READ | abi::PROT_WRITE,
        abi::MAP_PRIVATE | abi::MAP_ANONYMOUS,
    );
    // SAFETY: a private anonymous mapping at an address of the kernel's choice overlaps nothing.
    let address = unsafe { sys::call(nr::MMAP, [0, bytes, protection, flags, NO_FD as usize]) }
        .unwrap_or_else(|_| sys::exit(1));
    // SAFETY: the mapping is `count` zeroed words, and nothing else refers to it.
    let result = work(unsafe { slice::from_raw_parts_mut(address as *mut usize, count) });
    // SAFETY: the borrow ended with `work`.
    let _ = unsafe { sys::call(nr::MUNMAP, [address, bytes]) };
    result
}

fn index_strings(request: &Request, body: &[u8], strings: &mut [usize]) {
    let end_of_arguments = (1 + request.path_count + request.argument_count) as usize;
    let slots = (0..strings.len() - 1).filter(|&slot| slot != end_of_arguments);
    for (slot, string) in slots.zip(body.split_inclusive(|&byte| byte == 0)) {
        strings[slot] = string.as_ptr() as usize;
    }
}

fn vfork(context: &mut SpawnContext<'_>) -> Result<Pid, Reply> {
    extern "C" fn child(context: *mut u8) -> ! {
        // SAFETY: `vfork` passes its own `SpawnContext`, and sleeps until this process executes or exits.
        let context = unsafe { &mut *context.cast::<SpawnContext<'_>>() };
        let Err(reply) = set_up_and_exec(context);
        context.failure = Some(reply);
        sys::exit(EXEC_FAILED)
    }
    let mut stack = MaybeUninit::<ChildStack>::uninit();
    // SAFETY: `stack` is aligned, unused, and many times what `child` needs.
    let pid = unsafe {
        arch::vfork_onto(
            stack.as_mut_ptr().add(1).cast(),
            child,
            ptr::from_mut(context).cast(),
        )
    };
    let pid = sys::check(pid).map_err(failure(protocol::NO_PROCESS))?;
    context.failure.map_or(Ok(pid as Pid), Err)
}

/// Ctrl-Z may stop the child before it executes, and the parent of a vforked one would sleep on for ever.
fn fork(socket: Fd, context: &mut SpawnContext<'_>) -> Result<Pid, Reply> {
    // The child puts its input where the socket was.
    let reply_socket = sys::duplicate(socket, first_unused(context.request))
        .map_err(failure(protocol::NO_PROCESS))?;
    let forked = sys::fork();
    if forked == Ok(0) {
        // The caller treats this reply as final, and never reads the one for the exit that follows.
        let Err(reply) = set_up_and_exec(context);
        channel::send(reply_socket, reply, &ScmRights::default());
        sys::exit(EXEC_FAILED)
    }
    sys::close(reply_socket);
    forked.map_err(failure(protocol::NO_PROCESS))
}

fn set_up_and_exec(context: &mut SpawnContext<'_>) -> Result<Infallible, Reply> {
    if let Some(ruleset) = context.nested_ruleset {
        sys::landlock_restrict_self(ruleset).map_err(failure(protocol::NO_PROCESS))?;
    }
    set_streams_and_limits(context.request, context.fds).map_err(failure(protocol::NO_PROCESS))?;
    // SAFETY: the first string is the directory; it ends in NUL and is only read.
    unsafe { sys::call(nr::CHDIR, [context.strings[0]]) }
        .map_err(failure(protocol::NO_DIRECTORY))?;
    Err(failure(protocol::NO_PROGRAM)(execute(
        context.request,
        context.strings,
    )))
}

/// The server keeps 0, 1 and 2 open, so no received descriptor is overwritten before it is used.
fn set_streams_and_limits(request: &Request, fds: &[Fd]) -> sys::Result<()> {
    let mut received = fds.iter().copied();
    for stream in 0..3 {
        let is_null = request.argument & (protocol::NULL_STREAM << stream) != 0;
        let fd = if is_null {
            sys::open(c"/dev/null", abi::O_RDWR)?
        } else {
            received.next().unwrap_or(NO_FD)
        };
        sys::dup_onto(fd, stream)?;
    }
    if request.argument & protocol::TERMINAL != 0 {
        sys::new_process_group()?;
        sys::set_foreground(fds.last().copied().unwrap_or(NO_FD), sys::getpid())?;
    }
    pass_descriptors(request, received)?;
    for (resource, value) in RESOURCES.into_iter().zip(request.limits) {
        if value != 0 {
            sys::set_limit(resource, value)?;
        }
    }
    sys::set_blocked_signals(0).map(drop)
}

/// Above every descriptor that the command gets.
fn first_unused(request: &Request) -> Fd {
    request.passed.into_iter().fold(2, u64::max) as Fd + 1
}

/// One that was received may have the number that another is to get, so all are first moved out of the way.
fn pass_descriptors(request: &Request, received: impl Iterator<Item = Fd>) -> sys::Result<()> {
    let numbers = request.passed.iter().take_while(|number| **number != 0);
    let mut moved = [NO_FD; protocol::MAX_PASSED];
    for ((slot, _), fd) in moved.iter_mut().zip(numbers.clone()).zip(received) {
        *slot = sys::duplicate(fd, first_unused(request))?;
    }
    for (fd, number) in moved.into_iter().zip(numbers) {
        sys::dup_onto(fd, *number as Fd)?;
    }
    Ok(())
}

/// Tries each path as `execvp` would, and returns why none could run.
fn execute(request: &Request, strings: &mut [usize]) -> Errno {
    let first_argument = 1 + request.path_count as usize;
    let environment = first_argument + request.argument_count as usize + 1;
    let execve = |strings: &[usize], path: usize, arguments: usize| {
        let args = [
            path,
            strings[arguments..].as_ptr() as usize,
            strings[environment..].as_ptr() as usize,
        ];
        // SAFETY: `path` and every slot of both null-terminated lists point to strings that end in NUL.
        unsafe { sys::call(nr::EXECVE, args) }.err().unwrap_or(0)
    };
    let mut error = abi::ENOENT;
    for slot in 1..first_argument {
        let path = strings[slot];
        match execve(strings, path, first_argument) {
            abi::ENOENT | abi::ENOTDIR => {}
            abi::EACCES if request.path_count == 1 || is_file(path) => error = abi::EACCES,
            abi::EACCES => {}
            abi::ENOEXEC => {
                // A script with no `#!` line is for the shell. The slot before the arguments is no longer needed.
                let shell = c"/bin/sh".as_ptr() as usize;
                strings[first_argument - 1] = shell;
                strings[first_argument] = path;
                execve(strings, shell, first_argument - 1);
                return abi::ENOEXEC;
            }
            other => return other,
        }
    }
    error
}

/// Tells a program that may not be executed from a directory of PATH that may not be searched.
fn is_file(path: usize) -> bool {
    let args = [abi::AT_FDCWD as usize, path, abi::O_PATH | abi::O_CLOEXEC];
    // SAFETY: `path` points to a string that ends in NUL, which is only read.
    unsafe { sys::call(nr::OPENAT, args) }.is_ok()
}
