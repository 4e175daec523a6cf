//! The calls of one session, their steps, and which of them a request or a response is about.
//!
//! A call's id is not unique: some providers name every call `call_0`. So a call is told from others with its id by its
//! agent, its branch, its tool and its arguments, and by what has become of it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use decision_ledger::format::{Entry, Hash, digest};
use decision_ledger_calls::tracker::{Call, Position, Steps, confirmation_id};
use serde_json::Value;

use super::{
    event::{Event, Part},
    request::{NODE_PREFIX, Wanted, call_that_needs_credential, shown_call},
};
use crate::values::present;

/// Only the newest so many calls with one id are considered.
const MAX_NAMESAKES: usize = 1024;

/// Names a call for as long as its history lasts. A later call has a greater one.
pub type Handle = u64;

/// Who proposed or dispatched a call.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub author: &'a str,
    pub branch: Option<&'a str>,
    pub invocation_id: &'a str,
}

impl<'a> From<Event<'a>> for Place<'a> {
    fn from(event: Event<'a>) -> Self {
        Self { author: event.author(), branch: event.branch(), invocation_id: event.invocation_id() }
    }
}

/// A call, with whatever `more` the reader of the history keeps of it.
#[derive(Default)]
pub(super) struct Known<T> {
    pub author: String,
    pub branch: Option<String>,
    pub invocation_id: String,
    pub key: String,
    /// How many calls of its invocation had its key before it.
    pub namesakes: u32,
    pub call_id: Option<String>,
    pub tool: String,
    pub args: Option<Value>,
    pub position: Position,
    pub is_long_running: bool,
    /// Whether it was proposed or answered, and has not been dispatched since.
    pub is_open: bool,
    /// That of its newest request for approval.
    pub confirmation_id: Option<String>,
    /// When it was proposed or last answered, by the history's own clock.
    touched: u64,
    /// How many different things a client has submitted for it in turn, and the last of them.
    submitted: (u32, Option<Hash>),
    pub more: T,
}

impl<T> Known<T> {
    /// The call as the tracker follows it, in a run or a session that `scope` describes.
    pub fn tracked(&self, scope: &Entry) -> Call {
        let some = |text: &String| (!text.is_empty()).then(|| text.clone());
        let mut call = Call::new(Entry {
            agent: some(&self.author).or_else(|| scope.agent.clone()),
            invocation_id: some(&self.invocation_id),
            tool: some(&self.key).map(|_| self.tool.clone()),
            call_id: self.call_id.clone(),
            args: self.args.clone(),
            confirmation_id: self.confirmation_id.clone(),
            ..scope.clone()
        });
        self.position.give_to(&mut call.about);
        call.request_id = Some(self.name());
        call
    }

    /// What tells it from the other calls of its invocation.
    pub fn name(&self) -> String {
        format!("{}#{}", self.key, self.namesakes)
    }

    fn nearness(&self, place: Place<'_>) -> (bool, bool) {
        let is_same_agent = self.author == place.author;
        (is_same_agent, is_same_agent && self.branch.as_deref() == place.branch)
    }

    fn has_args(&self, args: &Value) -> bool {
        let is_empty = |args: &Value| args.as_object().map_or(args.is_null(), |members| members.is_empty());
        self.args.as_ref().map_or(is_empty(args), |own| own == args)
    }
}

/// One of ADK's own requests.
#[derive(Clone)]
pub(super) struct Asked {
    pub call: Handle,
    pub wanted: Wanted,
    pub confirmation_id: String,
}

/// What a client's response is about.
pub(super) struct Submitted {
    pub call: Handle,
    /// `None` if it is a result for the call itself.
    pub request: Option<Asked>,
    /// How many different things were submitted for the call before.
    pub earlier: u32,
}

pub(super) struct History<T> {
    session_id: String,
    calls: BTreeMap<Handle, Known<T>>,
    by_key: HashMap<String, Vec<Handle>>,
    /// By the request's id. A later request takes the place of an earlier one.
    requests: HashMap<String, Asked>,
    /// By invocation and id. Each run of a workflow gives a node's request the same id.
    requests_of_nodes: HashMap<(String, String), Asked>,
    pub steps: HashMap<String, Steps>,
    /// For each key, the invocation that last used it and how often. An id that ADK made up is not listed.
    uses: HashMap<String, (String, u32)>,
    clock: u64,
}

