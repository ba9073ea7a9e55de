//! Finds phrases and paths in what a command wrote to stderr.

pub(super) fn mentions(errors: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| errors.contains(phrase))
}

/// The lines that hold one of `phrases`, last first.
pub(super) fn lines_with<'a>(
    errors: &'a str,
    phrases: &'a [&str],
) -> impl Iterator<Item = &'a str> {
    const MAX_LINES: usize = 16;
    errors
        .lines()
        .rev()
        .filter(|line| mentions(&line.to_lowercase(), phrases))
        .take(MAX_LINES)
}

/// What may be a path in a line: each quoted text, then each word with a slash or a colon after it.
pub(super) fn paths_in(line: &str) -> Vec<&str> {
    const QUOTES: [char; 7] = ['\'', '"', '`', '‘', '’', '“', '”'];
    let is_apostrophe = |text: &&str| text.starts_with("t ") || text.starts_with("s ");
    let quoted = line
        .split(QUOTES)
        .skip(1)
        .filter(|text| !is_apostrophe(text))
        .step_by(2);
    let words = line.split(|letter: char| {
        letter.is_whitespace() || QUOTES.contains(&letter) || "()[]<>,".contains(letter)
    });
    // A line often starts with the path of the program that printed it.
    let is_program = |word: &&str| line.starts_with(*word) && line.matches(": ").count() > 1;
    let words = words
        .filter(|word| word.contains('/') && !is_program(word))
        .map(|word| word.trim_end_matches([':', '.', ';']));
    let before_cause = line
        .rsplit(": ")
        .nth(1)
        .and_then(|part| part.split(' ').next_back());
    let mut paths: Vec<_> = quoted
        .chain(words)
        .chain(before_cause.filter(|word| !word.contains(QUOTES)))
        .collect();
    paths.retain(|path| !path.is_empty());
    paths
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_path_in_a_line_is_the_one_that_failed() {
        for (line, path) in [
            (
                "touch: cannot touch '/a b/c': Read-only file system",
                "/a b/c",
            ),
            (
                "/bin/sh: 1: cannot create /etc/x: Read-only file system",
                "/etc/x",
            ),
            ("sh: can't create out: Read-only file system", "out"),
            (
                "mkdir: can't create directory '/x': Read-only file system",
                "/x",
            ),
            (
                "npm error rofs EROFS: read-only file system, open '/h/.npm/_cacache/tmp/1'",
                "/h/.npm/_cacache/tmp/1",
            ),
            ("go: mkdir /h/go/pkg: read-only file system", "/h/go/pkg"),
        ] {
            assert_eq!(super::paths_in(line)[0], path, "{line}");
        }
    }
}
