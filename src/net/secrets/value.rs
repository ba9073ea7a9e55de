//! Fetches a secret's value, and puts it in the place of its placeholder.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;

use crate::net::error::NetworkError;
use crate::net::proxy::rules::allow_list::AllowList;
use crate::settings::network::{Secret, SecretSource};

const MAX_BYTES: u64 = 16 << 10;
/// A shorter value would be found in other variables by chance.
const MIN_RECOGNIZED: usize = 8;

pub(in crate::net) struct SecretValue {
    pub(in crate::net) name: String,
    pub(in crate::net) aliases: Vec<String>,
    pub(in crate::net) hosts: AllowList,
    pub(in crate::net) placeholder: String,
    pub(in crate::net) value: Vec<u8>,
}

fn fetch(secret: &Secret, caller_env: &[(OsString, OsString)]) -> Result<Vec<u8>, String> {
    let mut value = Vec::new();
    match &secret.source {
        // The engine has run the command, and passes its output as the variable.
        SecretSource::Variable | SecretSource::Command(_) => {
            let found = caller_env.iter().find(|(name, _)| *name == *secret.name);
            value.extend(
                found
                    .ok_or("its variable is not set; export it, or leave the secret out")?
                    .1
                    .as_bytes(),
            );
        }
        SecretSource::File(path) => {
            let read = std::fs::File::open(path)
                .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut value));
            read.map_err(|cause| {
                format!("cannot read {path:?}: {cause}; check its path and permissions")
            })?;
        }
    }
    let value = value
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&value)
        .trim_ascii();
    if value.is_empty() || value.len() as u64 > MAX_BYTES || value.iter().any(u8::is_ascii_control)
    {
        return Err("its value is empty, over 16 KiB or more than one line, so no header can carry it; check where it comes from".into());
    }
    Ok(value.into())
}

impl SecretValue {
    pub(super) fn load(
        secret: &Secret,
        caller_env: &[(OsString, OsString)],
    ) -> Result<Self, NetworkError> {
        let Secret {
            name,
            aliases,
            hosts,
            placeholder,
            ..
        } = secret.clone();
        let value = fetch(secret, caller_env).map_err(|problem| {
            // A shell makes a value of `$NAME@HOST`.
            let is_name =
                !name.contains(char::is_lowercase) && name.split('_').all(|word| word.len() < 14);
            let secret = if is_name {
                format!("the secret {name}")
            } else {
                "a secret (its name looks like a value, so is not shown; write NAME, not `$NAME`)"
                    .into()
            };
            NetworkError::Secret { secret, problem }
        })?;
        Ok(Self {
            name,
            aliases,
            hosts: AllowList(hosts),
            placeholder,
            value,
        })
    }

    pub(super) fn is_in(&self, text: &[u8]) -> bool {
        self.value.len() >= MIN_RECOGNIZED && memmem::find(text, &self.value).is_some()
    }

    /// A header's value with the secret in it, also inside a Basic login.
    pub(super) fn put_in(&self, header: Vec<u8>) -> Vec<u8> {
        let encoded = header
            .split_at_checked(6)
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"basic "));
        match encoded.and_then(|(_, login)| BASE64_STANDARD.decode(login.trim_ascii()).ok()) {
            Some(login) => format!("Basic {}", BASE64_STANDARD.encode(self.replace(&login))).into(),
            None => self.replace(&header),
        }
    }

    /// Only the first, so that a header cannot grow without bound.
    fn replace(&self, text: &[u8]) -> Vec<u8> {
        match memmem::find(text, self.placeholder.as_bytes()) {
            Some(at) => [
                &text[..at],
                &self.value,
                &text[at + self.placeholder.len()..],
            ]
            .concat(),
            None => text.into(),
        }
    }
}
