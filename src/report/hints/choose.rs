//! Tries the hints in order.

use super::context::HintContext;
use super::hint::Hint;
use super::limits::programs;
use crate::api::outcome::Outcome;
use crate::stdio::tee::TAIL_BYTES;

impl HintContext<'_> {
    /// The hint that follows from the way a command ended. `lost_parent` says that init or its subreaper was killed.
    pub(crate) fn for_ending(&self, outcome: &Outcome, lost_parent: bool) -> Option<String> {
        let hint = match self.limit_reached(outcome.reason) {
            None if lost_parent => Some(Hint::ParentKilled),
            None if !outcome.denied_hosts.is_empty() && self.policy.denies_hosts => {
                Some(Hint::HostsDeniedOrUnlisted(outcome.denied_hosts.clone()))
            }
            None if !outcome.denied_hosts.is_empty() => {
                Some(Hint::HostsDenied(outcome.denied_hosts.clone()))
            }
            hint => hint,
        };
        hint.map(|hint| hint.to_string())
    }

    /// The policy's warnings about the programs that the command names.
    pub(crate) fn tool_warnings(&self) -> impl Iterator<Item = String> {
        let is_named = |name: &&str| programs(self.words).iter().any(|program| program == name);
        let named = self
            .policy
            .tool_warnings
            .iter()
            .filter(move |found| found.programs.iter().any(is_named));
        named.map(|found| found.warning.to_string())
    }

    /// For a sandbox that the watchdog ended because it could not take a sample.
    pub(crate) fn for_unwatched(&self, cause: nix::errno::Errno) -> String {
        Hint::Unwatched(cause).to_string()
    }

    /// If `outcome` has no hint yet, adds the one that the end of the command's stderr suggests.
    pub(crate) fn add_hint(&self, outcome: &mut Outcome, errors: &[u8]) {
        if outcome.hint.is_some() {
            return;
        }
        let errors = String::from_utf8_lossy(&errors[errors.len().saturating_sub(TAIL_BYTES)..]);
        let denial = if outcome.success() {
            self.git_config_unsaved(&errors)
        } else {
            self.access_denied(&errors)
        };
        if let Some(hint) = denial {
            outcome.hint = Some(hint.to_string());
        } else if !outcome.success() {
            let errors = errors.to_lowercase();
            outcome.hint = self
                .unmapped_id(&errors)
                .or_else(|| self.limit_suspected(outcome, &errors))
                .map(|hint| hint.to_string());
        }
    }
}
