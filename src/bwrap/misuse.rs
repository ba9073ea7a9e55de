//! Arguments that are refused, and the other reasons to launch nothing.

use std::ffi::OsString;

use nix::errno::Errno;

use super::diagnostics::{Diagnostic, diagnostic};

/// Why nothing is to be launched.
pub(super) enum NoLaunch {
    Help,
    Version,
    NoCommand,
    Misuse(Misuse),
}

impl From<Misuse> for NoLaunch {
    fn from(misuse: Misuse) -> Self {
        Self::Misuse(misuse)
    }
}

/// What is refused before anything starts.
pub(super) enum Misuse {
    Setuid,
    UnexpectedCapabilities,
    UnknownCapabilities(Errno),
    TooManyArguments {
        limit: usize,
    },
    UnreadableArguments(Errno),
    UnknownOption(OsString),
    UnknownDebugOption(OsString),
    UnknownCapability(OsString),
    MissingOperands {
        option: &'static str,
        arity: usize,
    },
    Invalid {
        what: &'static str,
        text: OsString,
    },
    BadMode {
        option: &'static str,
    },
    BadSize,
    HugeSize,
    BadVariable {
        call: &'static str,
    },
    UnusedLayers,
    TooFewLayers {
        option: &'static str,
        count: &'static str,
    },
    /// Options that do not go together, with the rule that says so.
    Rule(&'static str),
}

impl From<Misuse> for Diagnostic {
    fn from(misuse: Misuse) -> Self {
        match misuse {
            Misuse::Setuid => diagnostic!("setuid use of bubblewrap is not supported"),
            Misuse::UnexpectedCapabilities => {
                diagnostic!("Unexpected capabilities but not setuid, old file caps config?")
            }
            Misuse::UnknownCapabilities(cause) => diagnostic!("capget failed").because(cause),
            Misuse::TooManyArguments { limit } => {
                diagnostic!(format!("Exceeded maximum number of arguments {limit}"))
            }
            Misuse::UnreadableArguments(cause) => {
                diagnostic!("Can't read --args data").because(cause)
            }
            Misuse::UnknownOption(name) => diagnostic!("Unknown option ", name),
            Misuse::UnknownDebugOption(value) => diagnostic!("Unknown --debug-opt value: ", value),
            Misuse::UnknownCapability(name) => diagnostic!("unknown cap: ", name),
            Misuse::MissingOperands { option, arity } => missing_operands(option, arity),
            Misuse::Invalid { what, text } => diagnostic!("Invalid ", what, ": ", text),
            Misuse::BadMode { option } => diagnostic!(option, " takes an octal argument <= 07777"),
            Misuse::BadSize => diagnostic!("--size takes a non-zero number of bytes"),
            Misuse::HugeSize => {
                diagnostic!(format!("--size (for tmpfs) is limited to {}", i64::MAX))
            }
            Misuse::BadVariable { call } => diagnostic!(call, " failed"),
            Misuse::UnusedLayers => diagnostic!(
                "--overlay-src must be followed by another --overlay-src or one of --overlay, --tmp-overlay, or --ro-overlay"
            ),
            Misuse::TooFewLayers { option, count } => {
                diagnostic!(option, " requires at least ", count, " --overlay-src")
            }
            Misuse::Rule(rule) => diagnostic!(rule),
        }
    }
}

fn missing_operands(option: &str, arity: usize) -> Diagnostic {
    match (option, arity) {
        ("--overlay-src", _) => Misuse::UnusedLayers.into(),
        ("--ro-bind-fd", _) => diagnostic!("--bind-fd takes two arguments"),
        (name @ ("--argv0" | "--chdir" | "--remount-ro"), _) => {
            diagnostic!(name, " takes one argument")
        }
        (name, 1) => diagnostic!(name, " takes an argument"),
        (name, 2) => diagnostic!(name, " takes two arguments"),
        (name, _) => diagnostic!(name, " takes three arguments"),
    }
}
