//! Which step of a launch failed.

use nix::errno::Errno;

macro_rules! steps {
    ($($step:ident = $doing:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum Step {
            $($step,)*
        }

        impl Step {
            pub(super) const ALL: &[Self] = &[$(Self::$step),*];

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
    Notify = "get the seccomp listener that `trace` needs",
    Execute = "start the sandbox's init",
    Join = "enter the sandbox's namespaces",
}

impl Step {
    pub(crate) fn failed(self, cause: Errno) -> Failure {
        Failure {
            step: self,
            index: 0,
            cause,
        }
    }

    /// For `map_err`.
    pub(super) fn failure(self) -> impl Fn(Errno) -> Failure {
        move |cause| self.failed(cause)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Failure {
    pub(crate) step: Step,
    /// Which mount it was, for `Step::Mount`.
    pub(crate) index: usize,
    pub(crate) cause: Errno,
}
