//! Which approval an entry is about, and the mark that it leaves there.

use decision_ledger_format::{Entry, Hash, KeyedDigest, Source, Timestamp, line::is_generated};
use serde_json::json;

use super::mark::{Event, Mark};
use crate::{
    approval::request_of_uncited_run,
    arguments::{are_masked, digest_in_body},
    session::differ,
};

/// The ids of an entry, taken before masking or cutting can change them.
#[derive(Clone, Debug)]
pub struct Subject {
    /// The approval that it cites.
    pub cited: Option<Hash>,
    pub step: Option<Hash>,
    call_id: Option<Hash>,
    /// It salts every hash. Claims do not hold it and erasure takes it, so neither lets a guess at a value be tested.
    session_id: Option<String>,
    tool: Option<String>,
}

impl Subject {
    pub fn of(entry: &Entry) -> Self {
        Self {
            cited: entry.confirmation_id.as_deref().map(|id| key_of(id, None, entry)),
            step: Self::step_of(entry),
            call_id: entry.call_id.as_ref().map(|id| hash_of(&json!([entry.session_id, entry.invocation_id, id]))),
            session_id: entry.session_id.clone(),
            tool: entry.tool.clone(),
        }
    }

    pub fn step_of(entry: &Entry) -> Option<Hash> {
        Some(key_of(entry.invocation_id.as_deref()?, Some(entry.step?), entry))
    }

    /// The approval that an entry belongs to which cites none, among the marks of its step. Two calls may share a step.
    pub fn approval_among(&self, marks: &[Mark], event: &Event) -> Option<Hash> {
        let is_own_request = |mark: &&Mark| mark.event == Event::Request && !differ(mark.call_id, self.call_id);
        let mut requests = marks.iter().rev().filter(is_own_request);
        let request = match event {
            Event::Claim => request_of_uncited_run(requests, |request| request.source == Source::ToolContext),
            _ => requests.next(),
        };
        request.map(|request| request.approval)
    }

    /// `stored` is the entry as the ledger stores it, with its digests.
    pub fn mark(&self, id: String, approval: Hash, event: Event, stored: &Entry) -> Mark {
        let salted = |value: &str| hash_of(&json!([approval, self.session_id, value]));
        let salted_hmac = |hmac: &KeyedDigest| KeyedDigest {
            key_id: salted(&hmac.key_id).to_string()[..16].into(),
            digest: salted(&hmac.digest.to_string()),
        };
        Mark {
            id,
            approval,
            step: self.step.filter(|step| event == Event::Request && *step != approval),
            time: Timestamp::now(),
            event,
            source: stored.policy_source(),
            resolution: stored.resolution,
            needs_approval: stored.confirmation.as_ref().is_some_and(|confirmation| confirmation.required),
            call_id: self.call_id,
            tool: self.tool.as_deref().map(salted),
            args_digest: stored.args_digest.filter(|_| !are_masked(stored)).map(|digest| salted(&digest.to_string())),
            digest_in_body: digest_in_body(stored).map(|digest| salted(&digest.to_string())),
            args_hmac: stored.args_hmac.as_ref().map(salted_hmac),
        }
    }
}

/// An id that a client may have chosen is unique only in its own session.
fn key_of(id: &str, step: Option<u32>, entry: &Entry) -> Hash {
    match is_generated(id) {
        true => hash_of(&json!([id, step])),
        false => hash_of(&json!([id, step, entry.session_id, entry.user_id, entry.app])),
    }
}

fn hash_of(parts: &serde_json::Value) -> Hash {
    Hash::of(&[b"claim\n", parts.to_string().as_bytes()])
}
