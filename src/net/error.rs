//! Errors in the network settings that are found before the launch.

use std::io;
use std::path::PathBuf;

/// The limit on relays, and on published ports. All listeners are passed out of the sandbox in one SCM_RIGHTS message.
pub(super) const MAX_PORTS: usize = 128;

#[derive(Debug, thiserror::Error)]
pub(crate) enum NetworkError {
    #[error("cannot use {secret}: {problem}")]
    Secret { secret: String, problem: String },
    #[error("`relays` has two targets for port {port}; give each a port of its own")]
    RelayedTwice { port: u16 },
    #[error(
        "`publish` uses the host's port {port} twice; give each a port of its own, as in HOSTPORT:PORT"
    )]
    PublishedTwice { port: u16 },
    #[error(
        "the sandbox's port {port} is in both `relays` and `publish`; move the relay to another port"
    )]
    RelayedAndPublished { port: u16 },
    #[error("`{setting}` has more than {MAX_PORTS} entries; remove some")]
    TooMany { setting: &'static str },
    #[error(
        "cannot publish port {port} on 127.0.0.1:{host_port}: {cause}; \
         choose a free port above 1023 for the host, as in `--publish HOSTPORT:{port}`"
    )]
    HostPort {
        host_port: u16,
        port: u16,
        #[source]
        cause: io::Error,
    },
    #[error("cannot relay to {path:?}: {cause}; name a Unix socket in `relays`, or HOST:PORT")]
    RelaySocket {
        path: PathBuf,
        #[source]
        cause: io::Error,
    },
    #[error(
        "cannot use the proxy in ${variable} for `allow_hosts`; \
         write it as http://[USER:PASSWORD@]HOST:PORT or socks5://[USER:PASSWORD@]HOST:PORT, or unset it"
    )]
    Upstream { variable: &'static str },
}
