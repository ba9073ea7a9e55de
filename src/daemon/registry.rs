//! The directory of sessions. Each has `NAME.sock` and `NAME.json`. The daemon holds a lock on the latter while the
//! name is in use, so a crash frees the name.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl, open, openat};
use nix::sys::stat::Mode;
use nix::unistd::{chdir, fchdir, geteuid};
use serde::{Deserialize, Serialize};

use super::error::SessionError;
use super::name::SessionName;
use super::wire::Secret;
use crate::error::{Error, Result};
use crate::host::{Caller, own_files};
use crate::sys::by_descriptor;
use crate::sys::fd::whole_file_lock;

/// What a client needs to know of a session before it asks for anything.
#[derive(Serialize, Deserialize)]
pub(crate) struct SessionRecord {
    pub(super) version: String,
    /// A Landlock-only sandbox may pass the peer check, but cannot read this.
    pub(super) secret: Secret,
    pub(crate) pid: u32,
    /// In seconds since 1970.
    pub(crate) started: u64,
    pub(crate) workdir: OsString,
    /// Real host paths.
    pub(crate) writable_roots: Vec<OsString>,
    pub(crate) memory_mb: u64,
    /// An older daemon would drop further descriptors without a word.
    #[serde(default)]
    pub(crate) passes_fds: bool,
    /// Zero is off.
    #[serde(default)]
    pub(crate) timeout: std::time::Duration,
    /// How many of each outcome's warnings `session start` has printed.
    #[serde(rename = "warnings_said")]
    pub(crate) warnings_printed: usize,
}

pub(super) struct Registry {
    path: PathBuf,
    dir: File,
}

impl Registry {
    /// None if no session has been started yet.
    pub(super) fn find() -> Result<Option<Self>> {
        Self::open(own_files::session_dir(&Caller::now()))
    }

    fn open(path: PathBuf) -> Result<Option<Self>> {
        let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let is_private =
            |status: fs::Metadata| status.uid() == geteuid().as_raw() && status.mode() & 0o077 == 0;
        match open(&path, flags, Mode::empty()).map(File::from) {
            Ok(dir) if dir.metadata().is_ok_and(is_private) => Ok(Some(Self { path, dir })),
            Err(Errno::ENOENT) => Ok(None),
            Ok(_) | Err(Errno::EACCES | Errno::ELOOP | Errno::ENOTDIR) => {
                Err(SessionError::NotPrivate(path).into())
            }
            Err(cause) => Err(SessionError::Directory(path, cause.into()).into()),
        }
    }

    pub(super) fn find_or_make() -> Result<Self> {
        let path = own_files::session_dir(&Caller::now());
        let made = DirBuilder::new().mode(0o700).create(&path);
        Self::open(path.clone())?.ok_or_else(|| {
            SessionError::Directory(path, made.err().unwrap_or(Errno::ENOENT.into())).into()
        })
    }

    fn failed<E: Into<io::Error>>(&self) -> impl Fn(E) -> Error {
        |cause| SessionError::Directory(self.path.clone(), cause.into()).into()
    }

    /// A path that fits a socket's address however deep the directory lies.
    fn short_path(&self, file: &str) -> PathBuf {
        format!("{}/{file}", by_descriptor(&self.dir)).into()
    }

    fn open_record(&self, name: &SessionName, flags: OFlag) -> nix::Result<File> {
        // The sticky bit keeps systemd-tmpfiles from removing the file as old.
        let mode = Mode::S_IRUSR | Mode::S_IWUSR | Mode::S_ISVTX;
        openat(
            &self.dir,
            name.record().as_str(),
            flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC,
            mode,
        )
        .map(File::from)
    }

    /// None until the session is ready.
    pub(super) fn record(&self, name: &SessionName) -> Option<SessionRecord> {
        let mut text = Vec::with_capacity(4096);
        self.open_record(name, OFlag::O_RDONLY)
            .ok()?
            .read_to_end(&mut text)
            .ok()?;
        serde_json::from_slice(&text).ok()
    }

