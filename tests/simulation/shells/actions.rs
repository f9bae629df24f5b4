//! `session::actions`, with a model that rolls dice.

use std::time::Duration;

use futures::{FutureExt, future::LocalBoxFuture};
use schemas::{
    Code, Problem,
    call::{ToolCall, ToolOutput},
    delegation,
    event::{OfferedTool, Submission},
    llm::{Completion, ProposedCall},
    permissions::Verdict,
    task::Usage,
    tools::Execution,
};
use serde_json::json;
use session::turn::{Action, Input, Outcome, Session, prompt};

use super::{broker, gate, membrane};
use crate::{
    catalogue::CALLS,
    world::{Node, Role},
};

pub(super) fn begin(node: &Node, session: &Session, action: &Action) -> LocalBoxFuture<'static, Outcome> {
    let node = node.clone();
    match action {
        Action::Prepare { .. } => prepare(node).boxed_local(),
        Action::Think { round, .. } => {
            node.witness.prompted(&node, &prompt::messages(session.history()));
            let calls = if node.chance(if *round == 0 { 0.9 } else { 0.4 }) { node.roll(1..4) } else { 0 };
            complete(node, calls).boxed_local()
        }
        Action::Summarise { .. } => complete(node, 0).boxed_local(),
        Action::Call { call_id, .. } => {
            let open = session.open_call(call_id).expect("a session acts only on open calls");
            call(node, ToolCall::clone(open)).boxed_local()
        }
        Action::Dispatch { call_id } => {
            dispatch(node, session.children_of(call_id).expect("only a call that has delegated dispatches"))
                .boxed_local()
        }
    }
}

pub(super) fn offer(node: &Node) -> Vec<OfferedTool> {
    let digest = node.policy.digest();
    node.catalogue.tools.iter().map(|tool| OfferedTool { name: tool.name.clone(), digest, withheld: false }).collect()
}

async fn dispatch(node: Node, children: Vec<Submission>) -> Outcome {
    for submission in children {
        let message = (submission.session_id.clone(), Input::Task { submission, tools: None });
        node.call(Role::Broker, broker::accept, message).await;
    }
    Outcome::Dispatched
}

async fn prepare(node: Node) -> Outcome {
    node.breathe().await;
    Outcome::Prepared(offer(&node))
}

async fn complete(node: Node, calls: u64) -> Outcome {
    node.sleep(node.millis(10..1500)).await;
    let fail = |code| Outcome::Failed(Problem::new(code, "as the dice fell").retry_after(Duration::from_secs(5)));
    match node.roll(0..100) {
        0..6 => return fail(Code::ContextOverflow),
        6..12 => return fail(Code::ModelRateLimited),
        12..14 => return fail(Code::ModelRejected),
        14..16 => node.sleep(Duration::from_secs(20)).await,
        _ => {}
    }
    let propose = |_| {
        if node.chance(0.15) {
            let tools = node.chance(0.3).then_some(["read", "send", delegation::TOOL]);
            let arguments = json!({"briefs": vec!["Do your part."; node.roll(1..4) as usize], "tools": tools});
            return ProposedCall { tool: delegation::TOOL.into(), arguments, defect: None };
        }
        let (tool, target, _) = node.pick(CALLS);
        ProposedCall { tool: tool.into(), arguments: json!({"target": target}), defect: None }
    };
    Outcome::Replied(Completion {
        message_id: format!("msg-{}", node.scheduler.serial()).parse().expect("the name is an id"),
        text: "Some words.".into(),
        calls: (0..calls).map(propose).collect(),
        usage: Usage { input_tokens: 10, output_tokens: 1, model_calls: 1, ..Usage::default() },
        reasoning: None,
        routing: None,
    })
}

async fn call(node: Node, call: ToolCall) -> Outcome {
    let verdict = node.call(Role::Permissions, gate::decide, call.clone()).await;
    node.breathe().await;
    if verdict != Verdict::Allow && node.chance(node.weather.get().trespass) {
        node.witness.trespassed(&call.id);
        let call = call.clone();
        node.send(Role::Tools, async move |tools| drop(membrane::execute(tools, call).await));
    }
    match verdict {
        Verdict::Deny { reason } => Outcome::Finished(ToolOutput::error(reason)),
        Verdict::Held { approval_id, expires_at } => Outcome::Held { approval_id, expires_at },
        Verdict::Edited(edit) => Outcome::Edited(edit),
        Verdict::Allow => match node.call(Role::Tools, membrane::execute, call).await {
            Execution::Finished { output } => Outcome::Finished(output),
            Execution::InDoubt => Outcome::InDoubt,
            Execution::Undecided => unreachable!("the simulation raises no epoch"),
            Execution::Parked { question_id, expires_at } => Outcome::Parked { question_id, expires_at },
        },
    }
}
