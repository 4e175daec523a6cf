//! Writes a varied ledger for measurements: `synthetic DIRECTORY ENTRIES STREAMS [SEED]`.
//!
//! A seed always gives the same sessions, ids, times and arguments. Stream names and salts differ. The sessions span
//! thirty days, and about one in five hundred has something for `check` to find.

use std::{collections::VecDeque, error::Error};

use decision_ledger::{Durability, Observed, Options, Recorder, format::Entry};
use rand::prelude::*;
use serde_json::{Value, json};

const START_SECOND: i64 = 1_796_083_200;
const SPAN_MICROS: i64 = 30 * 86_400 * 1_000_000;
/// How many sessions a worker serves at once.
const INTERLEAVED: usize = 4;
const TOOLS: [&str; 6] =
    ["search_orders", "read_ticket", "lookup_customer", "update_ticket", "send_email", "issue_refund"];
const WORDS: [&str; 16] = [
    "the",
    "customer",
    "order",
    "arrived",
    "damaged",
    "so",
    "I",
    "will",
    "check",
    "policy",
    "before",
    "a",
    "refund",
    "für",
    "\"urgent\"",
    "ticket",
];

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [directory, entries, streams, seed @ ..] = arguments.as_slice() else {
        return Err("usage: synthetic DIRECTORY ENTRIES STREAMS [SEED]".into());
    };
    let (entries, streams): (u64, u64) = (entries.parse()?, streams.parse()?);
    let mut author = Author(StdRng::seed_from_u64(seed.first().map_or(Ok(0), |seed| seed.parse())?));
    let mut written = 0;
    for stream in 1..=streams {
        let recorder = Recorder::new(directory, Options { durability: Durability::Write, ..Options::default() })?;
        let end = entries * stream / streams;
        let (mut sessions, mut planned) = (vec![VecDeque::from([setup()])], written + 1);
        while written < end {
            while sessions.len() < INTERLEAVED && planned < end {
                let session = author.session(end - planned);
                planned += session.len() as u64;
                sessions.push(session);
            }
            let at =
                if written + 1 == planned || sessions[0][0].setup.is_some() { 0 } else { author.below(sessions.len()) };
            let mut entry = sessions[at].pop_front().ok_or("a session is empty")?;
            sessions.retain(|session| !session.is_empty());
            let micros =
                START_SECOND * 1_000_000 + (i128::from(SPAN_MICROS) * i128::from(written) / i128::from(entries)) as i64;
            entry.timestamp = Some(jiff::Timestamp::from_microsecond(micros)?.into());
            let result = entry.status.map(|_| json!({"ok": true, "rows": author.below(1000)}));
            recorder.record(entry, Observed { result, ..Observed::default() })?;
            written += 1;
        }
        recorder.close()?;
    }
    Ok(())
}

fn entry(parts: &[&Value]) -> Entry {
    let members = parts.iter().filter_map(|part| part.as_object()).flat_map(Clone::clone);
    serde_json::from_value(Value::Object(members.collect())).expect("the parts are fields of an entry")
}

fn setup() -> Entry {
    let guards = ["egress_guard", "spend_limit"].map(|name| json!({"name": name, "source": "plugin"}));
    let setup = json!({"framework_version": "2.17.1", "model": "gemini-2.5-flash", "guards": guards, "tools": TOOLS});
    let agent = json!({"framework": "adk", "app": "shop", "agent": "support", "setup_id": "5e70a1b2c3d4e5f6"});
    entry(&[&agent, &json!({"kind": "setup", "setup": setup})])
}

struct Author(StdRng);

impl Author {
    fn below(&mut self, limit: usize) -> usize {
        self.0.random_range(0..limit)
    }

    fn hex(&mut self) -> String {
        format!("{:032x}", self.0.random::<u128>())
    }

    fn uuid(&mut self) -> String {
        let hex = self.hex();
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    }

    fn prose(&mut self, most_words: usize) -> String {
        (0..=self.below(most_words)).map(|_| WORDS[self.below(WORDS.len())]).collect::<Vec<_>>().join(" ")
    }

