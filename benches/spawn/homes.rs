//! How a launch depends on what is in HOME.

use crate::Result;
use crate::fixture::Fixture;
use crate::report::{Section, Target};
use crate::timing::{Candidate, time_interleaved};

pub fn measure(fixture: &Fixture, section: &mut Section) -> Result<()> {
    for (name, home, flags, target) in [(
        "lived-in, --preset build",
        fixture.lived_in_home()?,
        "--preset build",
        Target::Faster(2.5),
    )] {
        let Some([mut run, baseline]) = fixture.run_and_baseline(&home, flags) else {
            section.note("missing: bwrap or prlimit, so there is no baseline");
            return Ok(());
        };
        run(&["/bin/sh", "-c", "test -d ~/notes && ! test -e ~/.ssh"])?
            .ok_or("the other home is not in force")?;
        let (ours, theirs) = (format!("run, {name}"), format!("baseline, {name}"));
        let candidates = vec![
            Candidate::new(&ours, run),
            Candidate::new(&theirs, baseline),
        ];
        time_interleaved(section, candidates, &["/bin/true"], fixture.run_length(4))?;
        section.compare(&ours, &theirs, target);
    }
    Ok(())
}
