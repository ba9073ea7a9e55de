//! Starts sandboxes and the commands in them, talks to init, and tears them down.

pub(crate) mod command_spec;
pub(crate) mod init_conn;
pub(crate) mod instance;
pub(crate) mod launch_error;
pub(crate) mod prewarm;
pub(crate) mod resolve;
pub(crate) mod running;
pub(crate) mod session;
pub(crate) mod slot;
pub(crate) mod start;
pub(crate) mod subreaper;
