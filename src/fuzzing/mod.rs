//! What the targets under `fuzz/` call. Each feeds arbitrary bytes to one reader, and panics if a promise breaks.

mod git;
mod policy;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

pub use git::{git_config, git_index};
pub use policy::policy;

use crate::engine::init_conn::{InitEvent, Status};
use crate::settings::{Settings, Value, parse_file};

/// A config file.
pub fn config(data: &[u8]) {
    match parse_file(data) {
        Ok(settings) => assert!(settings.reveal.is_empty(), "a file set `reveal`"),
        Err(problem) => assert!(
            !problem.to_string().contains(char::is_control),
            "raw control character: {problem:?}"
        ),
    }
}

/// A bind, as a flag or as JSON.
pub fn binds(data: &[u8]) {
    let mut settings = Settings::default();
    if settings
        .set("binds", Value::Text(OsStr::from_bytes(data).into()))
        .is_ok()
    {
        let text = data.to_ascii_lowercase();
        let may_ask_for_writing = text.ends_with(b":rw")
            || text.trim_ascii_start().starts_with(b"[")
            || text.contains(&b'{');
        assert!(
            may_ask_for_writing || settings.binds.iter().all(|bind| !bind.writable),
            "writable unasked"
        );
        assert!(
            settings
                .binds
                .iter()
                .all(|bind| !bind.src.as_os_str().is_empty())
        );
    }
}

/// A reply from init.
pub fn replies(data: &[u8]) {
    if let InitEvent::Exited {
        status: Status::Code(0),
        ..
    } = InitEvent::decode(data)
    {
        assert!(
            data.len() == 32 && data[9..16] == [0; 7],
            "success read from {data:?}"
        );
    }
}

/// What a sandbox sends to the proxy, and the spellings of hosts and ports.
pub fn network(data: &[u8]) {
    crate::net::fuzz(data);
}

/// The arguments of the `bwrap` command line.
#[cfg(feature = "cli")]
pub fn bwrap(data: &[u8]) {
    crate::bwrap::fuzz(data);
}

/// The messages between the daemon of a named session and its clients.
#[cfg(feature = "cli")]
pub fn session(data: &[u8]) {
    crate::daemon::fuzz(data);
}
