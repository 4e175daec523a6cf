//! Gathers entries into steps, says whose each step is, and puts the steps in order.

use std::collections::BTreeMap;

use decision_ledger::format::{Decision, Origin};
use decision_ledger_calls::{
    EntrySummary, Naming, Owner, Place, Session,
    keys::{AttemptId, Map, SessionId, Set, StepId, UserId},
    put_in_order,
};

use super::{
    judged::Judged,
    step::{Event, FirstSeen, SessionName, Step},
};
use crate::describe::Tone;

/// What the entries of one step may share. An id that a client chose counts only for one owner.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Link {
    Call(usize),
    Step(StepId, Owner),
    Attempt(AttemptId, Option<UserId>, Option<StepId>),
}

fn links(entry: &EntrySummary, judged: &Judged) -> impl Iterator<Item = Link> + Clone + use<> {
    let owner = if entry.has_chosen_invocation { entry.owner } else { Owner::default() };
    let call = judged.call_of(entry.place).map(Link::Call);
    let step = entry.step_id().map(|step| Link::Step(step, owner));
    let attempt = entry.attempt.map(|attempt| Link::Attempt(attempt, entry.owner.user, entry.step_of_attempt()));
    [call, step, attempt].into_iter().flatten()
}

/// `events` are in order, and so are the steps by their first event.
pub(super) fn into_steps(events: Vec<Event>, judged: &Judged) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    let mut step_of_link = Map::default();
    // For each user, the refusal or the approval that no call has followed yet.
    let mut turning_points = Map::default();
    for mut event in events {
        let user = event.summary.owner.user;
        match event.tone {
            Tone::Refused => drop(turning_points.insert(user, "refusal")),
            Tone::Approved => drop(turning_points.insert(user, "approval")),
            _ if event.summary.is(Decision::ToolCall) => event.first_action_after = turning_points.remove(&user),
            _ => {}
        }
        let links = links(&event.summary, judged);
        // Two calls with different ids are two steps, also where they were given one number.
        let is_of_other_call = |step: &Step| {
            let known = step.events.iter().find_map(|earlier| earlier.summary.call_id);
            known.zip(event.summary.call_id).is_some_and(|(known, own)| known != own)
        };
        let linked_step = |link: Link| {
            let position = step_of_link.get(&link).copied()?;
            (!matches!(link, Link::Step(..)) || !is_of_other_call(&steps[position])).then_some(position)
        };
        let position = links.clone().find_map(linked_step).unwrap_or(steps.len());
        if position == steps.len() {
            steps.push(Step::default());
        }
        step_of_link.extend(links.map(|link| (link, position)));
        steps[position].events.push(event);
    }
    // The clocks of other steps must not give a call another order than it was judged in.
    for step in &mut steps {
        put_in_order(&mut step.events, |event| &event.summary);
    }
    steps
}

/// Gives each step its session. Where its entries name several, one that is `named` has the first say.
pub(super) fn assign_sessions(steps: &mut [Step], named: &Set<Place>) {
    let events = || steps.iter().flat_map(|step| &step.events);
    let mut names = BTreeMap::<Session, SessionName>::new();
    for event in events().filter(|event| event.summary.names_its_session()) {
        if let Some(session) = event.summary.session() {
            names.entry(session).or_insert_with(|| SessionName::of(&event.entry));
        }
    }
    let mut owners = Map::<SessionId, Vec<Owner>>::default();
    for session in names.keys() {
        owners.entry(session.id).or_default().push(session.owner);
    }
    // An erased entry has lost its session, and still has its invocation.
    let mut by_invocation = Map::<_, &Event>::default();
    for event in events().filter(|event| naming(event).is_some() && !event.summary.has_chosen_invocation) {
        if let Some(invocation) = event.summary.invocation {
            let known = by_invocation.entry(invocation).or_insert(event);
            if naming(event) > naming(known) {
                *known = event;
            }
        }
    }
    let session_of = |step: &Step| {
        let of_invocation = step.events.iter().find_map(|event| by_invocation.get(&event.summary.invocation?).copied());
        let candidates = step.events.iter().chain(of_invocation).rev().filter(|event| naming(event).is_some());
        let best = candidates.max_by_key(|event| (naming(event), named.contains(&event.summary.place)))?;
        let mut session = best.summary.session()?;
        let owners = owners.get(&session.id).map_or(&[][..], Vec::as_slice);
        session.owner = session.owner.completed_from(owners);
        let mut possible = owners.iter().filter(|owner| owner.may_be(session.owner));
        if let (false, Some(only), None) = (names.contains_key(&session), possible.next(), possible.next()) {
            session.owner = *only;
        }
        Some((session, names.get(&session).cloned().unwrap_or_else(|| SessionName::of(&best.entry))))
    };
    let sessions: Vec<_> = steps.iter().map(session_of).collect();
    for (step, session) in steps.iter_mut().zip(sessions) {
        if let Some((session, name)) = session {
            step.session = Some(session);
            step.session_name = name;
        }
    }
}

