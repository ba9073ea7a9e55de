//! Diagnostics in the form that `bwrap`'s callers match on. For their sake names are printed as given, unquoted.

use std::ffi::OsString;
use std::io::stderr;
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;

use super::FAILED;
use super::options::OptionSpec;
use super::parse::MAX_ARGUMENTS;
use crate::bwrap::process::write_all;

/// One line, without the program's name. An empty one is not printed.
pub(super) struct Diagnostic(pub(super) OsString);

/// Joins pieces of text and paths.
macro_rules! diagnostic {
    ($($piece:expr),*) => {{
        let mut text = std::ffi::OsString::new();
        $(text.push($piece);)*
        Diagnostic(text)
    }};
}
pub(super) use diagnostic;

impl Diagnostic {
    pub(super) fn because(self, cause: Errno) -> Self {
        diagnostic!(self.0, ": ", describe(cause))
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
pub(super) struct Printer {
    pub(super) shows_level: bool,
}

impl Printer {
    /// Prints the message and gives the status to exit with.
    pub(super) fn fail(self, diagnostic: Diagnostic) -> u8 {
        if !diagnostic.0.is_empty() {
            let _ = write_all(stderr(), &self.line(b"<3>", diagnostic.0.as_bytes()));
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
    MissingOperands(&'static OptionSpec),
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
            Misuse::TooManyArguments => diagnostic!(format!(
                "Exceeded maximum number of arguments {MAX_ARGUMENTS}"
            )),
            Misuse::UnreadableArguments(cause) => {
                diagnostic!("Can't read --args data").because(cause)
            }
            Misuse::UnknownOption(name) => diagnostic!("Unknown option ", name),
            Misuse::UnknownDebugOption(value) => diagnostic!("Unknown --debug-opt value: ", value),
            Misuse::UnknownCapability(name) => diagnostic!("unknown cap: ", name),
            Misuse::MissingOperands(spec) => missing_operands(spec),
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

fn missing_operands(spec: &OptionSpec) -> Diagnostic {
    match (spec.name, spec.arity()) {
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
