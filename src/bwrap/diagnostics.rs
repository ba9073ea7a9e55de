//! Diagnostics in the form that `bwrap`'s callers match on. For their sake names are printed as given, unquoted.

use std::ffi::OsString;
use std::io::stderr;
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;

use super::FAILED;
use super::options::Spec;
use super::parse::MAX_ARGUMENTS;
use crate::bwrap::process::write_all;

/// One line, without the program's name. An empty one is not printed.
pub(super) struct Message(pub(super) OsString);

/// Joins pieces of text and paths.
macro_rules! message {
    ($($piece:expr),*) => {{
        let mut text = std::ffi::OsString::new();
        $(text.push($piece);)*
        Message(text)
    }};
}
pub(super) use message;

impl Message {
    pub(super) fn because(self, cause: Errno) -> Self {
        message!(self.0, ": ", describe(cause))
    }
}

/// glibc's wording, also where musl has its own.
fn describe(cause: Errno) -> String {
    let text = match cause {
        Errno::EIO => "Input/output error",
        Errno::ENOMEM => "Cannot allocate memory",
        Errno::EBUSY => "Device or resource busy",
        Errno::EXDEV => "Invalid cross-device link",
        Errno::EMFILE => "Too many open files",
        Errno::ENAMETOOLONG => "File name too long",
        Errno::ELOOP => "Too many levels of symbolic links",
        Errno::EOVERFLOW => "Value too large for defined data type",
        Errno::EOPNOTSUPP => "Operation not supported",
        _ => {
            return std::io::Error::from(cause)
                .to_string()
                .replace(&format!(" (os error {})", cause as i32), "");
        }
    };
    text.into()
}

#[derive(Clone, Copy, Default)]
pub(super) struct Voice {
    pub(super) shows_level: bool,
}

impl Voice {
    /// Prints the message and gives the status to exit with.
    pub(super) fn fail(self, message: Message) -> u8 {
        if !message.0.is_empty() {
            let _ = write_all(stderr(), &self.line(b"<3>", message.0.as_bytes()));
        }
        FAILED
    }

    pub(super) fn warning(self, text: &str) -> Vec<u8> {
        self.line(b"<4>", text.as_bytes())
    }

    fn line(self, level: &[u8], text: &[u8]) -> Vec<u8> {
        [
            if self.shows_level { level } else { b"" },
            b"bwrap: ",
            text,
            b"\n",
        ]
        .concat()
    }
}

/// What is refused before anything starts.
pub(super) enum Misuse {
    Setuid,
    UnexpectedCapabilities,
    UnknownCapabilities(Errno),
    TooManyArguments,
    UnreadableArguments(Errno),
    UnknownOption(OsString),
    UnknownDebugOption(OsString),
    UnknownCapability(OsString),
    MissingOperands(&'static Spec),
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

impl From<Misuse> for Message {
    fn from(misuse: Misuse) -> Self {
        match misuse {
            Misuse::Setuid => message!("setuid use of bubblewrap is not supported"),
            Misuse::UnexpectedCapabilities => {
                message!("Unexpected capabilities but not setuid, old file caps config?")
            }
            Misuse::UnknownCapabilities(cause) => message!("capget failed").because(cause),
            Misuse::TooManyArguments => message!(format!(
                "Exceeded maximum number of arguments {MAX_ARGUMENTS}"
            )),
            Misuse::UnreadableArguments(cause) => message!("Can't read --args data").because(cause),
            Misuse::UnknownOption(name) => message!("Unknown option ", name),
            Misuse::UnknownDebugOption(value) => message!("Unknown --debug-opt value: ", value),
            Misuse::UnknownCapability(name) => message!("unknown cap: ", name),
            Misuse::MissingOperands(spec) => missing_operands(spec),
            Misuse::Invalid { what, text } => message!("Invalid ", what, ": ", text),
            Misuse::BadMode { option } => message!(option, " takes an octal argument <= 07777"),
            Misuse::BadSize => message!("--size takes a non-zero number of bytes"),
            Misuse::HugeSize => message!(format!("--size (for tmpfs) is limited to {}", i64::MAX)),
            Misuse::BadVariable { call } => message!(call, " failed"),
            Misuse::UnusedLayers => message!(
                "--overlay-src must be followed by another --overlay-src or one of --overlay, --tmp-overlay, or --ro-overlay"
            ),
            Misuse::TooFewLayers { option, count } => {
                message!(option, " requires at least ", count, " --overlay-src")
            }
            Misuse::Rule(rule) => message!(rule),
        }
    }
}

fn missing_operands(spec: &Spec) -> Message {
    match (spec.name, spec.arity()) {
        ("--overlay-src", _) => Misuse::UnusedLayers.into(),
        ("--ro-bind-fd", _) => message!("--bind-fd takes two arguments"),
        (name @ ("--argv0" | "--chdir" | "--remount-ro"), _) => {
            message!(name, " takes one argument")
        }
        (name, 1) => message!(name, " takes an argument"),
        (name, 2) => message!(name, " takes two arguments"),
        (name, _) => message!(name, " takes three arguments"),
    }
}
