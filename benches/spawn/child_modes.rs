//! The modes in which this program runs as its own child process.

use std::hint::black_box;
use std::io;

use bellglass::Settings;

use crate::{Result, candidates, network};

pub fn run(args: &[String]) -> Result<()> {
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["launcher", heap_mb] => launcher(heap_mb.parse()?),
        ["peak", script] => crate::drafts::print_peak(script),
        ["denied", dir, count] => {
            (0..count.parse()?)
                .for_each(|index: u32| drop(std::fs::create_dir(format!("{dir}/{index}"))));
            Ok(())
        }
        ["client", way, port, count, bytes, pace] => network::client(
            way,
            port.parse()?,
            count.parse()?,
            bytes.parse()?,
            pace == "together",
        ),
        _ => Err(format!("no such role: {args:?}").into()),
    }
}

/// A caller of the library with a heap of a given size, for `candidates::worker`.
fn launcher(heap_mb: usize) -> Result<()> {
    let heap: Vec<_> = (0..heap_mb * 256).map(|_| vec![1u8; 4096]).collect();
    let mut run = candidates::library(Settings::default())?;
    for line in io::stdin().lines() {
        let command: Vec<String> = serde_json::from_str(&line?)?;
        let time = run(&command.iter().map(String::as_str).collect::<Vec<_>>())?;
        println!(
            "{}",
            serde_json::to_string(&time.map(|time| time.as_secs_f64()))?
        );
    }
    black_box(heap);
    Ok(())
}
