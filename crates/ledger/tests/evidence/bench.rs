//! A ledger in a scratch directory, with its key.

use std::{
    fs,
    path::{Path, PathBuf},
};

use decision_ledger::{
    Durability, Observed, Options, Recorder, Snapshot, Trust, Verification,
    format::{Decision, Entry, Rationale, SigningKey, Timestamp, verify::Cause},
    upkeep::{Plan, Subject, plan_erasure, plan_prune},
    verify,
};
use serde_json::json;
use tempfile::TempDir;

pub struct Bench {
    scratch: TempDir,
    pub key: SigningKey,
    pub trust: Trust,
}

/// A time that grows with `tick`.
pub fn time(tick: u64) -> Timestamp {
    format!("2020-01-01T00:00:00.{tick:06}Z").parse().unwrap()
}

pub fn call(user: &str, tick: u64) -> Entry {
    Entry {
        timestamp: Some(time(tick)),
        user_id: Some(user.into()),
        model_rationale: Some(Rationale::said("Grüße, \"quoted\"\n")),
        ..Entry::about_call(Decision::ToolCall, "pay", json!({"tick": tick}))
    }
}

impl Bench {
    pub fn new() -> Self {
        let key = SigningKey::from_seed("test", &[7; 32]).unwrap();
        let trust = Trust { keys: vec![key.public().clone()], against: Vec::new() };
        Self { scratch: tempfile::tempdir().unwrap(), key, trust }
    }

    /// One closed stream, of a call for each user.
    pub fn with_calls(users: &[&str]) -> Self {
        let bench = Self::new();
        let recorder = bench.recorder();
        for (tick, user) in (0..).zip(users) {
            recorder.record(call(user, tick), Observed::default()).unwrap();
        }
        recorder.close().unwrap();
        bench
    }

    pub fn path(&self) -> &Path {
        self.scratch.path()
    }

    /// Its segments hold about three entries.
    pub fn recorder(&self) -> Recorder {
        let (key, durability) = (Some(self.key.clone()), Durability::Write);
        Recorder::new(self.path(), Options { key, durability, segment_bytes: 2000, ..Options::default() }).unwrap()
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::open(self.path()).unwrap()
    }

    /// The directory of the first stream that is not for upkeep.
    pub fn stream(&self) -> PathBuf {
        self.snapshot().streams.into_iter().find(|stream| !stream.is_upkeep()).unwrap().directory
    }

    pub fn segments(&self) -> Vec<PathBuf> {
        self.snapshot().streams.into_iter().flat_map(|stream| stream.segments).map(|segment| segment.path).collect()
    }

    pub fn text(&self) -> String {
        self.segments().iter().map(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()).collect()
    }

    pub fn verify(&self) -> Verification {
        verify(&self.snapshot(), &self.trust, |_| true, |_| {}).unwrap()
    }

    pub fn found(&self) -> Vec<(Cause, Option<u64>)> {
        self.verify().problems().map(|problem| (problem.cause, problem.seq)).collect()
    }

    pub fn erasure(&self, user: &str) -> Plan {
        plan_erasure(&self.snapshot(), &self.trust, Subject::User(user.into())).unwrap()
    }

    pub fn erase(&self, user: &str) {
        self.erasure(user).carry_out(&self.key).unwrap();
    }

    pub fn prune(&self, before: u64) {
        let plan = plan_prune(&self.snapshot(), &self.trust, time(before)).unwrap();
        assert_eq!(plan.skipped, [""; 0]);
        plan.carry_out(&self.key).unwrap();
    }
}

/// Changes the lines of a segment, each of which has its newline.
pub fn edit_lines(path: &Path, edit: impl FnOnce(&mut Vec<String>)) {
    let mut lines = fs::read_to_string(path).unwrap().split_inclusive('\n').map(String::from).collect();
    edit(&mut lines);
    fs::write(path, lines.concat()).unwrap();
}
