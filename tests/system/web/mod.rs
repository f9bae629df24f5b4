//! The web tools, in whole turns. Every address here is that of a loopback server which the test has started. The
//! rules for other addresses are a pure function, tested in `outbound`.

mod connections;
mod fetch;
mod search;
pub(crate) mod site;

use chancery_tests::{Installation, call_then_report};
use schemas::task::Task;
use serde_json::Value;

/// Starts a task in which the model makes these calls side by side.
async fn submit(chancery: &Installation, tool: &'static str, calls: impl IntoIterator<Item = Value>) -> Task {
    chancery
        .model
        .set_script(call_then_report(calls.into_iter().map(|arguments| (tool, arguments)).collect::<Vec<_>>()));
    chancery.submit("Go").await
}

/// Makes the calls, and requires that the model reads each one's words in its result.
async fn check(chancery: &Installation, tool: &'static str, cases: &[(Value, &str)]) -> Vec<String> {
    chancery.output(&submit(chancery, tool, cases.iter().map(|case| case.0.clone())).await).await;
    let results = chancery.model.last_request().tool_results();
    assert_eq!(results.len(), cases.len());
    for ((arguments, words), result) in cases.iter().zip(&results) {
        assert!(result.contains(words), "{arguments} should give {words:?}, not {result:?}");
    }
    results
}
