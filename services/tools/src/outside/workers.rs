//! Tools that an account serves on the bus, from a process of its own.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context as _, bail};
use bus::{Request, Unanswered};
use ring::hmac;
use schemas::{
    ActorId, Context, OrgId, Page, Problem, ServerName, Timestamp,
    access::Right,
    call::ToolOutput,
    outside::{
        self, ListWorkers, RegisterWorker, RemoveWorker, SIGNATURE_HEADER, WORKER, Worker, WorkerCall, WorkerResult,
        WorkerTerms, WorkerTool,
    },
    perimeter::Outlet,
    seat::{self, ListSeats},
    secrets::SecretText,
    tools::ToolSpec,
};
use serde_json::Value;

use super::{Outside, PATIENCE, pins};
use crate::{membrane::AdmittedCall, tool::Doubt};

/// A worker that is at work says so every second.
const SILENCE: Duration = Duration::from_secs(5);
/// Allows for a worker's clock.
const CALL_LIFETIME: Duration = Duration::from_mins(5);

pub(crate) async fn register(outside: Arc<Outside>, request: Request<RegisterWorker>) -> Result<WorkerTerms, Problem> {
    let context = &request.context;
    if context.is_person() && !context.may(Right::Admin) {
        return Err(Problem::forbidden("only a service account or an admin may serve tools"));
    }
    let source = format!("{WORKER}{}", context.actor);
    let spec = |WorkerTool { name, description, parameters, idempotent }| {
        // It becomes part of a subject.
        let name: ServerName = String::try_into(name)?;
        let spec = ToolSpec::outside(format!("{source}:{name}"), description, parameters, Outlet::Anywhere);
        pins::check(&spec).map(|()| ToolSpec { idempotent, ..spec }.versioned())
    };
    let tools = request.body.tools.into_iter().map(spec).collect::<Result<Vec<_>, Problem>>()?;
    outside.take_offer(context, &source, &tools, false).await?;
    let held = outside.store.pins(context).held().await?;
    Ok(WorkerTerms {
        secret: outside.secret(&context.org, &context.actor)?,
        held: held.into_iter().filter(|pin| pin.source == source).map(|pin| pin.name).collect(),
    })
}

pub(crate) async fn list(outside: Arc<Outside>, request: Request<ListWorkers>) -> Result<Page<Worker>, Problem> {
    outside.workers(&request.context).await.map(Page::whole)
}

pub(crate) async fn remove(outside: Arc<Outside>, request: Request<RemoveWorker>) -> Result<Worker, Problem> {
    let (context, account) = (&request.context, &request.body.account);
    if *account != context.actor {
        context.require(Right::Admin)?;
    }
    let worker = outside.workers(context).await?.into_iter().find(|worker| worker.account == *account);
    let worker = worker.ok_or_else(|| Problem::not_found("worker", account))?;
    outside.forget(context, &format!("{WORKER}{account}")).await.map(|()| worker)
}

impl Outside {
    async fn workers(&self, context: &Context) -> Result<Vec<Worker>, Problem> {
        let mut workers = BTreeMap::<ActorId, Vec<_>>::new();
        for name in self.store.pins(context).names_of_workers_tools().await? {
            let account = outside::split(&name).unwrap_or_default().0.parse()?;
            workers.entry(account).or_default().push(name);
        }
        Ok(workers.into_iter().map(|(account, tools)| Worker { account, tools }).collect())
    }

    fn secret(&self, org: &OrgId, account: &ActorId) -> Result<SecretText, Problem> {
        let holder = Context::new(org.clone(), account.clone());
        Ok(SecretText(hex::encode(self.vault.of(&holder).derive("calls to a worker")?)))
    }

    pub(super) async fn call_worker(
        &self,
        spec: &ToolSpec,
        call: &AdmittedCall,
        arguments: Value,
    ) -> anyhow::Result<ToolOutput> {
        let (context, (account, tool)) = (call.context(), outside::split(&spec.name).unwrap_or_default());
        let absent = |cause: &str| format!("the call did not run: the worker {account} cannot be reached ({cause})");
        let seats =
            self.bus.call(context, &ListSeats { account: Some(account.parse()?), number: None }, PATIENCE).await?;
        let seat = &seats.first().with_context(|| absent("it is disabled, or has never connected"))?.seat;
        let body = serde_json::to_vec(&WorkerCall {
            idempotency_key: call.id().clone(),
            tool: tool.into(),
            arguments,
            requester: context.actor.clone(),
            task_id: call.task_id().clone(),
            expires_at: Timestamp::now() + CALL_LIFETIME,
        })?;
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.secret(&seat.org, &seat.actor)?.0.as_bytes());
        let (subject, signature) =
            (seat::outbound(seat.number, &seat::worker(tool)), hex::encode(hmac::sign(&key, &body)));
        match self.bus.ask_client(subject, &[(SIGNATURE_HEADER, &signature)], body.into(), SILENCE).await {
            Ok(reply) => match serde_json::from_slice(&reply) {
                Ok(WorkerResult { text, is_error }) => Ok(self.output(call, text, is_error, Vec::new()).await),
                Err(error) => bail!(Doubt(format!("the worker's reply cannot be read ({error})"))),
            },
            Err(Unanswered::Unsent(cause)) => bail!(absent(&cause)),
            Err(Unanswered::Silent) => bail!(Doubt("the worker fell silent in mid-call".into())),
        }
    }
}
