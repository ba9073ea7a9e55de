//! Runs its arguments in a sandbox, using only the library.

use bellglass::{Sandbox, Settings};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args_os().skip(1);
    let program = args.next().ok_or("name a program")?;
    let outcome = Sandbox::new(Settings::default())?.command(program).args(args).status()?;
    std::process::exit(outcome.exit_code.into())
}
