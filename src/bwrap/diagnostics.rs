//! Diagnostics in the form that `bwrap`'s callers match on. For their sake names are printed as given, unquoted.

use std::ffi::OsString;
use std::io::stderr;
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;

use super::fd::write_all;

/// The status of every failure of our own.
pub(super) const FAILED: u8 = 1;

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
