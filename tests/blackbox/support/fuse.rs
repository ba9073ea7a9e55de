//! A FUSE mount that stalls, dies and recovers on request, in a mount namespace of the test's own.
//!
//! ```ignore
//! with_fuse(|mounts| {
//!     let home = Home::new();
//!     home.write("~/nas/file", "text");
//!     let nas = mounts.serve(&home.path("~/nas"));
//!     nas.stall();
//!     home.inside("true").ok();
//! });
//! ```

use std::fs::{self, File, Metadata};
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sched::{CloneFlags, unshare};

use super::{have, have_root};

/// The server then disconnects, which frees whatever a failing test has left waiting.
const LIFETIME: Duration = Duration::from_secs(60);
const HEADER_BYTES: usize = 40;

// The opcodes of <linux/fuse.h>.
const LOOKUP: u32 = 1;
const FORGET: u32 = 2;
const GETATTR: u32 = 3;
const READLINK: u32 = 5;
const OPEN: u32 = 14;
const READ: u32 = 15;
const STATFS: u32 = 17;
const INIT: u32 = 26;
const OPENDIR: u32 = 27;
const READDIR: u32 = 28;
const INTERRUPT: u32 = 36;
const BATCH_FORGET: u32 = 42;

/// Runs `test` on a thread with a private mount namespace, which all that it starts inherits. Skips without root.
pub fn with_fuse(test: impl FnOnce(&FuseMounts) + Send) {
    if !have_root() || !have(open_device().is_ok(), "/dev/fuse") {
        return;
    }
    thread::scope(|scope| {
        scope.spawn(|| {
            unshare(CloneFlags::CLONE_NEWNS).unwrap();
            let private = MsFlags::MS_REC | MsFlags::MS_PRIVATE;
            mount(None::<&str>, "/", None::<&str>, private, None::<&str>).unwrap();
            test(&FuseMounts(std::marker::PhantomData));
        });
    });
}

fn open_device() -> std::io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .custom_flags(libc::O_NONBLOCK)
        .open("/dev/fuse")
}

/// Proof that this thread has a mount namespace of its own.
pub struct FuseMounts(std::marker::PhantomData<*const ()>);

impl FuseMounts {
    /// Mounts a read-only view of the directory `point` on itself, for every user. The kernel caches none of it.
    pub fn serve(&self, point: &Path) -> Fuse {
        Fuse::mount(point, State::Answering)
    }

    /// The same, but the server reads nothing, not even INIT, until `recover`. SIGKILL ends a wait for it.
    pub fn never_answering(&self, point: &Path) -> Fuse {
        Fuse::mount(point, State::NotReading)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Answering,
    NotReading,
    Stalled,
    Failing(i32),
    Disconnected,
}

/// Dropping it disconnects and unmounts it. Drop it before the `Home` that it lies in.
pub struct Fuse {
    point: PathBuf,
    state: Arc<Mutex<State>>,
    server: Mutex<Option<JoinHandle<()>>>,
}

impl Fuse {
    fn mount(point: &Path, state: State) -> Fuse {
        let (device, below) = (open_device().unwrap(), File::open(point).unwrap());
        let options = format!(
            "fd={},rootmode=40000,user_id=0,group_id=0,allow_other",
            device.as_raw_fd()
        );
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
        mount(Some("test"), point, Some("fuse"), flags, Some(&*options)).unwrap();
        let state = Arc::new(Mutex::new(state));
        let shared = Arc::clone(&state);
        let server = thread::spawn(move || serve(device, &below, &shared));
        Fuse {
            point: point.into(),
            state,
            server: Mutex::new(Some(server)),
        }
    }

    /// The server takes requests and holds them. Not even SIGKILL ends a wait for one.
    pub fn stall(&self) {
        self.set(State::Stalled);
    }

    /// Every request gets `errno`, such as ESTALE.
    pub fn fail_with(&self, errno: i32) {
        self.set(State::Failing(errno));
    }

    /// Answers again, beginning with the requests that were held.
    pub fn recover(&self) {
        self.set(State::Answering);
    }

    /// Closes the server's descriptor, so that all gets ENOTCONN. There is no recovery from this.
    pub fn disconnect(&self) {
        self.set(State::Disconnected);
        if let Some(server) = self.server.lock().unwrap().take() {
            server.join().unwrap();
        }
    }

