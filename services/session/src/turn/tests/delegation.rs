//! The orders of events that real processes reach only by chance.

use schemas::delegation::{ChildNews, ChildState, Effort, Need, TOOL, TaskRef};
use schemas::timeline::Awaited;

use super::*;

/// A parent whose first reply makes a `delegate` call for each count of briefs.
fn delegating(counts: &[usize]) -> Run {
    let (mut run, Input::Task { submission, .. }) = (Run::new(), task("parent")) else { unreachable!() };
    run.deliver(Input::Task {
        submission,
        tools: Some(vec![OfferedTool { name: TOOL.into(), digest: Digest::of(""), withheld: false }]),
    });
    let Outcome::Replied(mut completion) = reply("", &vec![TOOL; counts.len()]) else { unreachable!() };
    for (call, &count) in completion.calls.iter_mut().zip(counts) {
        call.arguments = json!({"briefs": vec!["a"; count]});
    }
    run.finish(Outcome::Replied(completion));
    run
}

/// Gives the first open call its leave, and queues its children.
fn start(run: &mut Run) -> (Action, Vec<Submission>) {
    let call = run.finish(Outcome::Finished(ToolOutput::report("leave")));
    let Action::Call { call_id, .. } = &call else { unreachable!() };
    let children = run.session.children_of(call_id).unwrap();
    run.finish(Outcome::Dispatched);
    (call, children)
}

fn news(child: &Submission, state: ChildState) -> Input {
    Input::Wake(WakeReason::Child(ChildNews { child_id: child.task_id.clone(), state }))
}

fn ended(model_calls: u32) -> ChildState {
    let spent = Effort { model_calls, ..Effort::default() };
    ChildState::Ended {
        status: TaskStatus::Completed,
        text: "done".into(),
        spent,
        labels: Default::default(),
        suspicion: None,
    }
}

#[test]
fn stale_and_repeated_news_changes_nothing_and_a_late_wake_up_starts_no_one_again() {
    let mut run = delegating(&[2]);
    let (call, children) = start(&mut run);
    assert!(run.session.driver().is_none() && !run.deliver(wake(&call)));

    let need = Need { task_id: children[0].task_id.clone(), call_id: "c".parse().unwrap(), awaited: Awaited::Review };
    let waits = |revision| news(&children[0], ChildState::Unfinished { revision, needs: vec![need.clone()] });
    assert!(run.deliver(news(&children[0], ChildState::Unfinished { revision: 2, needs: Vec::new() })));
    assert!(!run.deliver(waits(1)));
    assert_eq!(run.task("parent").status, TaskStatus::Running);
    assert!(run.deliver(waits(3)));
    assert_eq!(run.task("parent").status, TaskStatus::NeedsReview);

    assert!(run.deliver(news(&children[0], ended(1))));
    assert!(!run.deliver(news(&children[0], ended(1))) && !run.deliver(waits(4)));
    let parent = run.task("parent");
    assert_eq!((parent.status, parent.spent.unwrap().model_calls), (TaskStatus::Running, 2));
}

#[test]
fn the_calls_of_one_reply_give_equal_shares_and_children_that_overspend_stop_their_parent() {
    let mut run = delegating(&[1, 2]);
    let children = [start(&mut run).1, start(&mut run).1].concat();
    for child in &children {
        let share = child.parent.as_ref().unwrap().terms.share;
        assert_eq!((share.model_calls, share.tokens, share.work_ms), (1, 247, 150_000));
        run.deliver(news(child, ended(2)));
    }
    assert_eq!(run.task("parent").error.unwrap().code, Code::ModelCallLimit);
}

#[test]
fn a_cancel_that_overtakes_a_child_still_reaches_its_parent() {
    let (mut run, parent) = (Run::new(), TaskRef { task_id: "p".parse().unwrap(), session_id: "p".parse().unwrap() });
    let (task_id, created_at) = ("child".parse().unwrap(), Timestamp::default());
    run.deliver(Input::Wake(WakeReason::Cancel {
        task_id,
        created_at,
        parent: Some(parent.clone()),
        visibility: None,
    }));
    let (to, news) = last_news(&run.task("child")).unwrap();
    assert!(to == parent && matches!(news.state, ChildState::Ended { status: TaskStatus::Cancelled, .. }));
}
