//! The `bellglass` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    bellglass::cli::main(std::env::args_os().collect()).into()
}
