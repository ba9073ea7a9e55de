//! The `secrets` setting. No message here repeats what was given, which may be the value by mistake.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use super::network::{HostPattern, Secret, SecretSource, SpecError};
use super::value::{BadValue, Value, ValueResult};

impl Secret {
    pub(super) fn read(value: &Value) -> ValueResult<Self> {
        let mut secret = Self::default();
        let mut hosts = Vec::new();
        match value {
            Value::Text(text) => {
                let (name, list) = text
                    .to_str()
                    .and_then(|text| text.trim().split_once('@'))
                    .ok_or(SpecError::Secret)?;
                secret.name = name.into();
                hosts.extend(list.split(',').map(OsString::from));
            }
            Value::Table(fields) => {
                for (name, field) in fields {
                    secret
                        .read_field(name.as_bytes(), field, &mut hosts)
                        .map_err(|_| SpecError::Secret)?;
                }
            }
            _ => return Err(SpecError::Secret.into()),
        }
        let is_plain = |name: &String| {
            !name.is_empty()
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        if secret.name.contains('=') {
            return Err(SpecError::SecretValue.into());
        } else if !is_plain(&secret.name)
            || !secret.aliases.iter().all(is_plain)
            || hosts.is_empty()
        {
            return Err(SpecError::Secret.into());
        }
        for host in hosts {
            let parsed = HostPattern::parse_with_groups(&host);
            secret.hosts.extend(parsed.map_err(|_| {
                if host.as_bytes().contains(&b'=') {
                    SpecError::SecretValue
                } else {
                    SpecError::Secret
                }
            })?);
        }
        if secret.hosts.iter().any(HostPattern::is_any) {
            Err(SpecError::SecretForAny.into())
        } else {
            Ok(secret)
        }
    }

    fn read_field(
        &mut self,
        name: &[u8],
        field: &Value,
        hosts: &mut Vec<OsString>,
    ) -> ValueResult<()> {
        let has_source = self.source != SecretSource::Variable;
        match (name, field) {
            (b"name", _) => self.name = field.text()?.to_string_lossy().into(),
            (b"hosts", _) => *hosts = field.clone().each(Value::text)?,
            (b"aliases", _) => {
                self.aliases = field
                    .clone()
                    .each(|name| Ok(name.text()?.to_string_lossy().into()))?
            }
            (b"optional", _) => self.is_optional = field.boolean()?,
            (b"file", _) if !has_source => self.source = SecretSource::File(field.path()?),
            (b"command", Value::Text(line)) if !has_source => {
                self.source = SecretSource::Command(vec!["sh".into(), "-c".into(), line.clone()])
            }
            (b"command", Value::List(words)) if !has_source && !words.is_empty() => {
                self.source = SecretSource::Command(
                    words.iter().map(Value::text).collect::<ValueResult<_>>()?,
                )
            }
            _ => return Err(BadValue::Network(SpecError::Secret)),
        }
        Ok(())
    }

    /// A name that comes again gets the hosts of both, and the later source if that names one.
    pub(super) fn add_to(mut self, secrets: &mut Vec<Self>) {
        if let Some(earlier) = secrets
            .extract_if(.., |earlier| earlier.name == self.name)
            .next()
        {
            self.hosts.splice(..0, earlier.hosts);
            self.aliases.extend(earlier.aliases);
            if self.source == SecretSource::Variable {
                self.source = earlier.source;
            }
        }
        secrets.push(self);
    }

    pub(super) fn to_value(&self) -> Value {
        let hosts = self
            .hosts
            .iter()
            .map(|host| Value::Text(host.to_string().into()));
        let mut fields = vec![
            ("name".into(), Value::Text(self.name.clone().into())),
            ("hosts".into(), Value::List(hosts.collect())),
        ];
        fields.extend(
            self.is_optional
                .then(|| ("optional".into(), Value::Bool(true))),
        );
        if !self.aliases.is_empty() {
            let aliases = self.aliases.iter().map(|name| Value::Text(name.into()));
            fields.push(("aliases".into(), Value::List(aliases.collect())));
        }
        fields.extend(match &self.source {
            SecretSource::Variable => None,
            SecretSource::File(path) => Some(("file".into(), Value::Text(path.into()))),
            SecretSource::Command(words) => Some((
                "command".into(),
                Value::List(words.iter().cloned().map(Value::Text).collect()),
            )),
        });
        Value::Table(fields)
    }
}