    /// At most `room` entries, and no call is cut short for it.
    fn session(&mut self, room: u64) -> VecDeque<Entry> {
        let user = format!("user-{}", self.below(50_000));
        let mut shared = json!({"framework": "adk", "session_id": self.uuid(), "user_id": user});
        let (mut entries, mut step) = (VecDeque::new(), 0);
        for _ in 0..=self.below(12) {
            if step == 0 || self.below(3) == 0 {
                (shared["invocation_id"], shared["trace_id"]) =
                    (format!("e-{}", self.uuid()).into(), self.hex().into());
                step = 0;
            }
            step += 1;
            shared["step"] = step.into();
            match room - entries.len() as u64 {
                0 => break,
                left => entries.extend(self.call(&mut shared, left < 4)),
            }
        }
        entries
    }

    fn call(&mut self, shared: &mut Value, must_be_short: bool) -> Vec<Entry> {
        let tool = if must_be_short {
            "send_email"
        } else {
            TOOLS[self.below(TOOLS.len() * 3) % TOOLS.len().min(4 + self.below(4))]
        };
        (shared["tool"], shared["span_id"]) = (tool.into(), self.hex()[..16].into());
        let mut args = match tool {
            "send_email" => {
                json!({"to": format!("customer{}@example.com", self.below(100_000)), "body": self.prose(40)})
            }
            "issue_refund" => json!({"order": format!("A-{}", self.below(1_000_000)), "amount": 1 + self.below(900)}),
            _ => json!({"query": self.prose(6), "limit": self.below(50)}),
        };
        let checks =
            |last: &str| json!([{"by": "spend_limit", "verdict": "passed"}, {"by": "egress_guard", "verdict": last}]);
        let authority = match tool {
            "send_email" | "update_ticket" => {
                json!({"mode": "user-auth", "basis": "observed", "principal": shared["user_id"]})
            }
            _ => json!({"mode": "agent-auth", "basis": "observed", "principal": "support@shop.iam.example.com"}),
        };
        let said = (self.below(2) == 0).then(|| self.prose(30));
        let mut decided = json!({
            "app": "shop", "agent": "support", "setup_id": "5e70a1b2c3d4e5f6", "call_id": format!("adk-{}", self.uuid()),
            "attempt_id": self.hex(), "checks": checks("passed"), "authority": authority, "model_rationale": {"text": said},
        });
        let mut entries = Vec::new();
        if must_be_short || (tool == "send_email" && self.below(3) == 0) {
            let rule = ["outside_domain", "personal_data", "rate_limit"][self.below(3)];
            let policy = json!({"source": "plugin", "by": "egress_guard", "rule": rule, "location": "guards.py:41"});
            let refusal =
                json!({"decision": "tool_refused", "policy": policy, "checks": checks("stopped"), "args": args});
            return vec![entry(&[shared, &decided, &refusal])];
        }
        if tool == "issue_refund" {
            decided["confirmation_id"] = self.hex().into();
            entries.push(entry(&[shared, &decided, &json!({"decision": "confirmation_required", "args": args})]));
            let resolution = match self.below(50) {
                0 => return entries,
                1..6 => "rejected",
                _ => "approved",
            };
            let approver = ["dana", "lee", "priya", "sam"][self.below(4)];
            decided["confirmation"] = json!({"resolution": resolution, "approver": approver});
            let answer = json!({"decision": "confirmation_resolved", "attempt_id": null, "checks": null, "model_rationale": null});
            entries.push(entry(&[shared, &decided, &answer]));
            (decided["attempt_id"], decided["policy"]) = (self.hex().into(), json!({"source": "confirmation"}));
            if resolution == "rejected" {
                entries.push(entry(&[shared, &decided, &json!({"decision": "tool_refused", "args": args})]));
                return entries;
            }
            if self.below(400) == 0 {
                (args["amount"], decided["checks"]) = (9000.into(), checks("changed"));
            }
        }
        entries.push(entry(&[
            shared,
            &decided,
            &json!({"decision": "tool_call", "evidence": "entered", "args": args}),
        ]));
        let outcome = match self.below(5000) {
            0 => return entries,
            1..100 => {
                json!({"kind": "outcome", "status": "raised", "error": "TimeoutError: the service did not answer"})
            }
            _ => json!({"kind": "outcome", "status": "returned"}),
        };
        entries.push(entry(&[shared, &outcome, &json!({"attempt_id": decided["attempt_id"]})]));
        entries
    }
}
