//! A task's steps, as bars on one axis of time.

use std::borrow::Borrow;

use askama::{Template, filters::HtmlSafe};
use schemas::{
    Timestamp, text,
    timeline::{Awaited, CallStep, Step, Timeline, Work},
};
use serde_json::Value;

use crate::show;

/// In hundredths of the axis, so that a step which took no time can still be seen.
const THINNEST: f64 = 0.7;
const EXCERPT_BYTES: usize = 16_000;
const HINT_BYTES: usize = 120;

#[derive(Template)]
#[template(path = "tasks/waterfall.html")]
pub(super) struct Waterfall<'a> {
    timeline: &'a Timeline,
}

impl HtmlSafe for Waterfall<'_> {}

impl<'a> Waterfall<'a> {
    pub(super) fn of(timeline: &'a Timeline) -> Self {
        Self { timeline }
    }

    /// Where a bar starts and how wide it is, as percentages.
    fn bar(&self, start: impl Borrow<Timestamp>, end: impl Borrow<Option<Timestamp>>) -> (String, String) {
        let place = |at| 100.0 * self.timeline.fraction(at);
        let left = place(*start.borrow()).min(100.0 - THINNEST);
        let width = (place(end.borrow().unwrap_or(self.timeline.until)) - left).max(THINNEST);
        (format!("{left:.2}%"), format!("{width:.2}%"))
    }

    fn took(&self, start: impl Borrow<Timestamp>, end: impl Borrow<Option<Timestamp>>) -> String {
        show::duration(self.timeline.length(*start.borrow(), *end.borrow()))
    }

    fn since_start(&self, at: impl Borrow<Timestamp>) -> String {
        self.took(self.timeline.task.created_at, Some(*at.borrow()))
    }

    fn middle(&self) -> String {
        show::duration(self.timeline.until.since(self.timeline.task.created_at) / 2)
    }
}

fn tone(step: &Step) -> &'static str {
    match &step.work {
        Work::Queue | Work::Pause { .. } | Work::Call(CallStep { replaced_by: Some(_), .. }) => "plain",
        Work::Call(call) if call.output.as_ref().is_some_and(|output| output.is_error) => "bad",
        Work::Call(_) => "good",
        _ if step.ended_at.is_some() && step.work.usage().is_none() => "bad",
        _ => "busy",
    }
}

/// What tells a step from its neighbours, in a few words. It says whatever the colour does.
fn hint(step: &Step) -> String {
    match (&step.work, step.work.usage()) {
        (Work::Call(call), _) => {
            let state = match (&call.output, call.waits.last()) {
                _ if call.replaced_by.is_some() => "edited · ",
                (Some(output), _) if output.is_error => "failed · ",
                (_, Some(wait)) if wait.ended_at.is_none() => "waiting · ",
                _ => "",
            };
            let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
            let mut values = Vec::from_iter(call.arguments.as_object().into_iter().flatten());
            // What a call acts on says more than what it writes there.
            values.sort_by_key(|(name, _)| !matches!(name.as_str(), "path" | "url" | "command" | "query"));
            let subject = values.first().map(|(_, value)| plain(value)).unwrap_or_default();
            format!("{state}{}", show::exact(text::preview(&subject, HINT_BYTES)))
        }
        (_, Some(usage)) => {
            let about = if usage.estimated { "about " } else { "" };
            let model = step.work.routing().map(|routing| show::exact(&routing.model) + " · ").unwrap_or_default();
            format!("{model}{about}{} in, {} out", show::count(usage.input_tokens), show::count(usage.output_tokens))
        }
        (Work::Model { .. } | Work::Compaction { .. }, None) if step.ended_at.is_some() => "no reply".into(),
        _ => String::new(),
    }
}

/// A text of any length, for a page that must stay light.
pub(super) fn excerpt(whole: impl AsRef<str>) -> String {
    let whole = whole.as_ref();
    let start = text::prefix(whole, EXCERPT_BYTES);
    let shown = show::exact(start.replace("\r\n", "\n"));
    match whole.len() - start.len() {
        0 => shown,
        rest => format!("{shown}\n… and {} more, which the JSON has", show::bytes(rest as u64)),
    }
}

/// Each by its name, with a text as it reads and not as JSON spells it.
fn arguments(call: &CallStep) -> Vec<(String, String)> {
    let shown = |value: &Value| value.as_str().map_or_else(|| excerpt(format!("{value:#}")), excerpt);
    call.arguments.as_object().into_iter().flatten().map(|(name, value)| (show::exact(name), shown(value))).collect()
}