impl<T: Default> History<T> {
    pub fn new(session_id: String) -> Self {
        let (calls, by_key, requests, requests_of_nodes, steps, uses) = Default::default();
        Self { session_id, calls, by_key, requests, requests_of_nodes, steps, uses, clock: 0 }
    }

    pub fn call(&mut self, handle: Handle) -> &mut Known<T> {
        self.calls.get_mut(&handle).expect("a call with a request, or whose handle is in use, is not forgotten")
    }

    /// Oldest first.
    pub fn calls(&mut self) -> impl DoubleEndedIterator<Item = (Handle, &mut Known<T>)> {
        self.calls.iter_mut().map(|(handle, known)| (*handle, known))
    }

    pub fn steps_of(&mut self, invocation_id: &str) -> &mut Steps {
        if !self.steps.contains_key(invocation_id) {
            self.steps.insert(invocation_id.into(), Steps::default());
        }
        self.steps.get_mut(invocation_id).expect("it was just added")
    }

    /// Adds a call with the next step.
    pub fn propose(&mut self, place: Place<'_>, call: Part<'_>, reply: &mut Reply) -> Handle {
        let position = self.steps_of(place.invocation_id).take_in(&mut reply.first_step);
        let handle = self.add(place, call);
        let known = self.call(handle);
        known.position = position;
        known.is_open = true;
        known.touched = *reply.time.get_or_insert(handle);
        handle
    }

    /// Adds a call whose proposal was not seen, and which therefore has no step.
    pub fn add(&mut self, place: Place<'_>, call: Part<'_>) -> Handle {
        self.clock += 1;
        let key = call.key().to_owned();
        let known = Known {
            author: place.author.into(),
            branch: place.branch.map(Into::into),
            invocation_id: place.invocation_id.into(),
            namesakes: self.count_use(&key, place.invocation_id),
            call_id: call.id.filter(|id| !id.is_empty() && !id.starts_with(NODE_PREFIX)).map(Into::into),
            tool: call.name.into(),
            args: present(call.value),
            touched: self.clock,
            key: key.clone(),
            ..Known::default()
        };
        self.calls.insert(self.clock, known);
        self.by_key.entry(key).or_default().push(self.clock);
        self.clock
    }

    /// Frees a call to which nothing can refer any more.
    pub fn forget(&mut self, handle: Handle) {
        let Some(known) = self.calls.remove(&handle) else { return };
        let handles = self.by_key.entry(known.key.clone()).or_default();
        if let Ok(position) = handles.binary_search(&handle) {
            handles.remove(position);
        }
        if handles.is_empty() {
            self.by_key.remove(&known.key);
        }
    }

    /// The call that is being dispatched, or that an agent's response is for. A response has no `args`.
    pub fn dispatched(&self, place: Place<'_>, key: &str, tool: &str, args: Option<&Value>) -> Option<Handle> {
        self.best(key, |known| {
            let has_args = args.is_some_and(|args| known.has_args(args));
            (known.tool == tool, known.is_open, known.nearness(place), has_args, known.touched)
        })
    }

    /// The workflow node with this path, which is one call in each invocation however often it is tried.
    pub fn node(&self, invocation_id: &str, key: &str) -> Option<Handle> {
        let handle = self.best(key, |known| known.invocation_id == invocation_id)?;
        (self.calls[&handle].invocation_id == invocation_id).then_some(handle)
    }

