//! The plan of a sandbox without namespaces: no mounts, and a Landlock rule for each path that the policy grants.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use landlock::{AccessFs, BitFlags, Scope, make_bitflags};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::grants::{Grant, Grants, Reach};
use super::private_files::PrivateFiles;
use super::seccomp::ExtraRules;
use crate::error::{Error, ErrorKind, Result};
use crate::host::FileKind;
use crate::plan::landlock::{CONNECT, REARRANGE, Ruleset, WRITE};
use crate::plan::{LaunchMode, Plan};
use crate::policy::protection::Protection;
use crate::sys::open::open_no_symlinks;
use crate::sys::status::Status;

const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | ReadDir});

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot make a Landlock rule for {path:?}: {cause}; check that the caller can reach it, and try again"
)]
struct Ungrantable {
    path: PathBuf,
    cause: Errno,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "`isolation` \"landlock\" needs the system call openat2, which an outer sandbox refuses; run outside it"
)]
struct NoOpenat2;

/// Leaves in `grants` those that really got a rule, for a session to compare with the host later.
pub(crate) fn plan(
    protection: &Protection,
    grants: &mut Grants,
    private: &PrivateFiles,
) -> Result<Plan> {
    let ruleset = file_ruleset(protection, grants, private)?;
    let rules = ExtraRules {
        is_offline: protection.own_network,
        has_socket_rules: protection.socket_rules,
        has_scopes: protection.scopes,
    };
    let mut writable_roots = Vec::new();
    for (path, grant) in grants.iter() {
        if grant.reach == Reach::Write && grant.meta.kind != FileKind::Device {
            writable_roots.push(path.to_owned());
        }
    }
    writable_roots.extend(private.directories());
    let config = supervisor_config(&rules.notifying_filter(), &writable_roots)
        .map_err(Error::during("make a memfd"))?;
    Ok(Plan {
        landlock: Some(ruleset),
        seccomp: Some(rules.filter().into()),
        ..Plan::empty(LaunchMode::LandlockOnly {
            supervisor_fds: [inner_ruleset(protection)?.into(), config],
        })
    })
}

fn file_ruleset(
    protection: &Protection,
    grants: &mut Grants,
    private: &PrivateFiles,
) -> Result<Ruleset> {
    let mut handled = READ | WRITE | REARRANGE;
    handled.set(AccessFs::ResolveUnix, protection.socket_rules);
    let scopes = protection
        .scopes
        .then_some(Scope::AbstractUnixSocket | Scope::Signal);
    let ruleset = Ruleset::create(handled, scopes)?;
    make_rules(&ruleset, grants)?;
    grant_private_files(&ruleset, private).map_err(Error::during("make a Landlock rule"))?;
    Ok(ruleset)
}

fn grant_private_files(ruleset: &Ruleset, private: &PrivateFiles) -> nix::Result<()> {
    for dir in private.directories() {
        let dir = open_no_symlinks(AT_FDCWD, &dir, OFlag::O_PATH)?;
        ruleset.grant(dir.as_fd(), READ | WRITE | REARRANGE)?;
    }
    for slave in private.terminal_slaves() {
        ruleset.grant(slave, WRITE | AccessFs::ReadFile)?;
    }
    Ok(())
}

/// Keeps the grants that got a rule. Only a rule keeps its inode's number from passing to another file.
fn make_rules(ruleset: &Ruleset, grants: &mut Grants) -> Result<()> {
    let mut made = Grants::default();
    for (path, grant) in grants.iter() {
        let granted = open_granted(path, grant)
            .and_then(|(place, found)| ruleset.grant(place.as_fd(), rights(grant)).map(|()| found));
        match granted {
            Ok(found) => made.insert(path, found),
            Err(Errno::ENOSYS) => return Err(Error::new(ErrorKind::Unavailable, NoOpenat2)),
            // It has changed since the scan, or is of a kind that takes no rule. Either way it stays closed.
            Err(Errno::ENOENT | Errno::ESTALE | Errno::ELOOP | Errno::EACCES | Errno::EBADFD)
                if !grant.is_named => {}
            Err(cause) => {
                return Err(Error::new(
                    ErrorKind::Setup,
                    Ungrantable {
                        path: path.into(),
                        cause,
                    },
                ));
            }
        }
    }
    *grants = made;
    Ok(())
}

