//! The span and the metrics of one attempt.

use bus::trace::Span;
use schemas::{
    call::ToolCall,
    catalogue::{
        metrics::{TOOL_CALLS, TOOL_DURATION},
        spans::{EXECUTE_TOOL, key},
    },
};
use tokio::time::Instant;

use crate::tool::Ending;

/// The call must name a registered tool, since its name becomes a label.
pub(super) async fn attempt(
    call: &ToolCall,
    attempt: u32,
    run: impl Future<Output = Option<Ending>>,
) -> Option<Ending> {
    let (began, mut span) = (Instant::now(), Span::start(&EXECUTE_TOOL));
    span.about(&call.tool).text(key::TOOL, &call.tool).text(key::TOOL_TYPE, "function").text(key::CALL, &call.id);
    span.text(key::CONVERSATION, &call.session_id).value(key::ATTEMPT, attempt);
    span.content(key::ARGUMENTS, || call.arguments.clone());
    let ending = span.scope().around(run).await;
    let (outcome, has_failed) = match &ending {
        Some(Ending::Output(output)) => {
            span.content(key::RESULT, || output.text.as_str().into());
            (if output.is_error { "error" } else { "ok" }, output.is_error)
        }
        Some(Ending::Question(_)) => ("question", false),
        Some(Ending::Doubt(_)) => ("in_doubt", true),
        None => ("replaced", false),
    };
    span.text(key::OUTCOME, outcome);
    if has_failed {
        span.fail(format_args!("tool_{outcome}"));
    }
    kit::metrics::count(TOOL_CALLS, [&call.tool, outcome]);
    kit::metrics::observe(TOOL_DURATION, [&call.tool], began.elapsed());
    ending
}
