//! One directory per test process, which any user can enter and a sandbox can see. The checkout may be neither.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

static DIRECTORY: OnceLock<(PathBuf, u32)> = OnceLock::new();

/// Lies in BELLGLASS_TEST_DIR or `/var/tmp`, since `/tmp` is private inside. It is removed at exit.
pub(super) fn directory() -> &'static Path {
    let (path, _) = DIRECTORY.get_or_init(|| {
        let parent = std::env::var_os("BELLGLASS_TEST_DIR").unwrap_or("/var/tmp".into());
        let path = open_directory(&fs::canonicalize(parent).unwrap(), "bgtest-");
        // SAFETY: the handler is a plain function that stays loaded and does not unwind.
        unsafe { libc::atexit(remove_directory) };
        (path, std::process::id())
    });
    path
}

extern "C" fn remove_directory() {
    if let Some((path, _)) = DIRECTORY
        .get()
        .filter(|(_, creator)| *creator == std::process::id())
    {
        let _ = fs::remove_dir_all(path);
    }
}

pub(super) fn open_directory(parent: &Path, prefix: &str) -> PathBuf {
    let path = tempfile::Builder::new()
        .prefix(prefix)
        .tempdir_in(parent)
        .unwrap()
        .keep();
    fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
    path
}

/// Makes `program` available to every user, as `name` in a directory of its own.
pub fn install_program(program: &Path, name: &str) -> PathBuf {
    let program = fs::canonicalize(program).unwrap_or_else(|error| panic!("{program:?}: {error}"));
    let installed = open_directory(directory(), "bin-").join(name);
    let anyone_may_run = fs::metadata(&program).unwrap().permissions().mode() & 0o005 == 0o005;
    if !anyone_may_run || fs::hard_link(&program, &installed).is_err() {
        // Copied by another process: a descriptor open for writing here would leak into other tests' forks (ETXTBSY).
        assert!(
            Command::new("install")
                .arg("-m755")
                .arg(&program)
                .arg(&installed)
                .status()
                .unwrap()
                .success()
        );
    }
    installed
}

/// The binary under test: BELLGLASS_TEST_BINARY, or the one that cargo built.
pub fn binary() -> &'static Path {
    static BINARY: OnceLock<PathBuf> = OnceLock::new();
    BINARY.get_or_init(|| {
        let built = std::env::var_os("BELLGLASS_TEST_BINARY")
            .unwrap_or(env!("CARGO_BIN_EXE_bellglass").into());
        install_program(built.as_ref(), "bellglass")
    })
}

/// This test binary itself.
pub fn test_binary() -> &'static Path {
    static BINARY: OnceLock<PathBuf> = OnceLock::new();
    BINARY.get_or_init(|| install_program(&std::env::current_exe().unwrap(), "tests"))
}
