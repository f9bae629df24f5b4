//! What a follower of a session is told, and in what order. Stored events and live text arrive by different roads,
//! and either can overtake the other; this merges them.

use std::collections::HashMap;

use schemars::JsonSchema;
use schemas::{
    MessageId, Problem, TaskId, Timestamp,
    event::{Delta, Event},
};
use serde::Serialize;

/// The `data` of one server-sent event.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "SessionStreamData")]
pub enum Frame {
    Stored(Box<StoredEvent>),
    Delta(Delta),
    Reset(Reset),
    Problem(Problem),
}

/// An event from the session's log. Its name in the stream is its `type`.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct StoredEvent {
    /// Its place in the session, from 1.
    #[serde(skip)]
    pub number: u64,
    #[serde(flatten)]
    pub event: Event,
    pub at: Timestamp,
}

/// An attempt at a reply was given up. Drop its live text.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Reset {
    pub task_id: TaskId,
    /// The attempt that was given up.
    pub message_id: MessageId,
}

/// A running task's newest attempt at a reply. Later attempts have greater ids.
#[derive(Default)]
enum Attempt {
    #[default]
    None,
    /// With how many bytes of it the follower has been told.
    Streaming(MessageId, usize),
    Stored(MessageId),
}

pub(super) struct Feed {
    /// How many events the follower had when it came.
    known: u64,
    counted: u64,
    running: HashMap<TaskId, Attempt>,
    has_gap: bool,
}

impl Feed {
    pub(super) fn after(known: u64) -> Self {
        Self { known, counted: 0, running: HashMap::new(), has_gap: false }
    }

    pub(super) fn counted(&self) -> u64 {
        self.counted
    }

    /// Whether a reply may be under way.
    pub(super) fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// Whether text was missed, so that what follows it cannot be told.
    pub(super) fn has_gap(&self) -> bool {
        self.has_gap && self.running.values().any(|attempt| matches!(attempt, Attempt::Streaming(..)))
    }

    /// Takes every event of the log in turn, including those that the follower has.
    pub(super) fn stored(&mut self, mut event: Event, at: Timestamp) -> impl Iterator<Item = Frame> + use<> {
        let mut reset = None;
        if let Event::TaskAccepted(submission) = &mut event {
            // Those who see a session need not see its agent.
            submission.charter = None;
        }
        match &event {
            Event::TaskStarted { task_id, .. } => {
                self.running.entry(task_id.clone()).or_default();
            }
            Event::ModelReplied { task_id, message_id, .. } => {
                let earlier = self.running.insert(task_id.clone(), Attempt::Stored(message_id.clone()));
                reset = earlier.and_then(|earlier| earlier.replaced_by(task_id, message_id));
            }
            Event::TaskEnded { task } => {
                self.running.remove(&task.id);
            }
            _ => {}
        }
        self.counted += 1;
        let number = self.counted;
        let stored = (number > self.known).then(|| Frame::Stored(Box::new(StoredEvent { number, event, at })));
        reset.into_iter().chain(stored)
    }

    /// Whether the delta belongs to text already being shown. If not, events that came before it may be unread.
    pub(super) fn continues(&self, delta: &Delta) -> bool {
        matches!(self.running.get(&delta.task_id), Some(Attempt::Streaming(id, _)) if *id == delta.message_id)
    }

    /// Tells each byte of an attempt once and in order. Drops text that comes too late: after its reply, a later
    /// attempt or its task's end.
    pub(super) fn live(&mut self, delta: Delta) -> Vec<Frame> {
        let Some(attempt) = self.running.get_mut(&delta.task_id) else { return Vec::new() };
        let told = match attempt {
            Attempt::Streaming(newest, _) if delta.message_id < *newest => return Vec::new(),
            Attempt::Stored(newest) if delta.message_id <= *newest => return Vec::new(),
            Attempt::Streaming(newest, told) if delta.message_id == *newest => *told,
            _ => 0,
        };
        self.has_gap = delta.offset > told;
        let news = told.checked_sub(delta.offset).and_then(|overlap| delta.text.get(overlap..)).unwrap_or_default();
        let earlier = std::mem::replace(attempt, Attempt::Streaming(delta.message_id.clone(), told + news.len()));
        let reset = earlier.replaced_by(&delta.task_id, &delta.message_id);
        let text = news.to_owned();
        reset
            .into_iter()
            .chain((!text.is_empty()).then_some(Frame::Delta(Delta { offset: told, text, ..delta })))
            .collect()
    }
}