    /// Notes one of ADK's own requests. One for input is about no call, and gets one that names no tool.
    pub fn ask(&mut self, place: Place<'_>, request: Part<'_>) -> Asked {
        let wanted = Wanted::by(request);
        let call = match shown_call(request) {
            Some(shown) if shown.key().starts_with(NODE_PREFIX) => {
                let known = self.node(place.invocation_id, shown.key());
                let handle = known.unwrap_or_else(|| self.propose(place, shown, &mut Reply::default()));
                self.call(handle).tool = shown.name.into();
                handle
            }
            Some(shown) => {
                let rank = |known: &Known<T>| {
                    let is_unasked = known.confirmation_id.is_none();
                    (
                        known.nearness(place),
                        known.tool == shown.name,
                        known.touched,
                        known.has_args(shown.value),
                        is_unasked,
                    )
                };
                self.best(shown.key(), rank).unwrap_or_else(|| self.add(place, shown))
            }
            None => {
                let key = call_that_needs_credential(request);
                let known = key.and_then(|key| self.best(key, |known| (known.nearness(place), known.touched)));
                known.unwrap_or_else(|| self.add_nothing(place))
            }
        };
        let confirmation_id = confirmation_id(&self.session_id, place.invocation_id, request.id.unwrap_or_default());
        let known = self.call(call);
        known.is_open = false;
        if wanted != Wanted::Credential {
            known.confirmation_id = Some(confirmation_id.clone());
        }
        let asked = Asked { call, wanted, confirmation_id };
        if request.key().starts_with(NODE_PREFIX) {
            self.requests_of_nodes.insert((place.invocation_id.into(), request.key().into()), asked.clone());
        }
        self.requests.insert(request.key().into(), asked.clone());
        asked
    }

    /// Notes a response that a client sent. `time` is shared by those of one message, and begins as `None`.
    pub fn submit(&mut self, place: Place<'_>, response: Part<'_>, time: &mut Option<u64>) -> Submitted {
        let is_call = !response.is_adks_own() && self.by_key.contains_key(response.key());
        let of_own_run = self.requests_of_nodes.get(&(place.invocation_id.into(), response.key().into()));
        let mut request = of_own_run
            .or(self.requests.get(response.key()))
            .filter(|_| !is_call || response.key().starts_with(NODE_PREFIX))
            .cloned();
        let place = Place { author: "", ..place };
        if request.is_none() && response.is_adks_own() {
            let confirmation_id =
                confirmation_id(&self.session_id, place.invocation_id, response.id.unwrap_or_default());
            request = Some(Asked { call: self.add_nothing(place), wanted: Wanted::by(response), confirmation_id });
        }
        let call = request.as_ref().map(|request| request.call).unwrap_or_else(|| {
            let rank = |known: &Known<T>| {
                (known.tool == response.name, known.is_long_running, known.touched, known.submitted.1.is_none())
            };
            self.best(response.key(), rank).unwrap_or_else(|| self.add(place, Part { value: &Value::Null, ..response }))
        });
        self.clock += 1;
        let now = *time.get_or_insert(self.clock);
        let known = self.call(call);
        if request.is_some() {
            known.is_open = true;
            known.touched = now;
        }
        let (count, last) = &mut known.submitted;
        let said = digest(response.value).0;
        *count += u32::from(last.replace(said).is_some_and(|last| last != said));
        Submitted { call, request, earlier: *count }
    }

    fn add_nothing(&mut self, place: Place<'_>) -> Handle {
        self.add(place, Part { id: None, name: "", value: &Value::Null })
    }

    /// Of calls that rank alike, such as the twins of one reply, the first is taken.
    fn best<R: Ord>(&self, key: &str, rank: impl Fn(&Known<T>) -> R) -> Option<Handle> {
        let handles = self.by_key.get(key)?.iter().rev().take(MAX_NAMESAKES).copied();
        handles.max_by_key(|handle| (rank(&self.calls[handle]), Reverse(*handle)))
    }

    /// Returns how often the invocation has used the key before.
    fn count_use(&mut self, key: &str, invocation_id: &str) -> u32 {
        if key.starts_with("adk-") {
            return 0;
        }
        let (invocation, count) = self.uses.entry(key.into()).or_default();
        if invocation != invocation_id {
            (*invocation, *count) = (invocation_id.into(), 0);
        }
        *count += 1;
        *count - 1
    }
}

/// What the calls of one event share.
#[derive(Default)]
pub(super) struct Reply {
    first_step: Option<u32>,
    time: Option<u64>,
}
