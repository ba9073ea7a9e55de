//! Which hosts, ports and addresses the proxy may connect to. `serve` checks these before every outgoing connection.

pub(in crate::net) mod address;
pub(in crate::net) mod allow_list;
