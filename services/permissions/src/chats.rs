//! Decisions that people make in chats. A chat account is easier to take over than a sign-in, so each chat has a cap.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Code, Problem, Timestamp,
    gateways::ResolveInChat,
    permissions::{Approval, ApprovalStatus, Choice, ResolveApproval},
    receipts::RecordNote,
};

use crate::{gate::Gate, policy::BLANKET_TIER};

pub(crate) async fn resolve(gate: Arc<Gate>, request: Request<ResolveInChat>) -> Result<Approval, Problem> {
    let (context, ResolveInChat { id, decision, ticket, gateway, chat }) = (&request.context, request.body);
    let bot = gate.bots.iter().find(|bot| *bot.name() == gateway && bot.org == context.org);
    let cap = bot.ok_or_else(|| Problem::not_found("bot", &gateway))?.trust_cap_of(&chat);
    let store = gate.store(context);
    let case = store.known_case(&id).await?;
    case.question.require_standing(context, decision, false)?;

    // `always` gives leave for more than the call that was shown.
    let tier = if decision == Choice::Always { case.question.tier.max(BLANKET_TIER) } else { case.question.tier };
    let is_open = case.question.status_at(Timestamp::now()) == ApprovalStatus::Pending;
    let (topic, outcome) = if is_open && decision != Choice::Deny && tier > cap {
        let detail = format!("that gives leave at the tier {tier}, and this chat is trusted up to {cap}");
        ("approval_capped", Err(Problem::new(Code::AboveTrustCap, detail)))
    } else {
        let decision = ResolveApproval { id: id.clone(), decision, ticket: ticket.clone(), arguments: None };
        ("decided_in_chat", Ok(gate.resolve(context, &decision).await?))
    };
    let facts = [
        ("approval", id.to_string()),
        ("task_id", case.task_id.to_string()),
        ("decision", decision.to_string()),
        ("tier", tier.to_string()),
        ("trust_cap", cap.to_string()),
        ("gateway", gateway.to_string()),
    ];
    let note = RecordNote {
        key: format!("{topic}:{ticket}"),
        session_id: Some(case.question.session_id),
        topic: topic.into(),
        facts: facts.map(|(name, value)| (name.into(), value)).into(),
    };
    let mut change = store.change().await?;
    change.note(context, note, Timestamp::now()).await?;
    change.commit().await?;
    gate.outbox.flush();
    outcome
}
