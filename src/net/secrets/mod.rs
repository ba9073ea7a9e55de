//! Secrets that a command can use and cannot see. The proxy ends TLS for their hosts alone, and swaps placeholders for values.

mod body;
pub(super) mod exchange;
mod pump;
mod scrub;
mod trust;
pub(super) mod value;

use std::ffi::{OsStr, OsString};
use std::io;
use std::sync::Arc;

use super::error::NetworkError;
use super::transport::socket::Socket;
use super::transport::stop::StopSignal;
use crate::host::Environment;
use crate::settings::network::{Endpoint, Secret};
use exchange::Exchange;
use pump::Peer;
use trust::Trust;
use value::SecretValue;

/// One sandbox's. It has no `Debug`, so that no message can print a value.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Option<Arc<(Vec<SecretValue>, Trust)>>);

// Released types that hold this are unwind safe. All that changes in it is a cache of whole values.
impl std::panic::RefUnwindSafe for Secrets {}
impl std::panic::UnwindSafe for Secrets {}

impl Secrets {
    pub(super) fn load(
        secrets: &[Secret],
        caller_env: &[(OsString, OsString)],
    ) -> Result<Self, NetworkError> {
        if secrets.is_empty() {
            return Ok(Self(None));
        }
        let values = secrets
            .iter()
            .map(|secret| SecretValue::load(secret, caller_env))
            .collect::<Result<_, _>>()?;
        let failed = |cause: io::Error| NetworkError::Secret {
            secret: "`secrets`".into(),
            problem: cause.to_string(),
        };
        Ok(Self(Some(Arc::new((
            values,
            Trust::new(caller_env).map_err(failed)?,
        )))))
    }

    fn values(&self) -> &[SecretValue] {
        self.0.as_ref().map_or(&[], |loaded| &loaded.0)
    }

    /// Whether a variable would replace a placeholder, or holds a value under another name.
    pub(crate) fn would_show(&self, name: &OsStr, text: &OsStr) -> bool {
        self.values()
            .iter()
            .any(|secret| *name == *secret.name || secret.is_in(text.as_encoded_bytes()))
    }

    pub(crate) fn conceal_in(&self, environment: &mut Environment) {
        environment.retain(|name, text| !self.would_show(name, text));
        let aliases = self
            .values()
            .iter()
            .flat_map(|secret| secret.aliases.iter().map(move |alias| (alias, secret)));
        // A secret's own name wins over another's alias.
        for (name, secret) in
            aliases.chain(self.values().iter().map(|secret| (&secret.name, secret)))
        {
            environment.insert(name.into(), secret.placeholder.clone().into());
        }
    }

    pub(super) fn point_to_trust_files(&self, environment: &mut Environment) {
        self.0
            .iter()
            .for_each(|_| trust::point_to_files(environment));
    }

    pub(super) fn trust_files(&self) -> Vec<(&'static str, Vec<u8>)> {
        self.0
            .as_ref()
            .map_or(Vec::new(), |loaded| loaded.1.files())
    }

    pub(super) fn has_any_for(&self, target: &Endpoint) -> bool {
        self.values()
            .iter()
            .any(|secret| secret.hosts.lists(target))
    }

    /// Serves a connection to a host that has a secret.
    pub(super) fn intercept(
        &self,
        client: Socket,
        server: Socket,
        target: &Endpoint,
        is_tls: bool,
        stop: &StopSignal,
    ) -> io::Result<()> {
        let (values, trust) = &**self.0.as_ref().ok_or(io::ErrorKind::InvalidInput)?;
        let (to_client, to_server) = is_tls
            .then(|| trust.connections(&target.host))
            .transpose()?
            .unzip();
        pump::run(
            Peer::new(client, to_client),
            Peer::new(server, to_server),
            Exchange::new(values, target, is_tls),
            stop,
        )
    }
}
