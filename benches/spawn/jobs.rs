//! What the sandbox adds to work that takes a while. Each time includes the launch.

use std::fs;

use crate::Result;
use crate::candidates::process;
use crate::fixture::{Fixture, installed, text, write};
use crate::report::{Section, Target};
use crate::timing::{Candidate, time_interleaved};

pub fn measure(fixture: &Fixture, section: &mut Section) -> Result<()> {
    let mut compare = |name: &str, flags: &str, script: &str, seconds, target| -> Result<()> {
        let (inside, outside) = (format!("{name}, inside"), format!("{name}, outside"));
        let candidates = vec![
            Candidate::new(&outside, process(Vec::new())),
            fixture.confining(&inside, fixture.run(flags))?,
        ];
        time_interleaved(
            section,
            candidates,
            &["/bin/sh", "-c", script],
            fixture.run_length(seconds),
        )?;
        section.compare(&inside, &outside, Target::Costs(target));
        Ok(())
    };
    // Before the big tree exists, which is no part of that project and has a row of its own.
    if installed("make").and(installed("cc")).is_some() {
        compare(
            "make -j2",
            "--preset build",
            &format!("make -B -j2 -C {}", make_project(fixture)?),
            17,
            1.03,
        )?;
        compare(
            "make -j2 with --trace",
            "--preset build --trace",
            &format!("make -B -j2 -C {}", make_project(fixture)?),
            10,
            1.3,
        )?;
    }
    let tree = make_tree(fixture)?;
    compare(
        "find /usr",
        "",
        if fixture.quick {
            "find /usr/bin"
        } else {
            "find /usr; test $? -le 1"
        },
        7,
        1.12,
    )?;
    if installed("git").is_some() {
        let commit = format!(
            "cd {tree} && git init -q && git add -A && git -c gc.auto=0 -c user.name=bench -c user.email=bench@example.com commit -qm tree"
        );
        process(Vec::new())(&["/bin/sh", "-c", &commit])?.ok_or("git could not commit")?;
        compare(
            "git status",
            "--memory-mb 0",
            &format!("git -C {tree} status"),
            4,
            1.05,
        )?;
    }
    pipeline(fixture, section)?;
    searches(fixture, section, &tree)
}

pub fn make_tree(fixture: &Fixture) -> Result<String> {
    let tree = fixture.work.join("tree");
    for dir in (0..fixture.size(1000)).map(|index| tree.join(format!("{}/{index}", index % 30))) {
        fs::create_dir_all(&dir)?;
        for file in 0..100 {
            fs::write(dir.join(format!("file{file}.txt")), "")?;
        }
    }
    write(&tree.join("0/.env"), "KEY=sample\n")?;
    Ok(text(&tree))
}

pub fn make_project(fixture: &Fixture) -> Result<String> {
    let project = fixture.work.join("project");
    for unit in 0..fixture.size(12) {
        let function = |index| {
            format!(
                "double f{unit}_{index}(double x) {{ for (int i = 0; i < {index}; i++) x = sin(x) + i; printf(\"%f\", x); return x; }}\n"
            )
        };
        write(
            &project.join(format!("unit{unit}.c")),
            &format!(
                "#include <math.h>\n#include <stdio.h>\n{}",
                (0..40).map(function).collect::<String>()
            ),
        )?;
    }
    write(
        &project.join("Makefile"),
        "CFLAGS = -O2 -fPIC\nlib.so: $(patsubst %.c,%.o,$(wildcard *.c))\n\tcc -shared -o $@ $^\n",
    )?;
    Ok(text(&project))
}

fn pipeline(fixture: &Fixture, section: &mut Section) -> Result<()> {
    let through = |name, middle: String| {
        let script = format!(
            "head -c {0}M /dev/zero | {middle} | wc -c | grep -qx $(({0} << 20))",
            fixture.size(1024)
        );
        let mut run = process(Vec::new());
        Candidate::new(name, Box::new(move |_| run(&["/bin/sh", "-c", &script])))
    };
    let candidates = vec![
        through("1 GiB piped, outside", "cat".into()),
        through(
            "1 GiB piped, inside",
            format!("{} run -- cat", fixture.bellglass),
        ),
    ];
    time_interleaved(section, candidates, &[], fixture.run_length(10))?;
    section.compare(
        "1 GiB piped, inside",
        "1 GiB piped, outside",
        Target::Costs(1.1),
    );
    Ok(())
}

fn searches(fixture: &Fixture, section: &mut Section, tree: &str) -> Result<()> {
    let mut hiding = fixture.run(&format!(
        "--workdir {tree} --hide-pattern .env* --hide-pattern *.pem"
    ));
    hiding(&["/bin/sh", "-c", "! grep KEY 0/.env"])?.ok_or("the pattern hid nothing")?;
    let (mut find, tree) = (process(Vec::new()), tree.to_owned());
    let find = Box::new(move |_: &[&str]| {
        find(&[
            "find", &tree, "-name", ".git", "-prune", "-o", "-name", ".env*", "-o", "-name",
            "*.pem",
        ])
    });
    let candidates = vec![
        Candidate::new("find in 100,000 files", find),
        Candidate::new("run with hide_patterns there", hiding),
        fixture.confining("run --preset build there", fixture.run("--preset build"))?,
    ];
    time_interleaved(section, candidates, &["/bin/true"], fixture.run_length(2))?;
    section.compare(
        "run with hide_patterns there",
        "find in 100,000 files",
        Target::Costs(1.5),
    );
    Ok(())
}
