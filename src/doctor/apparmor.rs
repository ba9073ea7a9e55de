//! The commands that install an AppArmor profile for the running program.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const PACKAGED: &str = include_str!("../../packaging/apparmor/bellglass");
const PACKAGED_HEAD: &str = r#"profile bellglass "/usr/{,local/}bin/bellglass""#;

/// One line of prose, which ends in `alternative`, and then the commands.
pub(super) fn fix(alternative: &str) -> String {
    match std::env::current_exe() {
        Ok(program) => format!(
            "{}{}{alternative}\n{}",
            advice(&program),
            caution(&program),
            commands(&program)
        ),
        Err(_) => format!(
            "install packaging/apparmor/bellglass, with this program's path in it{alternative}"
        ),
    }
}

fn advice(program: &Path) -> String {
    let whose = if program
        .file_name()
        .is_some_and(|name| name.as_bytes().starts_with(b"python"))
    {
        ", which is the Python interpreter, so every Python program that it runs gets user namespaces too"
    } else {
        ""
    };
    format!("run the commands below to install a profile for {program:?}{whose}")
}

fn caution(program: &Path) -> &'static str {
    let is_roots = |path: &Path| {
        path.metadata()
            .is_ok_and(|status| status.uid() == 0 && status.mode() & 0o022 == 0)
    };
    if program.ancestors().all(is_roots) {
        ""
    } else {
        " (whoever can replace that file gains them as well, so prefer a copy in /usr/local/bin)"
    }
}

/// Differs from path to path, so that the profile of one program never replaces that of another.
fn profile_name(program: &Path) -> String {
    let fnv = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
    format!(
        "bellglass-{:08x}",
        program.as_os_str().as_bytes().iter().fold(0x811c_9dc5, fnv)
    )
}

/// Every byte that could mean something to AppArmor or to a shell becomes an escape that AppArmor reads as that byte.
fn literal(program: &Path) -> String {
    program
        .as_os_str()
        .as_bytes()
        .iter()
        .fold(String::new(), |mut text, &byte| {
            if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
                text.push(byte.into());
            } else {
                let _ = write!(text, "\\x{byte:02x}");
            }
            text
        })
}

fn commands(program: &Path) -> String {
    let name = profile_name(program);
    let rules = PACKAGED
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect::<Vec<_>>()
        .join("\n");
    let profile = rules.replace(
        PACKAGED_HEAD,
        &format!("profile {name} \"{}\"", literal(program)),
    );
    format!(
        "sudo tee /etc/apparmor.d/{name} >/dev/null <<'END'\n{profile}\nEND\nsudo apparmor_parser -r /etc/apparmor.d/{name}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interpreter_is_called_one() {
        assert!(advice("/usr/bin/python3.12".as_ref()).contains("every Python program"));
        assert!(!advice("/usr/bin/bellglass".as_ref()).contains("Python"));
    }
}
