//! Finds the scripts that a shell command in git's configuration runs.

/// Programs whose first argument is a script. A version may follow the name.
#[rustfmt::skip]
const INTERPRETERS: &[&str] = &[
    "sh", "bash", "dash", "zsh", "fish", "python", "perl", "ruby", "node", "php", "lua", "pwsh", ".", "source",
];
/// Words that come before a program and run it.
const PREFIXES: &[&str] = &["exec", "env", "command", "nice", "nohup", "time"];
/// `sh -c` in `sh -c` is followed this deep.
const MAX_DEPTH: usize = 3;

/// The paths of programs that are not sought in PATH, and of the scripts that are given to interpreters.
pub(super) fn scripts_in(command: &[u8]) -> Vec<Vec<u8>> {
    let mut scripts = Vec::new();
    collect(
        command.strip_prefix(b"!").unwrap_or(command),
        0,
        &mut scripts,
    );
    scripts
}

fn collect(line: &[u8], depth: usize, scripts: &mut Vec<Vec<u8>>) {
    let mut spaced = String::from_utf8_lossy(line).replace([';', '&', '|'], " ; ");
    for (spelling, place) in [
        ("$(git rev-parse --show-toplevel)", "."),
        ("$PWD", "."),
        ("${HOME}", "~"),
        ("$HOME", "~"),
    ] {
        spaced = spaced.replace(spelling, place);
    }
    // What cannot be split is not run by a shell, but some keys take a bare path.
    let words = shlex::bytes::split(spaced.as_bytes()).unwrap_or_else(|| vec![line.into()]);
    for command in words.split(|word| word == b";") {
        let mut words = command.iter().map(Vec::as_slice);
        let Some(program) = words.find(|word| !is_prefix(word)) else {
            continue;
        };
        if program.contains(&b'/') {
            scripts.push(program.into());
        }
        if !is_interpreter(program) {
            continue;
        }
        let mut last_flag = &b""[..];
        for word in words {
            match (word, last_flag) {
                ([b'-', ..], _) => last_flag = word,
                (_, [b'-', .., b'c']) if program.ends_with(b"sh") && depth < MAX_DEPTH => {
                    collect(word, depth + 1, scripts);
                    break;
                }
                (_, b"-c" | b"-m") => break,
                // The value of an option.
                (_, [b'-', .., b'o'] | b"-X" | b"-W" | b"-I" | b"-r") => last_flag = b"",
                (_, b"-e") if !program.ends_with(b"sh") => break,
                _ => {
                    scripts.push(word.into());
                    break;
                }
            }
        }
    }
}

fn name_of(program: &[u8]) -> &[u8] {
    program
        .rsplit(|byte| *byte == b'/')
        .next()
        .unwrap_or(program)
}

fn is_prefix(word: &[u8]) -> bool {
    word.contains(&b'=')
        || PREFIXES
            .iter()
            .any(|prefix| prefix.as_bytes() == name_of(word))
}

fn is_interpreter(program: &[u8]) -> bool {
    INTERPRETERS.iter().any(|name| {
        let version = name_of(program).strip_prefix(name.as_bytes());
        version.is_some_and(|version| version.iter().all(|byte| b"0123456789.".contains(byte)))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn programs_and_interpreted_scripts_are_found_and_their_arguments_are_not() {
        for (command, expected) in [
            ("tools/monitor --all src/a", &["tools/monitor"][..]),
            (
                "'my tools/x' a && A=b exec ./y; less",
                &["my tools/x", "./y"],
            ),
            ("!python3.12 -u hook.py src/a.py", &["hook.py"]),
            ("/usr/bin/env bash -e check", &["check"]),
            ("sh -c 'node a.js | tools/b'", &["a.js", "tools/b"]),
            ("python3 -m lint src/a.py", &[]),
            (
                "bash -euo pipefail a;cat|./b&&python3 -X utf8 $HOME/c",
                &["a", "./b", "~/c"],
            ),
            ("\"$(git rev-parse --show-toplevel)\"/s", &["./s"]),
            ("git-lfs clean -- %f", &[]),
            ("true", &[]),
        ] {
            let expected: Vec<_> = expected.iter().map(|path| path.as_bytes()).collect();
            assert_eq!(super::scripts_in(command.as_bytes()), expected, "{command}");
        }
    }
}
