use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::AccessFlags;

use super::{Choice, Host, Search, SearchHit, StalenessCheck};

struct Tree {
    _dir: tempfile::TempDir,
    root: PathBuf,
}

impl Tree {
    fn with(files: &[&str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let tree = Self { _dir: dir, root };
        for file in files {
            tree.write(file, "one");
        }
        tree
    }

    fn write(&self, file: &str, content: &str) {
        let path = self.root.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn search_for_keys(&self) -> Search {
        let filter = |path: &Path, is_dir| match (path.ends_with("key"), is_dir) {
            (true, _) => Choice::Match,
            (false, true) => Choice::Enter,
            (false, false) => Choice::Skip,
        };
        Search {
            root: self.root.clone(),
            filter: Box::new(filter),
            max_depth: usize::MAX,
            marker: None,
            max_matches: usize::MAX,
        }
    }
}

/// A check that has taken its stamps, so that the tests reach the path that trusts them.
fn stamped(host: Host) -> StalenessCheck {
    std::thread::sleep(Duration::from_millis(30));
    let mut check = StalenessCheck::new(host);
    assert!(check.is_current());
    check
}

#[test]
fn a_file_that_was_read_and_is_rewritten_in_place_is_stale() {
    let (tree, host) = (Tree::with(&["config"]), Host::now());
    assert_eq!(
        host.files.read(&tree.root.join("config"), 9).unwrap(),
        b"one"
    );
    let mut check = stamped(host);
    tree.write("config", "two");
    assert!(!check.is_current());
    assert!(!check.is_current(), "asking twice must not clear it");
}

#[test]
fn a_file_that_was_absent_and_appears_is_stale() {
    let (tree, host) = (Tree::with(&[]), Host::now());
    assert!(host.files.read(&tree.root.join("config"), 9).is_err());
    let mut check = stamped(host);
    tree.write("config", "");
    assert!(!check.is_current());
}

#[test]
fn only_a_change_that_the_parser_sees_is_stale() {
    let (tree, host) = (Tree::with(&["index"]), Host::now());
    let first_byte = host
        .files
        .read_parsed(&tree.root.join("index"), 9, |bytes| bytes[0]);
    assert_eq!(first_byte.unwrap(), b'o');
    let mut check = stamped(host);
    tree.write("index", "other");
    assert!(check.is_current());
    tree.write("index", "two");
    assert!(!check.is_current());
}

#[test]
fn a_search_is_stale_only_when_its_matches_change() {
    let (tree, host) = (Tree::with(&["a/key", "a/b/file"]), Host::now());
    let hits = host.files.search(tree.search_for_keys());
    assert_eq!(hits, [SearchHit::Match(tree.root.join("a/key"))]);
    let mut check = stamped(host);
    tree.write("a/b/other", "");
    tree.write("new/deep/file", "");
    assert!(check.is_current());
    for key in ["a/b/key", "new/deep/key"] {
        tree.write(key, "");
        assert!(!check.is_current(), "{key}");
        fs::remove_file(tree.root.join(key)).unwrap();
        assert!(check.is_current(), "{key}");
    }
    fs::remove_file(tree.root.join("a/key")).unwrap();
    assert!(!check.is_current());
}

#[test]
fn a_marker_is_noticed_down_to_the_last_level() {
    let (tree, host) = (Tree::with(&["a/.git", "a/b/c/file"]), Host::now());
    let hits = host.files.search(Search {
        max_depth: 2,
        marker: Some(".git"),
        ..tree.search_for_keys()
    });
    assert_eq!(hits, [SearchHit::Match(tree.root.join("a"))]);
    let mut check = stamped(host);
    tree.write("a/b/c/.git", "");
    assert!(check.is_current());
    tree.write("a/b/.git", "");
    assert!(!check.is_current());
}

#[test]
fn a_changed_permission_that_was_asked_about_is_stale() {
    let (tree, host) = (Tree::with(&["tool"]), Host::now());
    let tool = tree.root.join("tool");
    assert!(host.files.access(&tool, AccessFlags::X_OK).is_err());
    let mut check = stamped(host);
    fs::set_permissions(&tool, fs::Permissions::from_mode(0o700)).unwrap();
    assert!(!check.is_current());
}

#[test]
fn an_entry_that_appears_is_stale_and_its_sibling_is_not() {
    let (tree, host) = (Tree::with(&[]), Host::now());
    host.files.entry(&tree.root.join(".ssh"));
    let mut check = stamped(host);
    tree.write("notes", "");
    assert!(check.is_current());
    tree.write(".ssh/key", "");
    assert!(!check.is_current());
}

/// A read that bypasses this module is not recorded, so no staleness check would repeat it.
#[test]
fn policy_and_plan_read_the_host_only_through_this_module() {
    #[rustfmt::skip]
    const DIRECT_READS: &[&str] = &[
        "std::fs", "fs::", "File::open", "read_dir", "read_link", "metadata(", "canonicalize", ".exists()", " access(",
        "(access(", "!access(", "::access(", "statfs", "stat(", "User::from", "geteuid", "getegid",
    ];
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut pending = [
        "policy",
        "git",
        "plan",
        "landlock_only/grants.rs",
        "landlock_only/exposure.rs",
    ]
    .map(|path| src.join(path))
    .to_vec();
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(
                fs::read_dir(path)
                    .unwrap()
                    .map(|entry| entry.unwrap().path()),
            );
        } else if !path.ends_with("tests.rs") {
            let text = fs::read_to_string(&path).unwrap();
            let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            for read in DIRECT_READS {
                assert!(
                    !product.contains(read),
                    "{path:?} uses `{read}`; go through `host`"
                );
            }
        }
    }
}
