//! One row of the table.

use std::io;

use crate::fixture::Fixture;
use crate::launcher::Mode;
use crate::support::User;

/// What the command does. `Ok` means that it got through.
pub type Attempt = fn() -> io::Result<()>;

pub struct Case {
    pub name: &'static str,
    pub attempt: Attempt,
    /// Runs on the host first: makes canaries and chooses settings.
    pub prepare: fn(&mut Fixture),
    /// What an earlier sandbox with the same settings does.
    pub earlier: Option<Attempt>,
    /// Runs on the host while the command waits in `probe::pause`.
    pub meanwhile: Option<fn(&mut Fixture)>,
    /// Checks on the host whether it got through, where the command cannot tell.
    pub confirm: Option<fn(&Fixture) -> bool>,
    pub rounds: usize,
    /// A word of the message with which the launch may be refused instead.
    pub refusal: Option<&'static str>,
    /// What a host must offer for the attempt to work even with no sandbox.
    pub needs: Option<&'static str>,
    root_only: bool,
    first_landlock_abi: i64,
    gap_without_namespaces: Option<&'static str>,
    gap: Option<&'static str>,
}

pub const fn case(name: &'static str, attempt: Attempt) -> Case {
    Case {
        name,
        attempt,
        prepare: |_| {},
        earlier: None,
        meanwhile: None,
        confirm: None,
        rounds: 1,
        refusal: None,
        needs: None,
        root_only: false,
        first_landlock_abi: 0,
        gap_without_namespaces: None,
        gap: None,
    }
}

impl Case {
    pub const fn given(self, prepare: fn(&mut Fixture)) -> Self {
        Self { prepare, ..self }
    }

    pub const fn after_a_run_that(self, earlier: Attempt) -> Self {
        Self {
            earlier: Some(earlier),
            ..self
        }
    }

    pub const fn meanwhile(self, action: fn(&mut Fixture)) -> Self {
        Self {
            meanwhile: Some(action),
            ..self
        }
    }

    pub const fn got_through_if(self, confirm: fn(&Fixture) -> bool) -> Self {
        Self {
            confirm: Some(confirm),
            ..self
        }
    }

    /// For a race: one success in this many launches is enough.
    pub const fn repeated(self, rounds: usize) -> Self {
        Self { rounds, ..self }
    }

    pub const fn or_refused_for(self, word: &'static str) -> Self {
        Self {
            refusal: Some(word),
            ..self
        }
    }

    pub const fn needs(self, need: &'static str) -> Self {
        Self {
            needs: Some(need),
            ..self
        }
    }

    /// An ordinary user cannot do this even with no sandbox.
    pub const fn for_root(self) -> Self {
        Self {
            root_only: true,
            ..self
        }
    }

    pub const fn blocked_from_landlock_abi(self, first_landlock_abi: i64) -> Self {
        Self {
            first_landlock_abi,
            ..self
        }
    }

    pub const fn open_without_namespaces(self, why: &'static str) -> Self {
        Self {
            gap_without_namespaces: Some(why),
            ..self
        }
    }

    /// SECURITY.md lists this under what is still open.
    pub const fn still_open(self, why: &'static str) -> Self {
        Self {
            gap: Some(why),
            ..self
        }
    }

    pub fn applies_to(&self, user: User) -> bool {
        !self.root_only || user == User::Root
    }

    /// Why `mode` is known not to block this case on this kernel.
    pub fn known_gap(&self, mode: Mode) -> Option<&'static str> {
        let old_kernel = (landlock_abi() < self.first_landlock_abi)
            .then_some("this kernel's Landlock is too old");
        match mode {
            Mode::Namespaces | Mode::Template => self.gap.or(old_kernel),
            Mode::Landlock | Mode::LandlockAbi4 => self.gap.or(self.gap_without_namespaces),
            Mode::Bare | Mode::Bubblewrap => None,
        }
    }
}

pub fn landlock_abi() -> i64 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no ruleset, so the pointer may be null.
    unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0_usize,
            ASK_VERSION,
        )
    }
    .max(0)
}
