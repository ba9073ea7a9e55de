//! The backend for hosts without user namespaces, where Landlock and seccomp alone hold the boundary.

pub(crate) mod exposure;
pub(crate) mod grants;
pub(crate) mod plan;
pub(crate) mod protection;
pub(crate) mod seccomp;
pub(crate) mod temp_dirs;
