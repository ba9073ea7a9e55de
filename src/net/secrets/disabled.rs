//! What stands for this module in a build without the `secrets` feature.

use std::ffi::{OsStr, OsString};
use std::io;

use super::error::NetworkError;
use super::transport::socket::Socket;
use super::transport::stop::StopSignal;
use crate::host::Environment;
use crate::settings::network::{Endpoint, Secret};

/// It is always empty.
#[derive(Clone, Default)]
pub(crate) struct Secrets(());

impl Secrets {
    pub(super) fn load(
        secrets: &[Secret],
        _: &[(OsString, OsString)],
    ) -> Result<Self, NetworkError> {
        let problem = "this build has no TLS; turn on the cargo feature `secrets`".into();
        secrets
            .is_empty()
            .then(Self::default)
            .ok_or(NetworkError::Secret {
                secret: "`secrets`".into(),
                problem,
            })
    }

    pub(crate) fn would_show(&self, _: &OsStr, _: &OsStr) -> bool {
        false
    }

    pub(crate) fn conceal_in(&self, _: &mut Environment) {}

    pub(super) fn point_to_trust_files(&self, _: &mut Environment) {}

    pub(super) fn trust_files(&self) -> Vec<(&'static str, Vec<u8>)> {
        Vec::new()
    }

    pub(super) fn has_any_for(&self, _: &Endpoint) -> bool {
        false
    }

    pub(super) fn intercept(
        &self,
        _: Socket,
        _: Socket,
        _: &Endpoint,
        _: bool,
        _: &StopSignal,
    ) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
