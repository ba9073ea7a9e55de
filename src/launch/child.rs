//! What the cloned child does, in order, until it executes init. Nothing here allocates, locks or panics.

use std::convert::Infallible;
use std::ffi::CStr;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::sys::socket::{
    AddressFamily, Backlog, SockFlag, SockType, SockaddrStorage, bind, listen, socket,
};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout, write};

use super::failure::{Failure, Step};
use super::tree::Tree;
use super::{init_program, notice};
use crate::plan::mount::Action;
use crate::plan::{NamespaceSpec, Plan};
use crate::sys::capabilities::{Capabilities, clear_bounding_set};
use crate::sys::fd::{close_on_exec_from, duplicate_from};
use crate::sys::process::execute;
use crate::sys::restrict::{
    install_seccomp, install_seccomp_before_listener, install_seccomp_with_listener,
    landlock_enforce, landlock_grant,
};
use crate::sys::socket::{MAX_CARRIED, raise_loopback};

/// Above every descriptor that init expects.
const FIRST_FREE: i32 = 5;

/// What init finds at descriptors 0, 1 and 2.
#[derive(Clone, Copy)]
pub(super) struct InitFds<'fd> {
    pub(super) socket: BorrowedFd<'fd>,
    /// The caller's pidfd.
    pub(super) caller: BorrowedFd<'fd>,
    pub(super) control: BorrowedFd<'fd>,
}

