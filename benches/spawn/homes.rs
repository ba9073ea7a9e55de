//! How a launch depends on what is in HOME.

use crate::Result;
use crate::candidates::{words, worker_with};
use crate::fixture::Fixture;
use crate::report::{Section, Target};
use crate::timing::{Candidate, time_interleaved};

pub fn measure(fixture: &Fixture, section: &mut Section) -> Result<()> {
    for (name, home, flags, target) in [
        ("4 binds", fixture.home_with(4)?, "", Target::Faster(4.2)),
        ("22 binds", fixture.home_with(22)?, "", Target::Faster(3.5)),
        (
            "310 binds",
            fixture.home_with(310)?,
            "",
            Target::Faster(3.5),
        ),
        (
            "lived-in, --preset build",
            fixture.lived_in_home()?,
            "--preset build",
            Target::Faster(2.5),
        ),
    ] {
        let Some([run, baseline]) = fixture.run_and_baseline(&home, flags) else {
            section.note("missing: bwrap or prlimit, so there is no baseline");
            return Ok(());
        };
        let [ours, theirs, again] =
            ["run", "baseline", "library, used again"].map(|way| format!("{way}, {name}"));
        let mut candidates = vec![
            Candidate::new(&ours, run),
            Candidate::new(&theirs, baseline),
        ];
        if flags.is_empty() {
            let launcher = words(&format!("{} --role launcher 0", fixture.this));
            candidates.push(Candidate::new(
                &again,
                worker_with(&launcher, Some(&home.path))?,
            ));
        }
        let check = format!(
            "test ~ = {} && test -d ~/notes && ! test -e ~/.ssh",
            home.path.display()
        );
        for candidate in &mut candidates {
            (candidate.run)(&["/bin/sh", "-c", &check])?.ok_or("the other home is not in force")?;
        }
        time_interleaved(section, candidates, &["/bin/true"], fixture.run_length(3))?;
        section.compare(&ours, &theirs, target);
        section.compare(&again, &theirs, Target::Faster(7.5));
    }
    Ok(())
}
