//! The HTTP and SOCKS5 proxy behind `allow_hosts`. `rules` decides what may be reached, and `serve` enforces it.

pub(in crate::net) mod body;
pub(in crate::net) mod environment;
pub(in crate::net) mod host_log;
pub(in crate::net) mod http;
pub(in crate::net) mod response;
pub(in crate::net) mod rules;
pub(in crate::net) mod serve;
pub(in crate::net) mod socks;
pub(in crate::net) mod upstream;
