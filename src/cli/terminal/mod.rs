//! Connects the user's terminal to the command's own pty. The command never gets a descriptor of the user's terminal.

mod host;
mod relay;

pub(super) use host::HostTerminal;
pub(super) use relay::TerminalRelay;
