//! Other tools' config files, reduced to the settings that cannot hold a secret. Nothing here reads the host.

mod filter;
mod format;
pub(crate) mod keys;
mod lines;
mod maven;
#[cfg(test)]
mod tests;
mod trees;

use filter::Filter;
pub(crate) use filter::Filtered;
pub(crate) use format::Format;
use format::Syntax;

/// No such file is larger, apart from a bundle of certificates.
pub(crate) const MAX_BYTES: u64 = 1 << 20;

impl Format {
    /// None if it cannot be parsed. A proxy is of use only on the host's network.
    pub(crate) fn filter(&self, bytes: &[u8], keeps_proxies: bool) -> Option<Filtered> {
        let text = str::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains('\0'))?
            .trim_start_matches('\u{feff}');
        let mut filter = Filter::new(self.keys, keeps_proxies);
        let content = match self.syntax {
            Syntax::Ini => lines::ini(text, &mut filter),
            Syntax::Properties => lines::properties(text, &mut filter),
            Syntax::Yarn => lines::yarn(text, &mut filter),
            Syntax::Git => lines::git(text, &mut filter)?,
            Syntax::Yaml => trees::yaml(text, &mut filter)?,
            Syntax::Toml => trees::toml(text, &mut filter)?,
            Syntax::Maven => maven::settings(text, &mut filter)?,
        };
        Some(filter.finish(content))
    }
}

/// The certificates of a PEM file, without the keys and the comments that it may also hold.
pub(crate) fn certificates(bytes: &[u8]) -> Vec<u8> {
    let (mut kept, mut is_inside) = (Vec::new(), false);
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        if line.trim_ascii().starts_with(b"-----BEGIN") {
            is_inside = line.trim_ascii().ends_with(b" CERTIFICATE-----");
        }
        if is_inside {
            kept.extend(line);
        }
        is_inside &= !line.trim_ascii().starts_with(b"-----END");
    }
    kept
}
