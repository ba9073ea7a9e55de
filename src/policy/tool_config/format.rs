//! The kinds of config file.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Syntax {
    /// `key=value`, with sections.
    Ini,
    /// Java's properties.
    Properties,
    /// Yarn 1's `key "value"`.
    Yarn,
    Git,
    Yaml,
    Toml,
    Maven,
}

impl Syntax {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ini | Self::Properties | Self::Yarn => "UTF-8 text",
            Self::Git => "git's configuration",
            Self::Yaml => "YAML",
            Self::Toml => "TOML",
            Self::Maven => "XML",
        }
    }
}

/// A tool's kind of config file.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub(crate) syntax: Syntax,
    /// The keys that are carried over, with spaces between them. See `keys`.
    pub(crate) keys: &'static str,
    /// The programs that read it.
    pub(crate) programs: &'static [&'static str],
}