    pub(super) fn connect(&self, name: &SessionName) -> Result<UnixStream> {
        UnixStream::connect(self.short_path(&name.socket())).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => {
                SessionError::Unknown(name.clone()).into()
            }
            _ => self.failed()(cause),
        })
    }

    /// Runs `work` with the directory locked, so that names are taken and freed one at a time.
    fn exclusively<T>(&self, work: impl FnOnce() -> io::Result<T>) -> Result<T> {
        self.dir.lock().map_err(self.failed())?;
        let result = work();
        self.dir.unlock().and(result).map_err(self.failed())
    }

    pub(super) fn names_in_use(&self) -> Result<Vec<SessionName>> {
        self.exclusively(|| self.sweep())
    }

    /// Removes the files of daemons that were killed, and returns the remaining names, sorted.
    fn sweep(&self) -> io::Result<Vec<SessionName>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(self.short_path(""))? {
            let file = entry?.file_name();
            let Some(Ok(name)) = file
                .to_str()
                .and_then(|file| Some(SessionName::parse(file.strip_suffix(".json")?.as_ref())))
            else {
                continue;
            };
            let mut lock = whole_file_lock();
            fcntl(
                self.open_record(&name, OFlag::O_RDONLY)?,
                FcntlArg::F_OFD_GETLK(&mut lock),
            )?;
            if i32::from(lock.l_type) == libc::F_UNLCK {
                self.remove(&name)
            } else {
                names.push(name)
            }
        }
        names.sort();
        Ok(names)
    }

    fn remove(&self, name: &SessionName) {
        for file in [name.socket(), name.record()] {
            let _ = fs::remove_file(self.short_path(&file));
        }
    }

    pub(super) fn lock_name(self, name: &SessionName) -> Result<NameLock> {
        let record = self.exclusively(|| {
            if self.sweep()?.contains(name) {
                return Ok(None);
            }
            self.remove(name);
            let record =
                self.open_record(name, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL)?;
            fcntl(&record, FcntlArg::F_OFD_SETLK(&whole_file_lock()))?;
            Ok(Some(record))
        })?;
        Ok(NameLock {
            record: record.ok_or_else(|| SessionError::InUse(name.clone()))?,
            registry: self,
            name: name.clone(),
        })
    }
}

/// A name that this process holds. Dropping it frees the name.
pub(super) struct NameLock {
    registry: Registry,
    name: SessionName,
    record: File,
}

impl NameLock {
    /// Writes the record and binds the socket. It changes the current directory, so only the daemon may call it.
    pub(super) fn publish(&self, record: &SessionRecord) -> Result<UnixListener> {
        let publish = || {
            (&self.record).write_all(&serde_json::to_vec(record)?)?;
            // Bind by a relative path: the address shows in /proc/net/unix, where `/proc/self` would mislead other
            // readers.
            fchdir(&self.registry.dir)?;
            let listener = UnixListener::bind(self.name.socket())?;
            chdir("/")?;
            io::Result::Ok(listener)
        };
        publish().map_err(self.registry.failed())
    }

    fn is_recorded(&self) -> bool {
        self.record
            .metadata()
            .is_ok_and(|status| status.nlink() > 0)
    }

    /// False once its files have been removed, as they are when the user's last login ends.
    pub(super) fn is_reachable(&self) -> bool {
        self.is_recorded() && self.registry.short_path(&self.name.socket()).exists()
    }

    pub(super) fn directory(&self) -> BorrowedFd<'_> {
        self.registry.dir.as_fd()
    }
}

impl Drop for NameLock {
    fn drop(&mut self) {
        let _ = self.registry.exclusively(|| {
            if self.is_recorded() {
                self.registry.remove(&self.name);
            }
            Ok(())
        });
    }
}
