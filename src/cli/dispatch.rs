//! Parses the command line and runs its subcommand.

use std::ffi::OsString;

use clap::ArgMatches;

use super::output::{FAILED, print, print_message};
use super::{doctor, draft, explain, manual, preset, run, session};
use crate::error::Result;

struct Subcommand {
    name: &'static str,
    define: fn(clap::Command) -> clap::Command,
    run: fn(&ArgMatches) -> Result<u8>,
}

const SUBCOMMANDS: &[Subcommand] = &[
    Subcommand {
        name: "run",
        define: run::define,
        run: run::run,
    },
    Subcommand {
        name: "explain",
        define: explain::define,
        run: explain::run,
    },
    Subcommand {
        name: "doctor",
        define: doctor::define,
        run: doctor::run,
    },
    Subcommand {
        name: "session",
        define: session::define,
        run: session::run,
    },
    Subcommand {
        name: "draft",
        define: draft::define,
        run: draft::run,
    },
    Subcommand {
        name: "undo",
        define: draft::define_undo,
        run: draft::run_undo,
    },
    Subcommand {
        name: "preset",
        define: preset::define,
        run: preset::run,
    },
    Subcommand {
        name: "bwrap",
        define: crate::bwrap::define,
        run: |_| Ok(FAILED),
    },
    Subcommand {
        name: "completions",
        define: manual::define_completions,
        run: |matches| manual::completions(matches, definition(SUBCOMMANDS)),
    },
    Subcommand {
        name: "man",
        define: manual::define_man,
        run: |_| manual::man(definition(SUBCOMMANDS)),
    },
];

/// Runs the command line `args`, whose first item is the program's name, and returns the exit status.
pub fn main(args: Vec<OsString>) -> u8 {
    // A reader that has gone is then an error like any other.
    let inherits_ignored_sigpipe = crate::sys::signal::ignore(nix::sys::signal::Signal::SIGPIPE);
    if let Some(start) = crate::bwrap::first_argument(&args) {
        return crate::bwrap::main(args, start, inherits_ignored_sigpipe);
    }
    crate::sys::process::use_builtin_name_services();
    crate::sys::process::share_heap_between_threads();
    // `session exec` resolves no policy, so it needs almost no heap.
    if !args.iter().skip(1).take(2).eq(["session", "exec"]) {
        crate::sys::process::prefault_heap();
    }
    // Defining every subcommand's flags would cost a noticeable part of a launch.
    let named = SUBCOMMANDS
        .iter()
        .position(|subcommand| args.get(1).is_some_and(|name| name == subcommand.name));
    let matches = match definition(named.map_or(SUBCOMMANDS, |index| &SUBCOMMANDS[index..=index]))
        .try_get_matches_from(args)
    {
        Ok(matches) => matches,
        Err(error) => return explain_usage(&error),
    };
    let Some((name, matches)) = matches.subcommand() else {
        return FAILED;
    };
    let Some(subcommand) = SUBCOMMANDS
        .iter()
        .find(|subcommand| subcommand.name == name)
    else {
        return FAILED;
    };
    match (subcommand.run)(matches) {
        Ok(status) => status,
        Err(error) => {
            print_message(error);
            FAILED
        }
    }
}

fn definition(subcommands: &[Subcommand]) -> clap::Command {
    clap::Command::new("bellglass")
        .bin_name("bellglass")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Run a command in a throwaway sandbox: the file system read-only, one writable directory, credentials hidden")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .args_override_self(true)
        .max_term_width(100)
        .subcommands(subcommands.iter().map(|subcommand| (subcommand.define)(clap::Command::new(subcommand.name))))
}

fn explain_usage(error: &clap::Error) -> u8 {
    let text = error.render().to_string();
    if !error.use_stderr() {
        return print(&text).map_or(FAILED, |()| 0);
    }
    let is_shown = |letter: char| letter == '\n' || !letter.is_control();
    let text: String = text
        .chars()
        .map(|letter| {
            if is_shown(letter) {
                letter.to_string()
            } else {
                letter.escape_debug().to_string()
            }
        })
        .collect();
    print_message(
        text.strip_prefix("error: ")
            .unwrap_or(&format!("a subcommand is needed\n\n{text}"))
            .trim_end(),
    );
    FAILED
}