    fn set(&self, state: State) {
        *self.state.lock().unwrap() = state;
    }
}

impl Drop for Fuse {
    fn drop(&mut self) {
        self.disconnect();
        let _ = umount2(&self.point, MntFlags::MNT_DETACH);
    }
}

fn serve(mut device: File, below: &File, state: &Mutex<State>) {
    // A node's id is its place here, plus one.
    let mut nodes = vec![PathBuf::from(format!(
        "/proc/self/fd/{}/.",
        below.as_raw_fd()
    ))];
    let (mut held, mut buffer) = (Vec::new(), vec![0; 1 << 17]);
    let (start, state) = (Instant::now(), || *state.lock().unwrap());
    while state() != State::Disconnected && start.elapsed() < LIFETIME {
        if state() == State::NotReading {
            thread::sleep(Duration::from_millis(5));
            continue;
        }
        let _ = poll(&mut [PollFd::new(device.as_fd(), PollFlags::POLLIN)], 5u8);
        match device.read(&mut buffer) {
            Ok(length) => held.push(buffer[..length].to_vec()),
            Err(cause) if cause.raw_os_error() == Some(libc::ENODEV) => return,
            Err(_) => {}
        }
        let state = state();
        let is_due = |request: &mut Vec<u8>| state != State::Stalled || word(request, 4) == INIT;
        for request in held.extract_if(.., is_due) {
            let result = match (word(&request, 4), state) {
                (FORGET | BATCH_FORGET | INTERRUPT, _) => continue,
                (opcode, State::Failing(errno)) if opcode != INIT => Err(errno),
                _ => answer(&request, &mut nodes).map_err(|cause| cause.raw_os_error().unwrap()),
            };
            let (error, body) = result.map_or_else(|errno| (-errno, Vec::new()), |body| (0, body));
            let header = words(&[16 + body.len() as u32, error as u32]);
            // It fails if the process that asked has gone.
            let _ = device.write(&[&header, &request[8..16], &body].concat());
        }
    }
}

fn answer(request: &[u8], nodes: &mut Vec<PathBuf>) -> std::io::Result<Vec<u8>> {
    let path = nodes[(word(request, 16) as usize).saturating_sub(1)].clone();
    let body = &request[HEADER_BYTES..];
    let range = || (word(body, 8) as usize, word(body, 16) as usize);
    Ok(match word(request, 4) {
        INIT => [words(&[7, 31, 0, 0, 0, 4096]), vec![0; 40]].concat(),
        LOOKUP => {
            let path = path.join(std::ffi::OsStr::from_bytes(&body[..body.len() - 1]));
            let status = path.symlink_metadata()?;
            let known = nodes.iter().position(|node| *node == path);
            let index = known.unwrap_or_else(|| {
                nodes.push(path);
                nodes.len() - 1
            });
            let id = index as u32 + 1;
            [words(&[id]), vec![0; 36], attributes(id, &status)].concat()
        }
        GETATTR => {
            let status = path.symlink_metadata()?;
            [vec![0; 16], attributes(word(request, 16), &status)].concat()
        }
        READLINK => fs::read_link(path)?.into_os_string().into_vec(),
        OPEN | OPENDIR => vec![0; 16],
        STATFS => vec![0; 80],
        READ => {
            let (offset, size) = range();
            fs::read(path)?
                .into_iter()
                .skip(offset)
                .take(size)
                .collect()
        }
        // One entry for each request.
        READDIR => match fs::read_dir(path)?.nth(range().0).transpose()? {
            None => Vec::new(),
            Some(entry) => {
                let (name, kind) = (entry.file_name(), entry.metadata()?.mode() >> 12);
                let next = range().0 as u32 + 1;
                let mut record = words(&[u32::MAX, 0, next, 0, name.len() as u32, kind]);
                record.extend(name.as_bytes());
                record.resize(record.len().next_multiple_of(8), 0);
                record
            }
        },
        _ => return Err(std::io::Error::from_raw_os_error(libc::ENOSYS)),
    })
}

/// `struct fuse_attr`, with every time at zero.
fn attributes(inode: u32, status: &Metadata) -> Vec<u8> {
    let (mode, links) = (status.mode(), status.nlink() as u32);
    let rest = words(&[mode, links, status.uid(), status.gid(), 0, 4096, 0]);
    [words(&[inode, 0, status.len() as u32]), vec![0; 48], rest].concat()
}

/// Both supported architectures are little-endian, so this also reads the low half of a 64-bit field.
fn word(bytes: &[u8], offset: usize) -> u32 {
    u32::from_le_bytes(bytes[offset..offset + 4].try_into().unwrap())
}

fn words(values: &[u32]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}
