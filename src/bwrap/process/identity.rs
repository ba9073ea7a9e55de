//! The sandbox's user namespaces, ids, capabilities and labels.

use std::ffi::{CStr, OsStr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::prctl::{set_dumpable, set_keepcaps};
use nix::sys::stat::Mode;
use nix::unistd::{getgid, getuid, setgid, setuid};

use crate::bwrap::failure::{During, Phase, SetupFailure};
use crate::bwrap::fd::write_all;
use crate::bwrap::setup::Setup;
use crate::sys::capabilities::{Capabilities, drop_from_bounding_set, raise_ambient};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Ids {
    uid: u32,
    gid: u32,
}

impl Ids {
    const ROOT: Self = Self { uid: 0, gid: 0 };

    pub(super) fn current() -> Self {
        Self {
            uid: getuid().as_raw(),
            gid: getgid().as_raw(),
        }
    }
}

/// The identity with which the tree is built.
pub(super) struct Identity<'setup> {
    setup: &'setup Setup,
    /// The host's, which is needed after the old root has gone.
    proc: OwnedFd,
    building_as: Ids,
    running_as: Ids,
}

impl<'setup> Identity<'setup> {
    pub(super) fn for_mounting(setup: &'setup Setup, caller: Ids) -> Result<Self, SetupFailure> {
        let proc = open(c"/proc", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())
            .during(Phase::OpenProc)?;
        let running_as = Ids {
            uid: setup.uid.unwrap_or(caller.uid),
            gid: setup.gid.unwrap_or(caller.gid),
        };
        let maps_itself = setup.new.user && setup.userns_block_fd.is_none();
        let building_as = if maps_itself && setup.build_as_root {
            Ids::ROOT
        } else {
            running_as
        };
        let identity = Self {
            setup,
            proc,
            building_as,
            running_as,
        };
        if maps_itself {
            identity.map_user(building_as, caller)?;
            identity
                .write(c"self/setgroups", b"deny\n")
                .during(Phase::DenyGroups)?;
            identity.map_group(building_as, caller)?;
        }
        if setup.user_namespace.is_some() && running_as != caller {
            switch(running_as, caller)?;
        }
        identity.label(
            c"self/attr/fscreate",
            setup.file_label.as_deref(),
            Phase::SetFileLabel,
        )?;
        Ok(identity)
    }

    /// Takes the command's own label, user namespace and capabilities.
    pub(super) fn finish(self) -> Result<(), SetupFailure> {
        let setup = self.setup;
        self.label(
            c"self/attr/exec",
            setup.exec_label.as_deref(),
            Phase::SetExecLabel,
        )?;
        if let Some(namespace) = &setup.second_user_namespace {
            namespace
                .with(|fd| setns(fd, CloneFlags::CLONE_NEWUSER))
                .during(Phase::JoinSecondUserNamespace)?;
        }
        let nests = setup.disable_userns || self.building_as != self.running_as;
        if nests {
            self.nest()?;
        }
        if (setup.disable_userns || setup.assert_userns_disabled)
            && unshare(CloneFlags::CLONE_NEWUSER).is_ok()
        {
            return Err(SetupFailure::UserNamespacesStillAllowed);
        }
        let has_own_bounds = setup.new.user || setup.user_namespace.is_some();
        if nests || has_own_bounds && setup.second_user_namespace.is_none() {
            narrow_bounding_set(setup.capabilities)?;
        }
        keep_capabilities(setup)?;
        set_dumpable(true).during(Phase::SetDumpable)
    }

    /// Moves to a user namespace below this one, from where the mounts and the limit on namespaces are out of reach.
    fn nest(&self) -> Result<(), SetupFailure> {
        if self.setup.disable_userns {
            self.write(c"sys/user/max_user_namespaces", b"1")
                .during(Phase::LimitUserNamespaces)?;
        }
        unshare(CloneFlags::CLONE_NEWUSER).during(Phase::NestUserNamespace)?;
        self.map_user(self.running_as, self.building_as)?;
        self.map_group(self.running_as, self.building_as)
    }

    fn map_user(&self, inside: Ids, outside: Ids) -> Result<(), SetupFailure> {
        self.write(
            c"self/uid_map",
            format!("{} {} 1\n", inside.uid, outside.uid).as_bytes(),
        )
        .during(Phase::MapUser)
    }

    fn map_group(&self, inside: Ids, outside: Ids) -> Result<(), SetupFailure> {
        self.write(
            c"self/gid_map",
            format!("{} {} 1\n", inside.gid, outside.gid).as_bytes(),
        )
        .during(Phase::MapGroup)
    }

    fn label(
        &self,
        file: &CStr,
        label: Option<&OsStr>,
        phase: fn(std::ffi::OsString) -> Phase,
    ) -> Result<(), SetupFailure> {
        label.map_or(Ok(()), |label| {
            self.write(file, label.as_bytes())
                .during(phase(label.into()))
        })
    }

    fn write(&self, file: &CStr, content: &[u8]) -> nix::Result<()> {
        write_all(
            openat(
                &self.proc,
                file,
                OFlag::O_WRONLY | OFlag::O_CLOEXEC,
                Mode::empty(),
            )?,
            content,
        )
    }
}

/// Takes other ids in a joined user namespace, and keeps the capabilities that building the tree needs.
fn switch(wanted: Ids, caller: Ids) -> Result<(), SetupFailure> {
    let held = Capabilities::current().during(Phase::SetCapabilities)?;
    if wanted.uid != caller.uid {
        let switched = set_keepcaps(true)
            .and_then(|()| setuid(wanted.uid.into()))
            .and_then(|()| held.apply());
        switched.during(Phase::SwitchUser(wanted.uid))?;
    }
    if wanted.gid != caller.gid {
        setgid(wanted.gid.into()).during(Phase::SwitchGroup(wanted.gid))?;
    }
    Ok(())
}

fn members(set: u64) -> impl Iterator<Item = u8> {
    (0..64).filter(move |capability| set >> capability & 1 == 1)
}

fn narrow_bounding_set(kept: u64) -> Result<(), SetupFailure> {
    for capability in members(!kept) {
        match drop_from_bounding_set(capability) {
            // The kernel knows no more capabilities.
            Err(Errno::EINVAL) => break,
            result => result.during(Phase::DropBoundingCapability(capability))?,
        }
    }
    Ok(())
}

/// Gives up the capabilities that were not asked for, and lets the others pass through `execve`.
fn keep_capabilities(setup: &Setup) -> Result<(), SetupFailure> {
    let mut held = Capabilities::current().during(Phase::SetCapabilities)?;
    if setup.set_capabilities {
        held = Capabilities::exactly(setup.capabilities & held.permitted);
        held.apply().during(Phase::SetCapabilities)?;
    }
    for capability in members(setup.capabilities & held.permitted & held.inheritable) {
        match raise_ambient(capability) {
            // A secure bit forbids it, so the command has less and not more.
            Err(Errno::EPERM) => break,
            result => result.during(Phase::RaiseAmbientCapability(capability))?,
        }
    }
    Ok(())
}