fn rights(grant: &Grant) -> BitFlags<AccessFs> {
    let mut rights = match grant.reach {
        Reach::List => AccessFs::ReadDir.into(),
        Reach::Read => READ,
        Reach::Write => READ | WRITE | REARRANGE,
    };
    if !grant.meta.is_dir() {
        rights &= WRITE | AccessFs::ReadFile;
    }
    if grant.opens_sockets {
        rights | CONNECT
    } else {
        rights
    }
}

/// Fails with ESTALE if `path` is not what the snapshot recorded. A file that was saved by rename still counts, and the
/// grant that is returned names its inode.
fn open_granted(path: &Path, grant: &Grant) -> nix::Result<(OwnedFd, Grant)> {
    let place = open_no_symlinks(AT_FDCWD, path, OFlag::O_PATH)?;
    let status = Status::cached(place.as_fd(), c"")?;
    let is_same = (status.device(), status.inode) == (grant.meta.device, grant.meta.inode)
        || (grant.meta.kind == FileKind::Regular && status.kind() == libc::S_IFREG);
    let mut found = *grant;
    (found.meta.device, found.meta.inode) = (status.device(), status.inode);
    if is_same {
        Ok((place, found))
    } else {
        Err(Errno::ESTALE)
    }
}

/// A ruleset that restricts no file. Commands enforce it so that they cannot trace or, with scopes, signal the supervisor.
fn inner_ruleset(protection: &Protection) -> Result<Ruleset> {
    // Renames between directories need this right from every ruleset in force.
    let refer = AccessFs::Refer.into();
    let ruleset = Ruleset::create(refer, protection.scopes.then_some(Scope::Signal.into()))?;
    open_no_symlinks(AT_FDCWD, "/", OFlag::O_PATH)
        .and_then(|root| ruleset.grant(root.as_fd(), refer))
        .map_err(Error::during("make a Landlock rule"))?;
    Ok(ruleset)
}

/// The file from which the supervisor reads its filter, and where a command may change a file's metadata.
fn supervisor_config(filter: &[libc::sock_filter], roots: &[PathBuf]) -> std::io::Result<OwnedFd> {
    let mut bytes = size_of_val(filter).to_ne_bytes().to_vec();
    for &libc::sock_filter { code, jt, jf, k } in filter {
        bytes.extend(
            code.to_ne_bytes()
                .into_iter()
                .chain([jt, jf])
                .chain(k.to_ne_bytes()),
        );
    }
    bytes.extend(
        roots
            .iter()
            .flat_map(|root| root.as_os_str().as_bytes().iter().chain(&[0])),
    );
    let mut file = File::from(memfd_create(c"bellglass-config", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(&bytes)?;
    Ok(file.into())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::MetadataExt;

    use super::*;
    use crate::host::{Entry, Snapshot};

    #[test]
    fn the_grants_that_are_kept_name_the_inodes_that_got_a_rule() {
        let ruleset = match Ruleset::create(READ, None) {
            Err(_) if std::env::var_os("BELLGLASS_TEST_ALL").is_none_or(|all| all != "1") => {
                return eprintln!("skipped: needs Landlock");
            }
            created => created.unwrap(),
        };
        let dir = tempfile::tempdir().unwrap();
        let [kept, removed, replaced, draft] = ["kept", "removed", "replaced", "draft"]
            .map(|name| dir.path().canonicalize().unwrap().join(name));
        let mut grants = Grants::default();
        for path in [&kept, &removed, &replaced] {
            fs::write(path, "").unwrap();
            let Entry::Present(meta) = Snapshot::default().entry(path) else {
                panic!("no {path:?}")
            };
            grants.insert(
                path,
                Grant {
                    meta,
                    reach: Reach::Read,
                    opens_sockets: false,
                    is_named: false,
                },
            );
        }
        fs::write(&draft, "")
            .and_then(|()| fs::rename(&draft, &replaced))
            .and_then(|()| fs::remove_file(removed))
            .unwrap();

        make_rules(&ruleset, &mut grants).unwrap();
        let inodes: Vec<_> = grants
            .iter()
            .map(|(path, grant)| (path, grant.meta.inode))
            .collect();
        assert_eq!(
            inodes,
            [&kept, &replaced].map(|path| (path.as_path(), path.metadata().unwrap().ino()))
        );
    }
}
