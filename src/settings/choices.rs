//! The settings that are one of a few words.

use std::fmt;
use std::path::PathBuf;

/// A setting whose values are words.
pub(crate) trait Choice: Copy + 'static {
    const WORDS: &'static [&'static str];
    const VALUES: &'static [Self];
}

macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)*
        }

        impl Choice for $name {
            const WORDS: &'static [&'static str] = &[$($word),*];
            const VALUES: &'static [Self] = &[$(Self::$variant),*];
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(Self::WORDS[*self as usize])
            }
        }
    };
}

choice! {
    /// Whether the working directory is writable and the host's network is reachable.
    Profile {
        /// A read-only working directory, and only loopback.
        Restricted = "restricted",
        /// A writable working directory, and only loopback.
        Workspace = "workspace",
        /// A writable working directory, and the host's network.
        #[default]
        Network = "network",
    }
}

choice! {
    /// A set of defaults. Settings that are given win over it.
    Preset {
        /// Small per-process limits.
        #[default]
        Classic = "classic",
        /// Whole-tree limits, private caches and a protected git directory, for compilers and package managers.
        Build = "build",
    }
}

choice! {
    /// Which entries of HOME are left out unless they are allowed.
    HomeDeny {
        /// Those whose names start with a dot.
        #[default]
        Dot = "dot",
        /// Every one.
        All = "all",
        /// None. Credential stores are still hidden.
        Off = "off",
    }
}

choice! {
    /// What a command may do with the host's package caches.
    Caches {
        /// Read them.
        #[default]
        ReadOnly = "read-only",
        /// Read and write them, while the host's copies never change.
        Private = "private",
        /// The same, and the writes last for this working directory.
        Persistent = "persistent",
    }
}

choice! {
    /// Whether Landlock is applied as a second layer, in addition to the mounts.
    Landlock {
        /// Never.
        Off = "off",
        /// As far as the kernel allows.
        #[default]
        Auto = "auto",
        /// With its file rules, or the command does not start.
        Required = "required",
    }
}

choice! {
    /// Which kernel mechanisms isolate the command.
    Isolation {
        /// Namespaces, plus Landlock and seccomp.
        #[default]
        Namespaces = "namespaces",
        /// Landlock and seccomp alone, which is weaker, for hosts that refuse user namespaces.
        Landlock = "landlock",
        /// Namespaces where the host allows them, else Landlock with a warning.
        Auto = "auto",
    }
}

/// What a command finds at `/`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Root {
    /// The host's whole file system, read-only.
    #[default]
    Host,
    /// Only the host's system directories, and an empty HOME.
    Minimal,
    /// An unpacked image, read-only, and an empty HOME.
    Directory(PathBuf),
}
