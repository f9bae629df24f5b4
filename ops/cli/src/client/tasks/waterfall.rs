//! A task's steps, as bars of text.

use std::time::Duration;

use schemas::{
    Timestamp,
    text::preview,
    timeline::{Step, Timeline, Work},
};

use crate::client::{
    describe,
    screen::{ACCENT, BAD, DIM, GOOD, line, paint},
};

const COLUMNS: usize = 30;

pub(super) fn draw(timeline: &Timeline) -> String {
    let lane = |step: &Step| {
        let (style, note) = match &step.work {
            Work::Call(call) => {
                let failed = call.output.as_ref().is_some_and(|output| output.is_error);
                let mut notes = Vec::from_iter(failed.then(|| "failed".to_owned()));
                notes.extend(call.replaced_by.as_ref().map(|_| "edited".to_owned()));
                notes.extend(call.children.iter().map(ToString::to_string));
                notes.extend(call.waits.iter().map(|wait| {
                    format!(
                        "waited {} for {}",
                        seconds(timeline.length(wait.started_at, wait.ended_at)),
                        wait.awaited.name()
                    )
                }));
                notes.push(preview(&describe::brief_arguments(&call.arguments), 60));
                (if failed { BAD } else { GOOD }, notes.join(", "))
            }
            Work::Queue | Work::Pause { .. } => (DIM, String::new()),
            work => {
                let tokens =
                    work.usage().map(|usage| format!("{} in, {} out", usage.input_tokens, usage.output_tokens));
                let routing = work.routing();
                let model = routing.map(|routing| line(&routing.model));
                let choice = routing.and_then(|routing| routing.choice.as_ref());
                let choice = choice.map(|choice| line(format_args!("auto chose {}: {}", choice.tier, choice.reason)));
                (ACCENT, [model, tokens, choice].into_iter().flatten().collect::<Vec<_>>().join(", "))
            }
        };
        let (bar, name) = (paint(style, bar(timeline, step)), line(step.work.name()));
        let took = seconds(timeline.length(step.started_at, step.ended_at));
        format!("  {bar} {took:>9}  {name} {}\n", paint(DIM, note))
    };
    let facts = describe::task(&schemas::task::Task { output: None, ..timeline.task.clone() });
    format!("{facts}\n{}", timeline.steps.iter().map(lane).collect::<String>())
}

fn bar(timeline: &Timeline, step: &Step) -> String {
    let mut cells = ['·'; COLUMNS];
    let mut fill = |start: Timestamp, end: Option<Timestamp>, mark| {
        let column = |at| (timeline.fraction(at) * COLUMNS as f64).round() as usize;
        let first = column(start).min(COLUMNS - 1);
        cells[first..column(end.unwrap_or(timeline.until)).max(first + 1)].fill(mark);
    };
    fill(step.started_at, step.ended_at, '█');
    if let Work::Call(call) = &step.work {
        call.waits.iter().for_each(|wait| fill(wait.started_at, wait.ended_at, '░'));
    }
    cells.iter().collect()
}

fn seconds(length: Duration) -> String {
    format!("{:.3}s", length.as_secs_f64())
}
