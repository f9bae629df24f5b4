//! Gathering fragments into calls. Providers leave out, blank or repeat any identifying field, so no one field
//! decides where a fragment belongs.

use schemas::{
    llm::{ProposedCall, ToolDefinition},
    text,
};
use serde_json::Map;

use super::arguments::Arguments;
use crate::tool_names::real_name;

const MAX_NAME_BYTES: usize = 200;

/// A piece of a call. An empty string is a field that was left out.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Fragment<'a> {
    pub index: Option<i64>,
    pub id: &'a str,
    pub name: &'a str,
    pub arguments: &'a str,
}

#[derive(Debug, Default)]
struct Call {
    index: Option<i64>,
    id: String,
    name: String,
    arguments: Arguments,
    /// Its name came again after its arguments closed: an echo, or the heading of a second call.
    named_again: bool,
}

pub(super) struct Calls<'a> {
    offered: &'a [ToolDefinition],
    calls: Vec<Call>,
}

impl<'a> Calls<'a> {
    pub(super) fn new(offered: &'a [ToolDefinition]) -> Self {
        Self { offered, calls: Vec::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.calls.len()
    }

    pub(super) fn push(&mut self, fragment: Fragment) {
        if fragment.id.is_empty() && fragment.name.is_empty() && fragment.arguments.is_empty() {
            return;
        }
        let place = self.nearest(fragment).filter(|&place| !self.calls[place].is_followed_by(fragment, self.offered));
        match place {
            Some(place) => self.calls[place].absorb(fragment),
            None => {
                let announced = self.calls.last().filter(|last| last.named_again && fragment.name.is_empty());
                let name = announced.map(|last| last.name.clone()).unwrap_or_default();
                let mut call = Call { index: fragment.index, name, ..Call::default() };
                call.absorb(fragment);
                self.calls.push(call);
            }
        }
    }

    /// The only call that the fragment could continue.
    fn nearest(&self, fragment: Fragment) -> Option<usize> {
        let has_id = |call: &Call| !fragment.id.is_empty() && call.id == fragment.id;
        let has_index = |call: &Call| fragment.index.is_none() || call.index.is_none() || call.index == fragment.index;
        let latest = |test: &dyn Fn(&Call) -> bool| self.calls.iter().rposition(test);
        latest(&|call| has_id(call) && has_index(call)).or_else(|| latest(&has_index)).or_else(|| {
            // Some number the chunks instead of the calls.
            let last = self.calls.last()?;
            let goes_on = fragment.name.is_empty() && (fragment.id.is_empty() || has_id(last));
            (goes_on && !last.arguments.is_closed()).then(|| self.calls.len() - 1)
        })
    }

    /// `cut` says that the reply hit its length limit.
    pub(super) fn finish(self, cut: bool) -> Vec<ProposedCall> {
        let count = self.calls.len();
        let propose = |(place, call): (usize, Call)| {
            let name = call.name.trim();
            let (tool, arguments) = match real_name(self.offered, name) {
                None if name.is_empty() => ("unnamed", Err("the call names no tool".into())),
                real => {
                    (real.unwrap_or(text::prefix(name, MAX_NAME_BYTES)), call.arguments.read(cut && place + 1 == count))
                }
            };
            match arguments {
                Ok(arguments) => ProposedCall { tool: tool.into(), arguments, defect: None },
                Err(defect) => ProposedCall { tool: tool.into(), arguments: Map::new().into(), defect: Some(defect) },
            }
        };
        self.calls.into_iter().enumerate().map(propose).collect()
    }
}

impl Call {
    /// Whether the fragment begins another call.
    fn is_followed_by(&self, fragment: Fragment, offered: &[ToolDefinition]) -> bool {
        let differs = |mine: &str, theirs: &str| !mine.is_empty() && !theirs.is_empty() && mine != theirs;
        let (other_id, named) = (differs(&self.id, fragment.id), !fragment.name.is_empty());
        if differs(&self.name, fragment.name) {
            let name_is_partial = self.arguments.is_blank() && real_name(offered, &self.name).is_none();
            return other_id || !name_is_partial;
        }
        if self.arguments.is_closed() {
            let another_object =
                opens_object(fragment) && (named || self.named_again) && !self.is_restated_by(fragment);
            return another_object || (other_id && (named || opens_object(fragment)));
        }
        // Some mint an id for every chunk, so in the middle of the arguments a new id alone proves nothing.
        other_id && named && (self.arguments.is_blank() || fragment.arguments.is_empty() || opens_object(fragment))
    }

    /// Some send the whole call once more at the end.
    fn is_restated_by(&self, fragment: Fragment) -> bool {
        let same_call = !self.id.is_empty() && self.id == fragment.id;
        same_call && self.arguments.is_closed() && self.arguments.text() == fragment.arguments
    }

    fn absorb(&mut self, fragment: Fragment) {
        if self.is_restated_by(fragment) {
            return;
        }
        self.index = self.index.or(fragment.index);
        if self.id.is_empty() {
            self.id = fragment.id.into();
        }
        if self.name == fragment.name {
            self.named_again |= self.arguments.is_closed();
        } else {
            self.name.push_str(fragment.name);
        }
        // Some open a call with `{}` as a placeholder.
        if self.arguments.text() == "{}" && opens_object(fragment) {
            self.arguments = Arguments::default();
        }
        self.arguments.push(fragment.arguments);
    }
}

fn opens_object(fragment: Fragment) -> bool {
    fragment.arguments.trim_start().starts_with('{')
}
