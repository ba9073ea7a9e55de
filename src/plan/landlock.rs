//! The Landlock ruleset that stands behind the mounts. The launch adds a rule for each mount as it makes it.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use landlock::{
    AccessFs, BitFlags, CompatLevel, Compatible, RulesetAttr, RulesetError, Scope, make_bitflags,
};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl, open};
use nix::sys::stat::Mode;

use crate::error::{Error, ErrorKind, Result};
use crate::host::is_answer;
use crate::policy::protection::Protection;
use crate::sys::restrict::landlock_grant;

const TRUNCATE_ABI: u32 = 3;

/// Writing to a file that exists.
pub(crate) const WRITE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{WriteFile | Truncate});
/// Changing a directory. `Refer` lets a rename or link cross directories.
pub(crate) const REARRANGE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{
    RemoveDir | RemoveFile | MakeChar | MakeDir | MakeReg | MakeSock | MakeFifo | MakeBlock | MakeSym | Refer
});
/// Reaching a socket that was bound outside.
pub(crate) const CONNECT: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ResolveUnix});

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot create the Landlock ruleset: {0}; check the limit on open files, or set `landlock` to \"off\""
)]
struct NoRuleset(RulesetError);

pub(crate) struct Ruleset {
    fd: OwnedFd,
    handled: BitFlags<AccessFs>,
}

impl Ruleset {
    pub(crate) fn new(protection: &Protection) -> Result<Option<Self>> {
        let mut handled = BitFlags::EMPTY;
        if protection.file_rules {
            handled = WRITE | REARRANGE;
            handled.set(AccessFs::Truncate, protection.landlock_abi >= TRUNCATE_ABI);
            handled.set(AccessFs::ResolveUnix, protection.socket_rules);
        } else if !protection.scopes {
            return Ok(None);
        }
        Self::create(
            handled,
            protection
                .scopes
                .then_some(Scope::AbstractUnixSocket | Scope::Signal),
        )
        .map(Some)
    }

    pub(crate) fn create(
        handled: BitFlags<AccessFs>,
        scopes: Option<BitFlags<Scope>>,
    ) -> Result<Self> {
        let create = || {
            let mut ruleset =
                landlock::Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            if !handled.is_empty() {
                ruleset = ruleset.handle_access(handled)?;
            }
            if let Some(scopes) = scopes {
                ruleset = ruleset.scope(scopes)?;
            }
            ruleset.create()
        };
        let fd =
            Option::from(create().map_err(|cause| Error::new(ErrorKind::Setup, NoRuleset(cause)))?);
        Ok(Self {
            fd: fd
                .ok_or(Errno::ENOSYS)
                .map_err(Error::during("create the Landlock ruleset"))?,
            handled,
        })
    }

    /// Grants those of `rights` that this ruleset restricts.
    pub(crate) fn grant(
        &self,
        place: BorrowedFd<'_>,
        rights: BitFlags<AccessFs>,
    ) -> nix::Result<()> {
        landlock_grant(self.as_fd(), place, (self.handled & rights).bits())
    }

    pub(crate) fn handled(&self) -> u64 {
        self.handled.bits()
    }

    pub(crate) fn has_file_rules(&self) -> bool {
        !self.handled.is_empty()
    }

    /// The rights that creating, using and removing POSIX message queues take.
    pub(crate) fn queue_rights(&self) -> u64 {
        (self.handled & (WRITE | AccessFs::MakeReg | AccessFs::RemoveFile)).bits()
    }

    /// Lets a command open again, as `/dev/stdout`, a file that it is given to write to.
    pub(crate) fn allow_reopening(&self, output: BorrowedFd<'_>) -> nix::Result<()> {
        let is_read_only = fcntl(output, FcntlArg::F_GETFL)? & libc::O_ACCMODE == libc::O_RDONLY;
        if is_read_only {
            Ok(())
        } else {
            self.allow_writing(output)
        }
    }

    /// The same for the terminals that commands not yet known may be given. No path inside leads to them.
    pub(crate) fn allow_host_terminals(&self) -> nix::Result<()> {
        match open(c"/dev/pts", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()) {
            Err(cause) if is_answer(cause) => Ok(()),
            terminals => self.allow_writing(terminals?.as_fd()),
        }
    }

    fn allow_writing(&self, place: BorrowedFd<'_>) -> nix::Result<()> {
        match self.grant(place, WRITE) {
            // Landlock does not restrict pipes and sockets at all.
            Err(Errno::EBADFD) => Ok(()),
            result => result,
        }
    }
}

impl From<Ruleset> for OwnedFd {
    fn from(ruleset: Ruleset) -> Self {
        ruleset.fd
    }
}

impl AsFd for Ruleset {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
