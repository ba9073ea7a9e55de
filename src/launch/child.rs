//! What the cloned child does, in order, between getting its namespaces and becoming init.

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

use super::failure::{ALL_IS_WELL, Failure, Step};
use super::init_program;
use super::tree::Tree;
use crate::plan::mount::{Action, Mount};
use crate::plan::{NamespaceSpec, Plan};
use crate::sys::capabilities::{Capabilities, clear_bounding_set};
use crate::sys::fd::{close_on_exec_from, duplicate_from};
use crate::sys::process::execute;
use crate::sys::restrict;
use crate::sys::socket::{MAX_CARRIED, raise_loopback, send_with_fds};

/// Above every descriptor that init expects.
const FIRST_FREE: i32 = 5;

/// Gives the child its orders, once it has done all that it can without. It gets the socket and the caller's pidfd.
pub(super) type Waiter<'a> = &'a dyn Fn(BorrowedFd<'_>, BorrowedFd<'_>) -> nix::Result<Orders<'a>>;

pub(super) struct Orders<'a> {
    pub(super) plan: &'a Plan,
    /// Stands for the plan's own descriptor, in a child that is older than that.
    pub(super) sent_ruleset: Option<OwnedFd>,
}

pub(super) struct Job<'a, 'plan> {
    pub(super) namespace_spec: &'a NamespaceSpec,
    /// File systems that the plan is likely to ask for.
    pub(super) foreseen: &'plan [Action],
    pub(super) wait: Waiter<'plan>,
    /// What init finds at 0, 1 and 2: its socket, the caller's pidfd and its side socket.
    pub(super) descriptors: [BorrowedFd<'a>; 3],
    /// None if the child has to make the file itself.
    pub(super) program: Option<BorrowedFd<'a>>,
    pub(super) shares_memory: bool,
}

fn at(step: Step) -> impl Fn(Errno) -> Failure {
    move |cause| step.failed(cause)
}

impl Job<'_, '_> {
    /// Returns only after a failure, which it has reported.
    pub(super) fn run(&self) {
        // A caller with closed standard streams may have put any descriptor at the numbers that init expects.
        let copy = duplicate_from(self.descriptors[0], FIRST_FREE);
        let socket = copy.as_ref().map_or(self.descriptors[0], AsFd::as_fd);
        let Err(failure) = self.become_init(socket);
        let _ = send_with_fds(socket, &failure.to_notice(), &[]);
    }

    fn become_init(&self, socket: BorrowedFd<'_>) -> Result<Infallible, Failure> {
        let wait_for_orders =
            || (self.wait)(socket, self.descriptors[1]).map_err(at(Step::Prepare));
        if self.namespace_spec.shares_host() {
            self.rule_out_privilege().map_err(at(Step::DropPrivilege))?;
            let orders = wait_for_orders()?;
            orders.restrict()?;
            return self
                .execute_init(orders.plan, self.program.unwrap_or(socket))
                .map_err(at(Step::Execute));
        }
        self.map_ids().map_err(at(Step::MapIds))?;
        let callers_umask = umask(Mode::empty());
        let own_program = self
            .program
            .is_none()
            .then(init_program::on_tmpfs)
            .transpose()
            .map_err(at(Step::Stage))?;
        let mut tree = Tree::new().map_err(at(Step::Stage))?;
        tree.make_ahead(self.foreseen);
        // A kernel without message queues has none to allow.
        let queues = tree.stage.message_queues().ok();
        if self
            .namespace_spec
            .namespaces
            .contains(CloneFlags::CLONE_NEWNET)
        {
            raise_loopback().map_err(at(Step::Loopback))?;
        }
        self.rule_out_privilege().map_err(at(Step::DropPrivilege))?;

        let orders = wait_for_orders()?;
        queues
            .map_or(Ok(()), |queues| orders.allow_queues(queues.as_fd()))
            .map_err(at(Step::Landlock))?;
        orders.build(tree, socket)?;
        orders
            .plan
            .listeners
            .chunks(MAX_CARRIED)
            .try_for_each(|addresses| hand_out_listeners(socket, addresses))?;
        umask(callers_umask);
        orders.restrict()?;
        let program = own_program
            .as_ref()
            .map(|[file, _]| file.as_fd())
            .or(self.program)
            .unwrap_or(socket);
        self.execute_init(orders.plan, program)
            .map_err(at(Step::Execute))
    }

    fn map_ids(&self) -> nix::Result<()> {
        let write_file = |path: &CStr, line: &str| {
            write(
                open(path, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())?,
                line.as_bytes(),
            )
            .map(drop)
        };
        if !self.shares_memory {
            prctl::set_dumpable(true)?;
        }
        // Without privilege, a group can be mapped only once dropping supplementary groups is ruled out.
        write_file(c"/proc/self/setgroups", "deny")?;
        write_file(c"/proc/self/uid_map", &self.namespace_spec.uid_map)?;
        write_file(c"/proc/self/gid_map", &self.namespace_spec.gid_map)?;
        if self.shares_memory {
            Ok(())
        } else {
            prctl::set_dumpable(false)
        }
    }