/// Runs one of the two functions below. Returns only after a failure, which it has reported.
pub(super) fn run(
    fds: InitFds<'_>,
    steps: impl FnOnce(InitFds<'_>) -> Result<Infallible, Failure>,
) {
    // A caller with closed standard streams may have put any descriptor at the numbers that init expects.
    let copy = duplicate_from(fds.socket, FIRST_FREE);
    let socket = copy.as_ref().map_or(fds.socket, AsFd::as_fd);
    let Err(failure) = steps(InitFds { socket, ..fds });
    notice::send_failure(socket, failure);
}

/// Blocks until the plan is ready. It gets init's socket and the caller's pidfd.
pub(super) type WaitForPlan<'a> =
    &'a dyn Fn(BorrowedFd<'_>, BorrowedFd<'_>) -> nix::Result<ChildPlan<'a>>;

/// A child in new namespaces, and what it knows before it has the plan.
pub(super) struct NamespaceChild<'a, 'plan> {
    pub(super) spec: &'a NamespaceSpec,
    /// File systems that the plan is likely to ask for.
    pub(super) expected: &'plan [Action],
    pub(super) wait_for_plan: WaitForPlan<'plan>,
    /// None if the child has to make the file itself.
    pub(super) program: Option<BorrowedFd<'a>>,
    pub(super) shares_memory: bool,
    /// Its mount namespace is a copy of a template's.
    pub(super) is_in_template: bool,
}

impl NamespaceChild<'_, '_> {
    pub(super) fn become_init(&self, fds: InitFds<'_>) -> Result<Infallible, Failure> {
        // This much needs no plan, so an early clone does it while the caller resolves the policy.
        map_ids(self.spec, self.shares_memory).map_err(Step::MapIds.failure())?;
        let callers_umask = umask(Mode::empty());
        let on_tmpfs;
        let program = match self.program {
            Some(memfd) => memfd,
            None => {
                on_tmpfs = init_program::on_tmpfs().map_err(Step::Stage.failure())?;
                on_tmpfs[0].as_fd()
            }
        };
        let tree = if self.is_in_template {
            Tree::in_template()
        } else {
            Tree::new()
        };
        let mut tree = tree.map_err(Step::Stage.failure())?;
        tree.create_ahead(self.expected);
        // A kernel without message queues has none to allow.
        let queues = match tree.message_queues() {
            Err(cause @ (Errno::EMFILE | Errno::ENFILE | Errno::ENOMEM | Errno::EIO)) => {
                return Err(Step::Stage.failed(cause));
            }
            queues => queues.ok(),
        };
        if self.spec.namespaces().contains(CloneFlags::CLONE_NEWNET) {
            raise_loopback().map_err(Step::Loopback.failure())?;
            open_low_ports_and_ping(self.spec);
        }
        // No program that is executed from here on gains privilege. The capabilities that the mounts need stay for now.
        prctl::set_no_new_privs().map_err(Step::DropPrivilege.failure())?;
        clear_bounding_set().map_err(Step::DropPrivilege.failure())?;

        let plan = (self.wait_for_plan)(fds.socket, fds.caller).map_err(Step::Prepare.failure())?;
        if let Some(queues) = queues {
            plan.allow_queues(queues.as_fd())?;
        }
        plan.mount_all(&mut tree, fds.socket)?;
        if !self.is_in_template {
            tree.enter().map_err(Step::EnterRoot.failure())?;
        }
        plan.hand_out_listeners(fds.socket)?;
        umask(callers_umask);
        plan.confine(install_seccomp)?;
        if let Some(filter) = &plan.plan.notify_filter {
            let listener = install_seccomp_with_listener(filter).map_err(Step::Notify.failure())?;
            notice::send_fds(fds.socket, &[listener.as_fd()]).map_err(Step::HandOut.failure())?;
        }
        execute_init(program, fds, None).map_err(Step::Execute.failure())
    }
}

/// The whole of a launch without namespaces.
pub(super) fn become_supervisor(
    plan: &Plan,
    program: BorrowedFd<'_>,
    fds: InitFds<'_>,
    supervisor_fds: &[OwnedFd; 2],
) -> Result<Infallible, Failure> {
    prctl::set_no_new_privs().map_err(Step::DropPrivilege.failure())?;
    match clear_bounding_set() {
        // That takes a capability. With `no_new_privs`, no program gives even root more than it has.
        Ok(()) | Err(Errno::EPERM) => {}
        Err(cause) => return Err(Step::DropPrivilege.failed(cause)),
    }
    ChildPlan::new(plan, None).confine(install_seccomp_before_listener)?;
    execute_init(program, fds, Some(supervisor_fds)).map_err(Step::Execute.failure())
}

/// Root on the host may listen on any port and ping, and many hosts let everyone. Inside, nobody has the capabilities.
fn open_low_ports_and_ping(spec: &NamespaceSpec) {
    // A container may have made these read-only, which takes no protection away.
    let _ = write_file(c"/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    let _ = write_file(c"/proc/sys/net/ipv4/ping_group_range", spec.gid_range());
}

fn write_file(path: &CStr, line: &str) -> nix::Result<()> {
    let file = open(path, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())?;
    write(file, line.as_bytes()).map(drop)
}

pub(super) fn map_ids(spec: &NamespaceSpec, shares_memory: bool) -> nix::Result<()> {
    if !shares_memory {
        prctl::set_dumpable(true)?;
    }
    // Without privilege, a group can be mapped only once dropping supplementary groups is ruled out.
    write_file(c"/proc/self/setgroups", "deny")?;
    write_file(c"/proc/self/uid_map", &spec.uid_map)?;
    write_file(c"/proc/self/gid_map", &spec.gid_map)?;
    if !shares_memory {
        prctl::set_dumpable(false)?;
    }
    Ok(())
}

/// Puts `fds` at 0 to 2 and `extra` at 3 and 4, and executes `program` with no other descriptor.
fn execute_init(
    program: BorrowedFd<'_>,
    fds: InitFds<'_>,
    extra: Option<&[OwnedFd; 2]>,
) -> nix::Result<Infallible> {
    let move_up = |fd| duplicate_from(fd, FIRST_FREE);
    let program = move_up(program)?;
    let [socket, caller, control] = [fds.socket, fds.caller, fds.control].map(move_up);
    let extra = extra.map(|fds| fds.each_ref().map(|fd| move_up(fd.as_fd())));
    dup2_stdin(socket?)?;
    dup2_stdout(caller?)?;
    dup2_stderr(control?)?;
    close_on_exec_from(3)?;
    for (fd, number) in extra.into_iter().flatten().zip(3..) {
        // SAFETY: this process has its own table of descriptors, and uses only the copies above from here on.
        Errno::result(unsafe { libc::dup2(fd?.as_raw_fd(), number) })?;
    }
    Err(execute(program.as_fd(), init_program::NAME))
}

/// A plan, as the child sees it.
pub(super) struct ChildPlan<'plan> {
    plan: &'plan Plan,
    /// Replaces the plan's Landlock descriptor in a child that was cloned before that was opened.
    received_ruleset: Option<OwnedFd>,
}

impl<'plan> ChildPlan<'plan> {
    pub(super) fn new(plan: &'plan Plan, received_ruleset: Option<OwnedFd>) -> Self {
        Self {
            plan,
            received_ruleset,
        }
    }

    fn ruleset(&self) -> Option<BorrowedFd<'_>> {
        let planned = self.plan.landlock.as_ref()?;
        Some(
            self.received_ruleset
                .as_ref()
                .map_or(planned.as_fd(), AsFd::as_fd),
        )
    }

    fn grant(&self, place: BorrowedFd<'_>, rights: u64) -> Result<(), Failure> {
        match self.ruleset() {
            Some(ruleset) if rights != 0 => {
                landlock_grant(ruleset, place, rights).map_err(Step::Landlock.failure())
            }
            _ => Ok(()),
        }
    }

    /// `mq_open` opens a file of the IPC namespace's own file system.
    fn allow_queues(&self, queues: BorrowedFd<'_>) -> Result<(), Failure> {
        match &self.plan.landlock {
            Some(ruleset) => self.grant(queues, ruleset.queue_rights()),
            None => Ok(()),
        }
    }

    pub(super) fn mount_all(
        &self,
        tree: &mut Tree<'plan>,
        socket: BorrowedFd<'_>,
    ) -> Result<(), Failure> {
        for (index, step) in self.plan.mounts.iter().enumerate() {
            let failed = |cause| Failure {
                step: Step::Mount,
                index,
                cause,
            };
            let mount = tree.apply(step).map_err(failed)?;
            if let Some(cause) = tree.overlay_fault.take() {
                notice::send_warning(socket, failed(cause)).map_err(Step::HandOut.failure())?;
            }
            let Some(mount) = mount else {
                continue;
            };
            self.grant(mount.as_fd(), step.rights)?;
            if step.export {
                notice::send_fds(socket, &[mount.as_fd()]).map_err(Step::HandOut.failure())?;
            }
        }
        Ok(())
    }

    /// Sends them in batches, since the caller sleeps and reads nothing until init runs.
    fn hand_out_listeners(&self, socket: BorrowedFd<'_>) -> Result<(), Failure> {
        for addresses in self.plan.listeners.chunks(MAX_CARRIED) {
            let mut listeners = [const { None }; MAX_CARRIED];
            let mut fds = [socket; MAX_CARRIED];
            for ((address, slot), fd) in addresses.iter().zip(&mut listeners).zip(&mut fds) {
                let listener: &OwnedFd =
                    slot.insert(listen_on(*address).map_err(Step::Listen.failure())?);
                *fd = listener.as_fd();
            }
            let batch = fds.get(..addresses.len()).unwrap_or_default();
            notice::send_fds(socket, batch).map_err(Step::HandOut.failure())?;
        }
        Ok(())
    }

    /// Drops every capability, and applies Landlock and the seccomp filter.
    fn confine(
        &self,
        install_filter: fn(&[libc::sock_filter]) -> nix::Result<()>,
    ) -> Result<(), Failure> {
        Capabilities::default()
            .apply()
            .map_err(Step::DropPrivilege.failure())?;
        if let Some(ruleset) = self.ruleset() {
            landlock_enforce(ruleset).map_err(Step::Landlock.failure())?;
        }
        if let Some(filter) = &self.plan.seccomp {
            install_filter(filter).map_err(Step::Seccomp.failure())?;
        }
        Ok(())
    }
}

fn listen_on(address: SocketAddr) -> nix::Result<OwnedFd> {
    let family = if address.is_ipv4() {
        AddressFamily::Inet
    } else {
        AddressFamily::Inet6
    };
    let listener = socket(family, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
    bind(listener.as_raw_fd(), &SockaddrStorage::from(address))?;
    listen(&listener, Backlog::MAXCONN)?;
    Ok(listener)
}
