//! Git's files, which a command may have written.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use crate::git::{config_syntax, index_format};

/// A config file, and `GIT_CONFIG_PARAMETERS`.
pub fn git_config(data: &[u8]) {
    let in_file = config_syntax::entries(data).flatten();
    for entry in in_file.chain(config_syntax::parameters(data)) {
        assert!(!entry.key.contains(&0), "{entry:?}");
        let Some(value) = entry.value else { continue };
        let mut written = b"[a]\nb = \"".to_vec();
        for byte in &value {
            match byte {
                b'\n' => written.extend(b"\\n"),
                b'"' | b'\\' => written.extend([b'\\', *byte]),
                _ => written.push(*byte),
            }
        }
        written.push(b'"');
        let read: Vec<_> = config_syntax::entries(&written)
            .map(|entry| entry.map(|entry| entry.value))
            .collect();
        assert_eq!(read, [Ok(Some(value))], "a value changed when written back");
    }
}

/// An index, with either length of hash.
pub fn git_index(data: &[u8]) {
    for hash_bytes in [20, 32] {
        let Ok(shared) = index_format::check(data, hash_bytes) else {
            continue;
        };
        let mut count = 0u32;
        let split = index_format::parse(data, hash_bytes, |entry| {
            count += 1;
            let mut parts = Path::new(OsStr::from_bytes(entry.name)).components();
            assert!(parts.all(|part| matches!(part, Component::Normal(name) if name != ".git")));
            assert!(!entry.name.is_empty() || shared.is_some());
        });
        assert_eq!(count.to_be_bytes(), data[8..12], "entries were skipped");
        if let Some(split) = split.expect("a checked index parses") {
            assert!(!split.shared_name.contains('/'));
            assert!(split.deleted.positions().take(1000).is_sorted());
        }
    }
}