    /// No program that is executed from here on gains any. The capabilities that the mounts need stay for now.
    fn rule_out_privilege(&self) -> nix::Result<()> {
        prctl::set_no_new_privs()?;
        match clear_bounding_set() {
            // That takes a capability. With `no_new_privs`, no program gives even root more than it has.
            Err(Errno::EPERM) if self.namespace_spec.shares_host() => Ok(()),
            result => result,
        }
    }

    fn execute_init(&self, plan: &Plan, program: BorrowedFd<'_>) -> nix::Result<Infallible> {
        let out_of_the_way = |fd| duplicate_from(fd, FIRST_FREE);
        let program = out_of_the_way(program)?;
        let [socket, caller, control_socket] = self.descriptors.map(out_of_the_way);
        let for_warden = plan
            .warden
            .as_ref()
            .map(|fds| fds.each_ref().map(|fd| out_of_the_way(fd.as_fd())));
        dup2_stdin(socket?)?;
        dup2_stdout(caller?)?;
        dup2_stderr(control_socket?)?;
        close_on_exec_from(3)?;
        for (fd, number) in for_warden.into_iter().flatten().zip(3..) {
            // SAFETY: this process has its own table of descriptors, and uses only the copies above from here on.
            Errno::result(unsafe { libc::dup2(fd?.as_raw_fd(), number) })?;
        }
        Err(execute(program.as_fd(), init_program::NAME))
    }
}

impl<'plan> Orders<'plan> {
    fn ruleset(&self) -> Option<BorrowedFd<'_>> {
        let planned = self.plan.landlock.as_ref()?;
        Some(
            self.sent_ruleset
                .as_ref()
                .map_or(planned.as_fd(), AsFd::as_fd),
        )
    }

    fn grant(&self, place: BorrowedFd<'_>, rights: u64) -> nix::Result<()> {
        let ruleset = self.ruleset().filter(|_| rights != 0);
        ruleset.map_or(Ok(()), |ruleset| {
            restrict::landlock_grant(ruleset, place, rights)
        })
    }

    /// `mq_open` opens a file of the IPC namespace's own file system.
    fn allow_queues(&self, queues: BorrowedFd<'_>) -> nix::Result<()> {
        self.grant(
            queues,
            self.plan
                .landlock
                .as_ref()
                .map_or(0, |ruleset| ruleset.queue_rights()),
        )
    }

    fn build(&self, mut tree: Tree<'plan>, socket: BorrowedFd<'_>) -> Result<(), Failure> {
        for (index, step) in self.plan.mounts.iter().enumerate() {
            if let Some(mount) = tree.apply(step).map_err(|cause| Failure {
                step: Step::Mount,
                index,
                cause,
            })? {
                self.register(step, mount.as_fd(), socket)?;
            }
        }
        tree.enter().map_err(at(Step::EnterRoot))
    }

    fn register(
        &self,
        step: &Mount,
        mount: BorrowedFd<'_>,
        socket: BorrowedFd<'_>,
    ) -> Result<(), Failure> {
        self.grant(mount, step.rights).map_err(at(Step::Landlock))?;
        if step.export {
            send_with_fds(socket, &ALL_IS_WELL, &[mount]).map_err(at(Step::HandOut))?;
        }
        Ok(())
    }

    fn restrict(&self) -> Result<(), Failure> {
        Capabilities::default()
            .apply()
            .map_err(at(Step::DropPrivilege))?;
        self.ruleset()
            .map_or(Ok(()), restrict::landlock_enforce)
            .map_err(at(Step::Landlock))?;
        let install = if self.plan.namespace_spec.shares_host() {
            restrict::install_seccomp_before_listener
        } else {
            restrict::install_seccomp
        };
        self.plan
            .seccomp
            .as_deref()
            .map_or(Ok(()), install)
            .map_err(at(Step::Seccomp))
    }
}

/// Sent in batches, since the caller sleeps and reads nothing until init runs.
fn hand_out_listeners(caller: BorrowedFd<'_>, addresses: &[SocketAddr]) -> Result<(), Failure> {
    let mut listeners = [const { None }; MAX_CARRIED];
    let mut fds = [caller; MAX_CARRIED];
    for ((address, listener), fd) in addresses.iter().zip(&mut listeners).zip(&mut fds) {
        let listener: &OwnedFd = listener.insert(listen_on(*address).map_err(at(Step::Listen))?);
        *fd = listener.as_fd();
    }
    send_with_fds(
        caller,
        &ALL_IS_WELL,
        fds.get(..addresses.len()).unwrap_or_default(),
    )
    .map(drop)
    .map_err(at(Step::HandOut))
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
