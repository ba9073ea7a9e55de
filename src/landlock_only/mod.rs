//! The backend for hosts without user namespaces, where Landlock and seccomp alone hold the boundary.
//!
//! It resolves the same view as a sandbox with mounts would get, and turns that into Landlock rules on the host's own
//! paths. A supervisor process (`init/supervisor`) does the work of the missing pid namespace.

mod checks;
mod explain;
mod exposure;
mod grants;
mod ioctls;
mod limits;
mod plan;
mod private_files;
mod protection;
mod resolve;
pub(crate) mod seccomp;
mod temp_dirs;

pub(crate) use grants::Grants;
pub(crate) use limits::{nproc_rlimit, tasks_with_supervisor};
pub(crate) use plan::plan;
pub(crate) use private_files::PrivateFiles;
pub(crate) use resolve::{check_session, resolve};
