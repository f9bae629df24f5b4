//! One model call, in as many attempts on as many models as it takes.

use std::{sync::Arc, time::Instant};

use bus::Request;
use schemas::{
    Code, Problem,
    catalogue::metrics::MODEL_FAILOVERS,
    llm::{Complete, Completion, Purpose},
    message::{Origin, Part},
    models::{GetTraits, Routing, Tier, Traits},
};

use crate::{
    Llm, attempt::attempt, auto, estimate, failover::Failover, failure::Failure, models::Model, safeguards,
    settings::Settings,
};

pub(crate) async fn get_traits(llm: Arc<Llm>, request: Request<GetTraits>) -> Result<Traits, Problem> {
    llm.models.traits(request.body.model.as_deref())
}

pub(crate) async fn complete(llm: Arc<Llm>, request: Request<Complete>) -> Result<Completion, Problem> {
    let body = &request.body;
    let (name, choice) = match llm.models.asked_for(body.model.as_deref()) {
        Some(name) => (name.to_owned(), None),
        None if body.purpose == Purpose::Turn => {
            let choice = auto::choose(body);
            (choice.tier.clone(), Some(choice))
        }
        None => (Tier::Fast.to_string(), None),
    };
    let own = llm.own_models(&request.context).await?;
    let route = llm.models.route(&name)?.into_iter().map(|shared| own.in_place_of(shared)).collect();
    let (guard, setting) = (llm.guards.of(&request.context.org).await?, safeguards::setting(&request.context, body));
    let route = safeguards::permitted(&guard, &setting, body, route)?;
    let mut failover = Failover::new(with_room(route, body)?, Instant::now());
    while let Some((model, pause)) = failover.next(Instant::now()) {
        if !pause.is_zero() {
            request.abandoned.run_until_cancelled(tokio::time::sleep(pause)).await.ok_or_else(abandoned)?;
        }
        let suited = without_unread_files(&request, &model.settings);
        let ended = match attempt(&llm, model, suited.as_ref().unwrap_or(&request), failover.has_stand_in()).await {
            Err(refusal) if refusal.code == Code::BudgetExceeded && failover.drop_stand_in() => {
                tracing::warn!(task = %body.task_id, "a stand-in was passed over: {}", refusal.detail);
                continue;
            }
            ended => ended?,
        };
        let failure = match ended {
            Ok(mut completion) => {
                let passed_over = failover.answered();
                for passed in &passed_over {
                    kit::metrics::count(MODEL_FAILOVERS, [&passed.model, passed.cause.into()]);
                }
                if choice.is_some() || llm.models.are_several() {
                    completion.routing = Some(Routing { model: model.settings.name.clone(), choice, passed_over });
                }
                return Ok(completion);
            }
            Err(failure) => failure,
        };
        let Some(outage) = failure.outage() else {
            failover.answered();
            tracing::warn!(task = %body.task_id, "{failure}");
            return Err(failure.into());
        };
        tracing::debug!(task = %body.task_id, model = model.settings.name, "an attempt failed: {failure}");
        failover.failed(failure, outage, Instant::now(), rand::random());
    }
    let problem = failover.problem();
    tracing::warn!(task = %body.task_id, "{}", problem.detail);
    Err(problem)
}

/// The models whose windows could hold the conversation. If the first choice's cannot, it is compacted instead.
fn with_room<'a>(mut models: Vec<&'a Model>, request: &Complete) -> Result<Vec<&'a Model>, Failure> {
    let check = |model: &Model| model.settings.context_tokens.map_or(Ok(()), |size| estimate::check_fit(request, size));
    check(models[0])?;
    let stand_ins = models.split_off(1);
    models.extend(stand_ins.into_iter().filter(|model| check(model).is_ok()));
    Ok(models)
}

/// A copy for a model that would refuse a file which another on its route reads.
fn without_unread_files(request: &Request<Complete>, settings: &Settings) -> Option<Request<Complete>> {
    let is_unread = |part: &Part| match part {
        Part::File { artifact, .. } if artifact.media_type == "application/pdf" => !settings.pdfs,
        Part::File { .. } => !settings.images,
        _ => false,
    };
    request.body.messages.iter().flat_map(|message| &message.parts).find(|part| is_unread(part))?;
    let mut body = request.body.clone();
    for part in body.messages.iter_mut().flat_map(|message| &mut message.parts).filter(|part| is_unread(part)) {
        if let Part::File { artifact, .. } = part {
            let text = format!("(You cannot see {}: you do not take files of its type.)", artifact.id);
            *part = Part::Text { text, origin: Origin::User, tainted: false };
        }
    }
    let (context, abandoned) = (request.context.clone(), request.abandoned.clone());
    Some(Request { context, caller: request.caller, body, abandoned })
}

/// No one reads this, unless the notice of abandonment was false; then the caller asks again.
pub(crate) fn abandoned() -> Problem {
    Problem::unavailable("the model call was abandoned")
}