impl Attempt {
    fn replaced_by(self, task_id: &TaskId, next: &MessageId) -> Option<Frame> {
        match self {
            Self::Streaming(message_id, told) if told > 0 && message_id != *next => {
                Some(Frame::Reset(Reset { task_id: task_id.clone(), message_id }))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use schemas::{
        message::Message,
        task::{Task, Usage},
    };

    use super::*;

    /// Plays steps such as `start`, `text:a` (a delta of attempt `a`), `reply:a` and `end`, all of one task.
    fn check(known: u64, steps: &str, expected: &str) {
        let (task_id, at) = ("task".parse::<TaskId>().unwrap(), Timestamp::default());
        let mut feed = Feed::after(known);
        let (mut frames, mut sent) = (Vec::new(), HashMap::<_, usize>::new());
        for step in steps.split(' ') {
            let (kind, attempt) = step.split_once(':').unwrap_or((step, "none"));
            let (task_id, message_id) = (task_id.clone(), attempt.parse().unwrap());
            let event = match kind {
                "text" => {
                    let offset = *sent.entry(attempt).and_modify(|offset| *offset += 1).or_default();
                    frames.extend(feed.live(Delta { task_id, message_id, offset, text: "x".into() }));
                    continue;
                }
                "start" => Event::TaskStarted { task_id, tools: Vec::new() },
                "reply" => Event::ModelReplied {
                    task_id,
                    message_id,
                    message: Message::user("x"),
                    usage: Usage::default(),
                    routing: None,
                    estimated_input_tokens: None,
                },
                _ => Event::TaskEnded { task: Task::queued(task_id, "session".parse().unwrap(), at) },
            };
            frames.extend(feed.stored(event, at));
        }
        let told = frames.iter().map(|frame| match frame {
            Frame::Stored(stored) => stored.number.to_string(),
            Frame::Delta(delta) => format!("text:{}", delta.message_id),
            Frame::Reset(reset) => format!("reset:{}", reset.message_id),
            Frame::Problem(problem) => problem.to_string(),
        });
        assert_eq!(told.collect::<Vec<_>>().join(" "), expected, "{steps}");
    }

    #[test]
    fn live_text_comes_between_the_events_around_it() {
        check(0, "start text:a text:a reply:a text:b reply:b end", "1 text:a text:a 2 text:b 3 4");
    }

    #[test]
    fn late_text_is_dropped() {
        check(0, "start text:a reply:a text:a", "1 text:a 2");
        check(0, "start reply:b text:a", "1 2");
        check(0, "start text:a end text:a text:b", "1 text:a 2");
        check(0, "text:a", "");
    }

    #[test]
    fn a_later_attempt_resets_the_earlier_one_once() {
        check(0, "start text:a text:b text:a text:b reply:b", "1 text:a reset:a text:b text:b 2");
        check(0, "start text:a reply:b", "1 text:a reset:a 2");
    }

    #[test]
    fn any_run_of_lost_repeated_and_overlapping_deltas_tells_each_byte_once() {
        let pieces = [(0, "a"), (1, "€"), (4, "bc"), (0, "a€b"), (5, "c")];
        for run in 0..pieces.len().pow(4) {
            let (task_id, mut feed, mut told) = ("task".parse::<TaskId>().unwrap(), Feed::after(1), String::new());
            let started = Event::TaskStarted { task_id: task_id.clone(), tools: Vec::new() };
            assert_eq!(feed.stored(started, Timestamp::default()).count(), 0);
            let picks = (0..4).map(|place| pieces[run / pieces.len().pow(place) % pieces.len()]);
            for (offset, text) in picks.chain([(0, "a€bc")]) {
                let is_early = offset > told.len();
                let delta =
                    Delta { task_id: task_id.clone(), message_id: "m".parse().unwrap(), offset, text: text.into() };
                for frame in feed.live(delta) {
                    let Frame::Delta(delta) = frame else { panic!("{frame:?}") };
                    assert_eq!(delta.offset, told.len());
                    told.push_str(&delta.text);
                }
                assert_eq!(feed.has_gap(), is_early);
            }
            assert_eq!(told, "a€bc");
        }
    }

    #[test]
    fn skipped_events_still_decide_what_is_live() {
        check(2, "start reply:a text:a text:b reply:b", "text:b 3");
    }
}
