//! Which step of a launch failed, in a form that the child can send without allocating.

use nix::errno::Errno;

macro_rules! steps {
    ($($step:ident = $doing:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum Step {
            $($step,)*
        }

        impl Step {
            const ALL: &[Self] = &[$(Self::$step),*];

            /// Completes "cannot …".
            pub(crate) fn doing(self) -> &'static str {
                match self {
                    $(Self::$step => $doing,)*
                }
            }
        }
    };
}

steps! {
    Prepare = "open the descriptors that a launch needs",
    Load = "put the sandbox's init into an executable memfd",
    Fork = "create the sandbox's first process",
    Clone = "create the sandbox's namespaces",
    MapIds = "map the caller's ids into the user namespace",
    Stage = "mount a tmpfs in the new mount namespace",
    Mount = "mount",
    Loopback = "bring up the loopback interface",
    Listen = "listen on a port inside",
    HandOut = "pass a descriptor out of the sandbox",
    EnterRoot = "move into the new root",
    DropPrivilege = "drop privileges",
    Landlock = "apply the Landlock rules",
    Seccomp = "install the system-call filter",
    Execute = "start the sandbox's init",
    Join = "enter the session's namespaces",
}

impl Step {
    pub(crate) fn failed(self, cause: Errno) -> Failure {
        Failure {
            step: self,
            index: 0,
            cause,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Failure {
    pub(crate) step: Step,
    /// Which mount it was, for `Step::Mount`.
    pub(crate) index: usize,
    pub(crate) cause: Errno,
}

pub(super) type Notice = [u8; 8];

/// The notice that carries descriptors. No failure looks like it, since an errno is never zero.
pub(super) const ALL_IS_WELL: Notice = [0; 8];

impl Failure {
    pub(super) fn to_notice(self) -> Notice {
        ((self.index as u64) << 32 | (self.step as u64) << 16 | self.cause as u64).to_ne_bytes()
    }

    pub(super) fn from_notice(notice: Notice) -> Option<Self> {
        let word = u64::from_ne_bytes(notice);
        let step = Step::ALL
            .get(usize::from((word >> 16) as u16))
            .copied()
            .unwrap_or(Step::Execute);
        (word != 0).then(|| Self {
            step,
            index: (word >> 32) as usize,
            cause: Errno::from_raw((word as u16).into()),
        })
    }
}
