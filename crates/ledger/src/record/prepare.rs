//! From an entry as it was reported to the line that is stored.

use std::sync::Mutex;

use super::{
    Observed, Options,
    conceal::{conceal, withhold_arguments},
    entropy::Entropy,
    fit::fit,
    meaning,
    sessions::Sessions,
};
use crate::{
    Result,
    format::{Entry, line::Unplaced},
    mask::Masker,
    parallel::lock,
};

/// What preparing needs of a recorder. No lock is held while an entry is masked or serialised.
pub(super) struct Preparer<'a> {
    pub(super) options: &'a Options,
    pub(super) masker: &'a Masker,
    pub(super) sessions: &'a Mutex<Sessions>,
    pub(super) entropy: &'a Mutex<Entropy>,
}

impl Preparer<'_> {
    /// Completes, masks and serialises the entry. `fingerprint` names a credential without giving it away.
    pub(super) fn prepare(
        &self,
        entry: &mut Entry,
        observed: Observed,
        fingerprint: impl FnOnce(&str) -> Option<String>,
    ) -> Result<Unplaced> {
        let Observed { declared, credential, mut secrets, mut handed_args, mut result, invented_tool, .. } = observed;
        if let Some(credential) = credential {
            secrets.extend(credential.secret.clone());
            entry.authority = Some(credential.authority(entry.user_id.as_deref(), fingerprint));
        }
        entry.cut.clear();
        handed_args.take_if(|handed| entry.args.as_ref() == Some(handed));
        let random = || lock(self.entropy).take();
        meaning::complete(entry, declared, self.options, random);
        entry.validate()?;

        let keeps_no_args = entry.tool.as_ref().is_some_and(|tool| self.options.mask.no_args.contains(tool));
        let withheld = if keeps_no_args { withhold_arguments(entry, &mut handed_args) } else { Vec::new() };
        let session_id = entry.session_id.clone().unwrap_or_default();
        let mut sessions = lock(self.sessions);
        if !secrets.is_empty() || !withheld.is_empty() {
            sessions.update(&session_id, |session| session.remember_secrets(secrets, withheld));
        }
        let known = sessions.get(&session_id).map(|session| session.secrets.clone());
        drop(sessions);

        let none = Default::default();
        let learnt = conceal(entry, handed_args, &mut result, self.masker, known.as_deref().unwrap_or(&none));
        if known.is_some() || !learnt.is_empty() {
            drop(known);
            lock(self.sessions).update(&session_id, |session| {
                session.remember_secrets(Vec::new(), learnt);
                result.iter().for_each(|result| session.remember_result(entry, result));
                if let Some(args) = entry.args.as_ref().filter(|_| entry.origins.is_empty()) {
                    entry.origins = session.origins(args);
                }
            });
        }
        let is_identifier = |name: &str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.:/".contains(&b));
        Ok(fit(entry, random(), !invented_tool && entry.tool.as_deref().is_none_or(is_identifier)))
    }
}
