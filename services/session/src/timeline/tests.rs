use schemas::{
    ActorId, InstanceId, MessageId, OrgId,
    call::ToolOutput,
    event::Writer,
    message::{Message, Role},
    task::TaskStatus,
};

use super::*;

const NOW: i64 = 99;

fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

fn row() -> Task {
    Task::queued("ours".parse().unwrap(), "session".parse().unwrap(), at(0))
}

/// A line is a time, an event, and the calls that it names. Each call is named after its tool.
fn entry(line: &str) -> Entry {
    let words: Vec<_> = line.split_whitespace().collect();
    let (time, task_id, usage) =
        (at(words[0].parse().unwrap()), row().id, Usage { input_tokens: 7, ..Usage::default() });
    let call = |index: usize| words[2 + index].parse::<CallId>().unwrap();
    let event = match words[1] {
        "start" => Event::TaskStarted { task_id, tools: Vec::new() },
        "neighbour" => Event::TaskStarted { task_id: "theirs".parse().unwrap(), tools: Vec::new() },
        "reply" => {
            let part =
                |&tool: &&str| Part::ToolCall { id: tool.parse().unwrap(), tool: tool.into(), arguments: 1.into() };
            let message = Message { role: Role::Assistant, parts: words[2..].iter().map(part).collect() };
            Event::ModelReplied {
                task_id,
                message_id: MessageId::generate(),
                message,
                usage,
                routing: None,
                estimated_input_tokens: None,
            }
        }
        "defer" => Event::ModelDeferred { task_id, until: time },
        "resume" => Event::ModelResumed { task_id },
        "overflow" => Event::CompactionStarted { task_id, replaces: 1, forks: false },
        "compacted" => Event::Compacted { task_id, summary: Message::user("In short"), usage, failure: None },
        "hold" => {
            Event::CallHeld { task_id, call_id: call(0), approval_id: "leave".parse().unwrap(), expires_at: time }
        }
        "ask" => {
            Event::QuestionAsked { task_id, call_id: call(0), question_id: "q".parse().unwrap(), expires_at: time }
        }
        "doubt" => Event::CallInDoubt { task_id, call_id: call(0) },
        "wake" => Event::CallWoken { task_id, call_id: call(0) },
        "edit" => {
            let edited_by = ActorId::owner();
            Event::CallEdited { task_id, call_id: call(0), replacement: call(1), arguments: 2.into(), edited_by }
        }
        "finish" => {
            Event::CallFinished { task_id, call_id: call(0), tool: String::new(), output: ToolOutput::report("") }
        }
        "end" => Event::TaskEnded { task: Task { status: TaskStatus::Completed, ended_at: Some(time), ..row() } },
        other => panic!("no event is called {other}"),
    };
    let writer = Writer { input: String::new(), delivery: 1, worker: InstanceId::generate() };
    Entry { org: OrgId::default(), at: time, writer, claims: false, events: vec![event] }
}

fn replayed(task: Task, log: &str) -> String {
    let period = |start: Timestamp, end: Option<Timestamp>| {
        format!("{}-{}", start.millis(), end.map(|end| end.millis().to_string()).unwrap_or_default())
    };
    let describe = |step: &Step| {
        let mut text = format!("{} {}", step.work.name(), period(step.started_at, step.ended_at));
        text.extend(step.work.usage().map(|usage| format!(" {}t", usage.tokens())));
        if let Work::Call(call) = &step.work {
            let waits = call.waits.iter();
            text.extend(
                waits.map(|wait| format!(" ({} {})", wait.awaited.name(), period(wait.started_at, wait.ended_at))),
            );
            text.extend(call.replaced_by.as_ref().map(|id| format!(" became {id}")));
            text.extend(call.replaces.as_ref().map(|id| format!(" was {id} now {}", call.arguments)));
        }
        text
    };
    let timeline = of(task, String::new(), log.split_terminator(',').map(entry).collect(), at(NOW));
    timeline.steps.iter().map(describe).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_log_gives_its_steps() {
    for (log, steps) in [
        ("", "Queued 0-"),
        ("1 neighbour, 5 end", "Queued 0-5"),
        ("1 neighbour, 2 start", "Queued 0-2, Model 2-"),
        ("2 start, 2 reply, 2 end", "Queued 0-2, Model 2-2 7t"),
        ("2 start, 8 end", "Queued 0-2, Model 2-8"),
        ("5 start, 3 reply, 3 end", "Queued 0-5, Model 5-5 7t"),
        (
            "1 start, 2 reply a b, 4 finish b, 6 finish a, 9 reply, 9 end",
            "Queued 0-1, Model 1-2 7t, a 2-6, b 2-4, Model 6-9 7t",
        ),
        ("1 start, 2 reply a, 3 hold a, 5 wake a, 6 hold a", "Queued 0-1, Model 1-2 7t, a 2- (approval 3-)"),
        ("1 start, 2 reply a, 3 hold a, 7 finish a, 7 end", "Queued 0-1, Model 1-2 7t, a 2-7 (approval 3-7)"),
        (
            "1 start, 2 reply a, 3 ask a, 4 wake a, 5 doubt a, 6 wake a, 7 finish a",
            "Queued 0-1, Model 1-2 7t, a 2-7 (an answer 3-4) (a review 5-6), Model 7-",
        ),
        (
            "1 start, 2 reply a, 3 hold a, 5 edit a b, 6 finish b",
            "Queued 0-1, Model 1-2 7t, a 2-5 (approval 3-5) became b, a 5-6 was a now 2, Model 6-",
        ),
        ("1 start, 2 defer, 8 resume, 9 reply", "Queued 0-1, Model 1-2, Provider's pause 2-8, Model 8-9 7t"),
        (
            "1 start, 2 overflow, 3 defer, 4 resume, 5 compacted",
            "Queued 0-1, Model 1-2, Compaction 2-3, Provider's pause 3-4, Compaction 4-5 7t, Model 5-",
        ),
    ] {
        assert_eq!(replayed(row(), log), steps, "{log}");
    }
}

#[test]
fn a_task_that_was_set_aside_ends_where_its_row_says() {
    let failed = Task { status: TaskStatus::Failed, ended_at: Some(at(40)), ..row() };
    assert_eq!(replayed(failed, "1 start, 2 reply a, 3 hold a"), "Queued 0-1, Model 1-2 7t, a 2-40 (approval 3-40)");
}
