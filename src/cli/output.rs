//! bellglass's own output: results on stdout, messages on stderr, and its exit status on failure.

use std::fmt::Display;
use std::io::{self, Write};

use crate::error::Result;

/// bellglass failed or was misused, and the command did not start.
pub(super) const FAILED: u8 = 125;

/// Prints one of bellglass's own messages, in one write.
pub(super) fn print_message(message: impl Display) {
    let _ = io::stderr().write_all(format!("bellglass: {message}\n").as_bytes());
}

pub(super) fn warn(warnings: &[String]) {
    for warning in warnings {
        print_message(format_args!("warning: {warning}"));
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write to standard output: {0}")]
struct StdoutError(io::Error);

/// Writes to stdout. EPIPE, as from `head`, is not an error.
pub(super) fn print(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout();
    match stdout
        .write_all(text.as_ref())
        .and_then(|()| stdout.flush())
    {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(crate::Error::new(
            crate::ErrorKind::Setup,
            StdoutError(cause),
        )),
        _ => Ok(()),
    }
}

pub(super) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value).map_err(crate::Error::during("write JSON"))? + "\n")
}
