//! The network settings and their syntax. Nothing here opens a socket or resolves a name.

mod endpoint;
mod spec;

pub(crate) use endpoint::{
    Endpoint, NetHost, is_subdomain, parse_port, split_authority, split_port,
};
pub(crate) use spec::{
    HostPattern, NetworkSettings, Publish, Relay, RelayTarget, Secret, SecretSource, SpecError,
};
