//! The last step before settings are used.

use std::io::Read;

use super::choices::Profile;
use super::data::Settings;
use super::network::HostPattern;
use super::network::SecretSource;
use crate::error::{Error, Result};

impl Settings {
    /// With presets applied, absolute paths, and the hosts that secrets and `deny_hosts` imply.
    pub(crate) fn completed(self) -> Result<Self> {
        let mut settings = self.with_presets()?.with_absolute_paths()?;
        let network = &mut settings.network;
        let is_unset = |name: &str| std::env::var_os(name).is_none_or(|value| value.is_empty());
        network.secrets.retain(|secret| {
            !(secret.is_optional
                && secret.source == SecretSource::Variable
                && is_unset(&secret.name))
        });
        let is_open = settings.profile == Profile::Network;
        if !network.secrets.is_empty() || (is_open && !network.deny_hosts.is_empty()) {
            let hosts = network
                .allow_hosts
                .get_or_insert_with(|| Vec::from_iter(is_open.then(HostPattern::any)));
            hosts.extend(
                network
                    .secrets
                    .iter()
                    .flat_map(|secret| secret.hosts.clone()),
            );
        }
        // One for all of a `Sandbox`'s commands, which may pass it to each other.
        for secret in &mut network.secrets {
            let mut random = [0; 16];
            let read = std::fs::File::open("/dev/urandom")
                .and_then(|mut file| file.read_exact(&mut random));
            read.map_err(Error::during("read random bytes"))?;
            secret.placeholder = format!("bellglass_{:032x}", u128::from_ne_bytes(random));
        }
        Ok(settings)
    }
}
