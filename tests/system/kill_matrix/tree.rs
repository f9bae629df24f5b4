//! The stories in which a subagent adds the line.

use chancery_tests::{Installation, ModelRequest, Reply, add_a_line, call, say};
use schemas::task::Task;
use serde_json::json;

pub(super) fn script(request: &ModelRequest) -> Reply {
    match (request.prompt().as_str(), request.tool_results().pop()) {
        ("Edit", _) => add_a_line(request),
        ("Greet", _) => say("Hello"),
        (_, None) => call("delegate", json!({"briefs": ["Edit", "Greet"]})),
        (_, Some(answers)) => say(&answers),
    }
}

/// Requires that no child was lost or doubled, and returns the one that edits.
pub(super) async fn audit<'a>(chancery: &Installation, parent: &Task, listed: &'a [Task]) -> &'a Task {
    assert_eq!((parent.children.len(), listed.len()), (2, 3), "{listed:#?}");
    let [editor, greeter] = [0, 1].map(|at| listed.iter().find(|task| task.id == parent.children[at]).expect("a row"));
    assert!(editor.status == parent.status && greeter.status.has_ended(), "{listed:#?}");
    if let Some(answers) = &parent.output {
        assert!([editor, greeter].iter().all(|child| answers.contains(child.output.as_deref().expect("an answer"))));
        let calls = listed.iter().map(|task| task.usage.model_calls).sum();
        assert_eq!(parent.spent.map(|spent| spent.model_calls), Some(calls), "each child is charged once");
    }
    assert_eq!(chancery.export().await.receipts.matches("subagent_ended").count(), 2);
    editor
}