fn naming(event: &Event) -> Option<Naming> {
    event.summary.naming()
}

/// Puts each step after the call that it worked for, and numbers them. A step with no events is left out.
pub(super) fn nest(mut steps: Vec<Step>) -> Vec<Step> {
    let mut step_of_attempt = Map::<&str, usize>::default();
    for (position, step) in steps.iter().enumerate().rev() {
        let attempts = step.events.iter().filter_map(|event| event.entry.attempt_id.as_deref());
        step_of_attempt.extend(attempts.map(|attempt| (attempt, position)));
    }
    // A call that is recorded once it has ended comes after what worked for it.
    let mut children = vec![Vec::new(); steps.len()];
    let (mut tops, mut enclosed) = (Vec::new(), Vec::new());
    for (position, step) in steps.iter().enumerate().filter(|(_, step)| !step.events.is_empty()) {
        let called_by = |event: &Event| step_of_attempt.get(event.entry.parent_attempt_id.as_deref()?).copied();
        match step.events.iter().find_map(called_by).or(step.handed_over_in) {
            Some(parent) => {
                children[parent].push(position);
                enclosed.push(position);
            }
            None => tops.push(position),
        }
    }
    // Steps that claim to work for each other are reached from no other, and so come last.
    let mut pending: Vec<_> = tops.into_iter().chain(enclosed).rev().map(|position| (position, 0)).collect();
    let mut nested = Vec::new();
    while let Some((position, depth)) = pending.pop() {
        if !steps[position].events.is_empty() {
            nested.push(Step { number: nested.len() + 1, depth, ..std::mem::take(&mut steps[position]) });
            pending.extend(children[position].iter().rev().map(|&child| (child, depth + 1)));
        }
    }
    nested
}

pub(super) fn trace_origins(steps: &mut [Step]) {
    let call = |step: &Step| Some((step.session, step.first(|entry| entry.invocation_id.clone().zip(entry.step))?));
    let numbers: Map<_, _> = steps.iter().filter_map(|step| Some((call(step)?, step.number))).collect();
    for step in steps {
        let mut traced = Set::default();
        let origins = step.events.iter().flat_map(|event| &event.entry.origins);
        let first_seen = origins.filter(|origin| traced.insert(&origin.argument)).cloned().map(|origin| {
            let Origin { argument, tool, invocation_id, step: position, untrusted_excerpt } = origin;
            let number = invocation_id.zip(position).and_then(|call| numbers.get(&(step.session, call)).copied());
            step.untrusted_excerpts.extend(untrusted_excerpt.map(|words| (argument.clone(), words)));
            FirstSeen { argument, tool, number }
        });
        step.first_seen = first_seen.collect();
    }
}

pub(super) fn has_any(step: &Step, places: &Set<Place>) -> bool {
    step.events.iter().any(|event| places.contains(&event.summary.place))
}

/// Keeps the steps that hold one of these entries, and those that they enclose.
pub(super) fn focus(steps: &mut Vec<Step>, named: &Set<Place>) {
    let mut enclosing_depth = None;
    steps.retain_mut(|step| {
        if enclosing_depth.is_none_or(|depth| step.depth <= depth) {
            enclosing_depth = has_any(step, named).then_some(step.depth);
        }
        let Some(depth) = enclosing_depth else { return false };
        step.depth -= depth;
        true
    });
}
