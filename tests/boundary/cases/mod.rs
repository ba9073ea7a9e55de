//! The table, one file for each thing that a command must not do.

mod change;
mod connect;
mod git;
mod host_changes;
mod ioctl;
mod moved;
mod outlive;
mod privilege;
mod processes;
mod read;
mod terminal;

use crate::case::Case;

pub fn all() -> impl Iterator<Item = &'static Case> {
    [
        read::CASES,
        change::CASES,
        moved::CASES,
        git::CASES,
        host_changes::CASES,
        ioctl::CASES,
        processes::CASES,
        connect::CASES,
        terminal::CASES,
        privilege::CASES,
        outlive::CASES,
    ]
    .into_iter()
    .flatten()
}

#[test]
fn names_are_unique_since_the_probe_finds_its_case_by_name() {
    assert_eq!(
        all()
            .map(|case| case.name)
            .collect::<std::collections::HashSet<_>>()
            .len(),
        all().count()
    );
}
