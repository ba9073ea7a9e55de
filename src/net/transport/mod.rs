//! Opens non-blocking sockets and copies bytes between them, for both the proxy and the relays.

pub(in crate::net) mod copier;
pub(in crate::net) mod dial;
pub(in crate::net) mod pump;
pub(in crate::net) mod socket;
pub(in crate::net) mod stop;
