//! Triggers that come to Chancery: webhooks and events. Each is stored as a run before it is acknowledged.

use std::{sync::Arc, time::Duration};

use bus::Request;
use schemas::{
    ActorId, Code, Digest, Problem, RunId, Timestamp,
    schedules::{HookReceipt, HookSignature, ReceiveEvent, ReceiveHook, RunCause, ScheduleStatus, Trigger},
};

use crate::{
    Scheduler,
    plan::{Plan, payload},
    signatures::{self, Use},
};

pub(crate) async fn receive_hook(
    scheduler: Arc<Scheduler>,
    request: Request<ReceiveHook>,
) -> Result<HookReceipt, Problem> {
    let (ReceiveHook { id, headers, body, ticket }, now) = (request.body, Timestamp::now());
    let hook = |plan: Plan| match plan.schedule.timing.trigger {
        Some(Trigger::Webhook { signature }) if plan.schedule.status != ScheduleStatus::Removed => {
            Some((plan, signature))
        }
        _ => None,
    };
    let (seen, scheme) =
        scheduler.store.find(&id).await?.and_then(hook).ok_or_else(|| Problem::not_found("webhook", &id))?;
    let key = signatures::verify(scheme, &scheduler.secret(&seen, Use::Trigger).await?, &headers, &body, now)?;
    let event = headers.get("x-github-event").filter(|_| scheme == HookSignature::Github);
    if event.is_some_and(|event| event == "ping") {
        return Ok(HookReceipt { run_id: None });
    }
    let (mut change, run_id) =
        (scheduler.store.change(&seen.org).await?, RunId::derive_near(&ticket, &[id.as_str(), &ticket]));
    // GitHub signs no time, so only memory keeps an old request from counting again.
    match change.arrive(&id, &key, &run_id, (scheme == HookSignature::Standard).then_some(now)).await? {
        Some(earlier) if earlier == run_id => return Ok(HookReceipt { run_id: Some(run_id) }),
        Some(earlier) => {
            return Err(Problem::new(
                Code::IdempotencyConflict,
                format!("this webhook has come before, as the run {earlier}"),
            ));
        }
        None => {}
    }
    let mut plan = change.plan(&id).await?;
    if !plan.is_active() {
        return Err(Problem::new(Code::Halted, "the schedule is paused"));
    }
    if plan.is_full() {
        return Err(Problem::new(Code::RateLimited, "too many of the schedule's runs are waiting")
            .retry_after(Duration::from_secs(60)));
    }
    let text =
        event.map(|event| format!("GitHub event: {event}\n")).unwrap_or_default() + &String::from_utf8_lossy(&body);
    let firing = plan.fire(run_id, RunCause::Trigger, Some(payload("The webhook's body", &text)), now);
    change.save_plans([&plan]).await?;
    change.save_runs([(&plan, &firing)]).await?;
    scheduler.commit(change).await.map(|()| HookReceipt { run_id: Some(firing.run.id) })
}

pub(crate) async fn receive_event(scheduler: Arc<Scheduler>, request: Request<ReceiveEvent>) -> Result<(), Problem> {
    let (context, ReceiveEvent { key, topic, payload: body }, now) = (&request.context, request.body, Timestamp::now());
    let mut change = scheduler.store.change(&context.org).await?;
    for mut plan in change.listening_to(&topic).await? {
        let is_heard = match &plan.schedule.timing.trigger {
            Some(Trigger::Subject { senders, .. }) if !senders.is_empty() => senders.contains(&context.actor),
            _ => [&plan.schedule.creator, &ActorId::service_account()].contains(&&context.actor),
        };
        let id = RunId::generate();
        if is_heard && change.arrive(&plan.schedule.id, &Digest::of(&key), &id, Some(now)).await?.is_none() {
            let firing =
                plan.fire(id, RunCause::Trigger, Some(payload("The event", &String::from_utf8_lossy(&body))), now);
            change.save_plans([&plan]).await?;
            change.save_runs([(&plan, &firing)]).await?;
        }
    }
    scheduler.commit(change).await
}
