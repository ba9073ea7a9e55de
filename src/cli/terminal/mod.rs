//! Joins the user's terminal to one that is the command's own. The command never gets a descriptor of the user's.

mod host;
mod relay;

pub(super) use host::HostTerminal;
pub(super) use relay::TerminalRelay;
