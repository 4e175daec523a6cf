//! One run of an ADK runner, as the plugin sees it.
//!
//! An answer may reach a process that never saw the request, so links and steps are rebuilt from the session's events.

use std::collections::HashSet;

use decision_ledger::{
    format::{Basis, Entry, Rationale, Status},
    random_id,
};
use decision_ledger_calls::tracker::{Call, Ending, Report, Request, Settings, Start, Steps};
use serde_json::Value;

use super::{
    event::{CODE_EXECUTION, Event, Part, provider_run, reported_run},
    history::{Handle, History, Known, Place, Reply},
    pauses::{Pause, Pauses},
    request::{NODE_PREFIX, Wanted, read_request, shown_call},
    result::is_about_approval,
    submission::Submission,
};
use crate::values::time;

#[derive(Default)]
struct InRun {
    /// This run has seen it in an event, and has not dispatched it yet.
    is_fresh: bool,
    /// It was dispatched before its event, as in a live session.
    awaits_event: bool,
    has_paused: bool,
    rationale: Option<Rationale>,
}

/// A call as ADK hands it to its guards.
pub struct Dispatch<'a> {
    pub agent: &'a str,
    pub branch: Option<&'a str>,
    pub call_id: Option<&'a str>,
    pub tool: &'a str,
    pub args: Value,
    /// The path of the workflow node, if the tool is one.
    pub node_path: Option<&'a str>,
}

pub struct Placed {
    pub handle: Handle,
    pub call: Call,
    /// Whether it was proposed before the reply that the model has just given.
    pub is_resumed: bool,
}

pub struct Live {
    /// What all its entries have.
    scope: Entry,
    history: History<InRun>,
    /// The requests that a remote agent has passed on. It sends each twice.
    relayed: HashSet<String>,
}

impl Live {
    pub fn new(scope: Entry) -> Self {
        Self { history: History::new(scope.session_id.clone().unwrap_or_default()), scope, relayed: HashSet::new() }
    }

    /// For an invocation whose first events the session was loaded without.
    pub fn lacks_beginning(&mut self, invocation_id: &str) {
        *self.history.steps_of(invocation_id) = Steps::without_beginning();
    }

    /// Reads an event that the session holds, and gives what a client submitted in it.
    pub fn recall(&mut self, event: &Value, tool_nodes: &HashSet<String>, context: &Entry) -> Vec<Submission> {
        let (event, mut reply) = (Event(event), Reply::default());
        let place = Place::from(event);
        if event.is_from_client() {
            let mut found = self.submissions(event, place, context);
            found.iter_mut().for_each(|submission| submission.found_at = time(&event.0["timestamp"]));
            return found;
        }
        for _ in event.provider_calls() {
            self.history.steps_of(place.invocation_id).take();
        }
        let node_name = |path: &str| path.rsplit('/').next()?.split('@').next().map(String::from);
        if let Some(path) =
            event.node_path().filter(|path| node_name(path).is_some_and(|name| tool_nodes.contains(&name)))
        {
            self.find_node(place, path, "");
        }
        for call in event.calls() {
            if call.is_adks_own() {
                let asked = self.history.ask(place, call);
                self.history.call(asked.call).more.has_paused = true;
            } else if !self.is_sent_again(event, place, call) {
                let handle = self.history.propose(place, call, &mut reply);
                self.history.call(handle).is_long_running = event.is_long_running(call);
            }
        }
        for response in event.responses().filter(|response| !response.is_adks_own()) {
            if let Some(handle) = self.history.dispatched(place, response.key(), response.name, None) {
                self.history.call(handle).is_open = false;
            }
        }
        Vec::new()
    }

    /// Takes up what this process knows of the recalled calls that waited. A session does not always show their order.
    pub fn refine(&mut self, pauses: &Pauses) {
        let mut counts = Vec::new();
        for (_, known) in self.history.calls().filter(|(_, known)| !known.tool.is_empty()) {
            let pause = pauses.get(&pause_key(&self.scope, known));
            counts.push((known.invocation_id.clone(), pause.map(|pause| pause.count)));
            if let Some(pause) = pause {
                known.position = pause.position;
                known.more.rationale = pause.rationale.clone();
            }
        }
        for (position, (invocation_id, count)) in counts.iter().enumerate() {
            let Some(count) = *count else { continue };
            let is_last = counts[position + 1..].iter().all(|(later, _)| later != invocation_id);
            let steps = self.history.steps_of(invocation_id);
            if steps.count().map_or(is_last, |known| known < count) {
                *steps = Steps::after(count);
            }
        }
    }

    /// What the client submitted in the message that begins the run.
    pub fn message(&mut self, message: &Value, context: &Entry) -> Vec<Submission> {
        let invocation_id = self.scope.invocation_id.clone().unwrap_or_default();
        self.submissions(Event(message), Place { author: "user", branch: None, invocation_id: &invocation_id }, context)
    }

