//! Options' values, spelt in any way that C's `strtol` takes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::misuse::Misuse;

/// A whole number that is not negative. White space and a sign may come first.
fn number(text: &OsStr, radix: u32) -> Option<u64> {
    let text = text
        .to_str()?
        .trim_start_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']);
    i64::from_str_radix(text, radix).ok()?.try_into().ok()
}

/// Splits off the prefix by which C marks hexadecimal and octal digits.
fn digits_and_radix(text: &str) -> (&str, u32) {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => (digits, 16),
        None if text.starts_with('0') => (text, 8),
        None => (text, 10),
    }
}

/// A descriptor, uid or gid, as `what` says.
pub(super) fn identifier(text: &OsStr, what: &'static str) -> Result<i32, Misuse> {
    number(text, 10)
        .and_then(|number| number.try_into().ok())
        .ok_or_else(|| Misuse::Invalid {
            what,
            text: text.into(),
        })
}

pub(super) fn mode(text: &OsStr, option: &'static str) -> Result<u32, Misuse> {
    number(text, 8)
        .filter(|mode| *mode <= 0o7777)
        .map(|mode| mode as u32)
        .ok_or(Misuse::BadMode { option })
}

pub(super) fn size(text: &OsStr) -> Result<u64, Misuse> {
    let (digits, radix) = digits_and_radix(text.to_str().unwrap_or_default());
    match u64::from_str_radix(digits, radix) {
        Ok(size) if size == 0 || digits.starts_with('+') => Err(Misuse::BadSize),
        Ok(size) if size > i64::MAX as u64 => Err(Misuse::HugeSize),
        parsed => parsed.map_err(|_| Misuse::BadSize),
    }
}

/// The mask for `ALL`, or for one capability by name or number.
pub(super) fn capabilities(text: &OsStr) -> Result<u64, Misuse> {
    let name = text.to_str().unwrap_or_default().to_ascii_uppercase();
    let (digits, radix) = digits_and_radix(&name);
    let mask = match u32::from_str_radix(digits, radix) {
        _ if name == "ALL" => Some(u64::MAX),
        Ok(number) if !digits.starts_with('+') => 1u64.checked_shl(number),
        _ => name
            .parse::<caps::Capability>()
            .ok()
            .map(|capability| capability.bitmask()),
    };
    mask.ok_or_else(|| Misuse::UnknownCapability(text.into()))
}

pub(super) fn variable<'text>(
    name: &'text OsStr,
    call: &'static str,
) -> Result<&'text OsStr, Misuse> {
    if name.is_empty() || name.as_bytes().contains(&b'=') {
        Err(Misuse::BadVariable { call })
    } else {
        Ok(name)
    }
}