    /// The step that the next call of this run's invocation gets, if that is known.
    pub fn next_step(&mut self) -> Option<u32> {
        let mut steps = *self.history.steps_of(self.scope.invocation_id.as_deref().unwrap_or_default());
        steps.take().step
    }

    /// Gives an event's calls their steps. For each it says whether it is yet to be dispatched.
    pub fn announce(&mut self, event: &Value) -> Vec<bool> {
        let (event, mut reply) = (Event(event), Reply::default());
        let invocation_id = self.scope.invocation_id.clone().unwrap_or_default();
        let place = Place { invocation_id: &invocation_id, ..event.into() };
        let announce = |call: Part<'_>| {
            if call.is_adks_own() || self.is_sent_again(event, place, call) {
                return false;
            }
            let earlier = self.history.dispatched(place, call.key(), call.name, Some(call.value));
            if earlier.is_some_and(|handle| std::mem::take(&mut self.history.call(handle).more.awaits_event)) {
                return false;
            }
            let handle = self.history.propose(place, call, &mut reply);
            let known = self.history.call(handle);
            known.is_long_running = event.is_long_running(call);
            known.more.is_fresh = true;
            true
        };
        event.calls().map(announce).collect()
    }

    /// The agent, branch and id of the first call to this tool that is yet to be dispatched.
    pub fn first_waiting(&mut self, tool: &str) -> Option<(String, Option<String>, Option<String>)> {
        let (_, known) = self.history.calls().find(|(_, known)| known.more.is_fresh && known.tool == tool)?;
        Some((known.author.clone(), known.branch.clone(), known.call_id.clone()))
    }

    /// Finds the call's step, and the approval that it follows.
    pub fn dispatch(&mut self, dispatch: Dispatch<'_>, context: &Entry) -> Placed {
        let invocation_id = self.scope.invocation_id.clone().unwrap_or_default();
        let place = Place { author: dispatch.agent, branch: dispatch.branch, invocation_id: &invocation_id };
        let handle = match dispatch.node_path {
            Some(path) => self.find_node(place, path, dispatch.tool),
            None => self.find_call(place, Part { id: dispatch.call_id, name: dispatch.tool, value: &dispatch.args }),
        };
        let known = self.history.call(handle);
        let is_resumed = !std::mem::take(&mut known.more.is_fresh);
        known.is_open = false;
        let mut call = known.tracked(context);
        call.about.agent = Some(dispatch.node_path.unwrap_or(dispatch.agent).into());
        call.about.tool = Some(dispatch.tool.into());
        call.about.call_id = dispatch.call_id.map(Into::into);
        call.about.model_rationale = known.more.rationale.clone();
        call.about.proposed_args = Some(dispatch.args.clone());
        call.about.args = Some(dispatch.args);
        call.observed.is_resumed = is_resumed;
        call.begin_attempt(random_id());
        Placed { handle, call, is_resumed }
    }

    /// A call that no event holds, as when an executor runs code.
    pub fn run_code(&mut self, context: &Entry) -> Call {
        Call::new(self.unlisted(CODE_EXECUTION.into(), Value::Null, context))
    }

    /// The requests for approval and input in an event, as `shown` to the client after any guard's edits.
    /// Each comes with its call, for the case that no attempt of that was seen.
    pub fn requests(
        &mut self,
        event: &Value,
        shown: &Value,
        is_relayed: bool,
        context: &Entry,
    ) -> Vec<(Handle, Call, Request)> {
        let (event, mut requests) = (Event(event), Vec::new());
        let invocation_id = self.scope.invocation_id.clone().unwrap_or_default();
        let own = Some(event.invocation_id()).filter(|id| !id.is_empty());
        let place = Place { invocation_id: own.unwrap_or(&invocation_id), ..event.into() };
        for request in event.calls().filter(|call| call.is_adks_own() && Wanted::by(*call) != Wanted::Credential) {
            if is_relayed && !self.relayed.insert(request.key().into()) {
                continue;
            }
            let asked = self.history.ask(place, request);
            let request = Event(shown).calls().find(|edited| edited.id == request.id).unwrap_or(request);
            let known = self.history.call(asked.call);
            known.more.is_fresh = false;
            let mut call = known.tracked(context);
            call.about.tool = shown_call(request).map(|shown| shown.name.into());
            requests.push((asked.call, call, read_request(request, asked.confirmation_id)));
        }
        requests
    }

    /// Notes that the call waits for the client, whose answer begins another run.
    pub fn pause(&mut self, handle: Handle, call: &Call, pauses: &mut Pauses) {
        let known = self.history.call(handle);
        known.more.has_paused = true;
        known.more.rationale = call.about.model_rationale.clone();
        let (key, position, rationale) = (pause_key(&self.scope, known), known.position, known.more.rationale.clone());
        if let Some(step) = position.step {
            let count = self.history.steps_of(&key[1]).count().unwrap_or(step);
            pauses.add(key, Pause { position, count, rationale });
        }
    }

    /// The calls that a remote agent's event says have run. They are its own claims.
    pub fn relayed_runs(&mut self, event: &Value, context: &Entry, settings: &Settings) -> Vec<Report> {
        let (event, mut reports) = (Event(event), Vec::new());
        for response in event.responses().filter(|response| !response.is_adks_own()) {
            let Some(handle) = self.history.dispatched(event.into(), response.key(), response.name, None) else {
                continue;
            };
            let known = self.history.call(handle);
            let is_fresh = std::mem::take(&mut known.more.is_fresh);
            let was_answered = std::mem::take(&mut known.is_open) && known.confirmation_id.is_some();
            if (is_fresh || was_answered) && !is_about_approval(response.value) {
                let mut call = known.tracked(context);
                call.begin_attempt(random_id());
                call.observed.invented_tool = true;
                if let Some(confirmation_id) = known.confirmation_id.clone() {
                    call.follows(confirmation_id, None, Basis::Observed);
                }
                let ending = Ending::told(Status::Returned, response.value);
                reports.extend(reported_run(&mut call, Start::default(), ending, settings));
            }
        }
        reports
    }

    /// The tools that a reply says its provider ran. An agent with an executor of its own runs the code itself.
    pub fn provider_runs(&mut self, reply: &Value, runs_code_itself: bool, context: &Entry) -> Vec<Report> {
        let mut calls = Event(reply).provider_calls();
        calls.retain(|(tool, _)| !(runs_code_itself && tool == CODE_EXECUTION));
        calls.into_iter().flat_map(|(tool, args)| provider_run(self.unlisted(tool, args, context))).collect()
    }

    /// The refusal, if a reply says that its provider blocked it.
    pub fn safety_block(reply: &Value, context: &Entry) -> Option<Report> {
        Event(reply).safety_block(context)
    }

    /// A remote agent sends a call that waits for the client once more, as the state of its task.
    fn is_sent_again(&mut self, event: Event<'_>, place: Place<'_>, call: Part<'_>) -> bool {
        let earlier = self.history.dispatched(place, call.key(), call.name, Some(call.value));
        event.0["is_relayed"] == true
            && event.is_long_running(call)
            && earlier.map(|handle| self.history.call(handle)).is_some_and(|known| {
                known.invocation_id == place.invocation_id
                    && known.tool == call.name
                    && known.args.as_ref() == Some(call.value)
            })
    }

    fn unlisted(&mut self, tool: String, args: Value, context: &Entry) -> Entry {
        let mut about = Entry { tool: Some(tool), args: Some(args), attempt_id: Some(random_id()), ..context.clone() };
        self.history.steps_of(self.scope.invocation_id.as_deref().unwrap_or_default()).take().give_to(&mut about);
        about
    }

    fn submissions(&mut self, event: Event<'_>, place: Place<'_>, context: &Entry) -> Vec<Submission> {
        let mut time = None;
        let read = |response| {
            let submitted = self.history.submit(place, response, &mut time);
            Submission::of(&mut self.history, submitted, response, context)
        };
        event.responses().filter_map(read).collect()
    }

    fn find_call(&mut self, place: Place<'_>, call: Part<'_>) -> Handle {
        let found = self.history.dispatched(place, call.key(), call.name, Some(call.value));
        let is_it = |known: &Known<InRun>| {
            let is_repeat = known.author == place.author && known.args.as_ref() == Some(call.value);
            known.tool == call.name && (known.is_open || known.more.has_paused || is_repeat)
        };
        found.filter(|&handle| is_it(self.history.call(handle))).unwrap_or_else(|| {
            let handle = self.history.propose(place, call, &mut Reply::default());
            self.history.call(handle).more = InRun { is_fresh: true, awaits_event: true, ..InRun::default() };
            handle
        })
    }

    /// A node gets a new call id for each attempt. Its path lasts, and names its requests for approval.
    fn find_node(&mut self, place: Place<'_>, path: &str, tool: &str) -> Handle {
        let key = format!("{NODE_PREFIX}{path}");
        let answered = self.history.dispatched(place, &key, tool, None).filter(|&handle| {
            let known = self.history.call(handle);
            known.is_open && known.confirmation_id.is_some()
        });
        self.history.node(place.invocation_id, &key).or(answered).unwrap_or_else(|| {
            let node = Part { id: Some(&key), name: tool, value: &Value::Null };
            self.history.propose(place, node, &mut Reply::default())
        })
    }
}

fn pause_key(scope: &Entry, known: &Known<InRun>) -> [String; 3] {
    [scope.session_id.clone().unwrap_or_default(), known.invocation_id.clone(), known.name()]
}
