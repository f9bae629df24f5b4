//! A provider's limits: held across its models and across replicas, and shared between organisations.

use std::sync::Arc;

use chancery_tests::{
    Gate, Installation, Model, ModelRequest, PATIENCE, Reply, echo, eventually, in_order, say, until,
};
use futures::future::join_all;
use schemas::{
    Context, OrgId, ServiceName, SessionId, TaskId,
    llm::{Complete, Purpose},
    message::Message,
    task::TaskStatus,
};

use super::{refusal, second_llm, table};

async fn waiting(chancery: &Installation, calls: f64) {
    let is_met = async || chancery.metric("chancery_model_calls_waiting", "name=\"default\"").await == calls;
    eventually(&format!("{calls} calls to wait"), async || is_met().await.then_some(())).await;
}

fn held(gate: &Gate) -> impl Fn(&ModelRequest) -> Reply + use<> {
    let gate = gate.clone();
    move |request| echo(request).after(&gate)
}

#[tokio::test]
async fn organisations_take_turns_at_one_account_whichever_of_its_models_they_use() {
    let gate = Gate::new();
    let toml = "[models.twin]\nprovider = 'openai'\nbase_url = '{model}'\nmodel = 'twin'\nconcurrent_calls = 1";
    let chancery = Installation::builder().toml(toml).script(held(&gate)).start().await;
    let session = chancery.bus_as(ServiceName::Session).await;
    let calls = async |org: &str, model: &str, count| {
        let context = Context::system(org.parse::<OrgId>().unwrap());
        let call = async |_| {
            let request = Complete {
                session_id: SessionId::generate(),
                task_id: TaskId::generate(),
                purpose: Purpose::Turn,
                system: String::new(),
                messages: vec![Message::user(org)],
                tools: Arc::default(),
                model: Some(model.into()),
                agent: None,
                lineage: Vec::new(),
                output_schema: None,
                delegators: Vec::new(),
                labels: Default::default(),
                leave: Vec::new(),
            };
            assert_eq!(session.call(&context, &request, PATIENCE).await.unwrap().text, org);
        };
        join_all((0..count).map(call)).await
    };

    let latecomer = async {
        waiting(&chancery, 5.0).await;
        calls("b", "twin", 2).await
    };
    let release = async {
        waiting(&chancery, 7.0).await;
        assert_eq!(chancery.model.requested(1).await.len(), 1);
        gate.release();
    };
    tokio::join!(calls("a", "default", 6), latecomer, release);
    assert_eq!(chancery.model.requests().iter().map(ModelRequest::prompt).collect::<String>(), "ababaaaa");
}

#[tokio::test]
async fn a_call_past_the_minutes_requests_waits_and_can_be_cancelled() {
    let chancery = Installation::builder().toml("[models.default]\nrequests_per_minute = 2").start().await;
    for _ in 0..2 {
        chancery.output(&chancery.submit("Hello").await).await;
    }
    let third = chancery.submit("Hello").await;
    waiting(&chancery, 1.0).await;
    chancery.cancel(&third).await;
    chancery.reaches(&third, TaskStatus::Cancelled).await;
    waiting(&chancery, 0.0).await;
    assert_eq!(chancery.model.requests().len(), 2);
}

#[tokio::test]
async fn a_queue_moves_to_the_stand_in_once_its_model_is_resting() {
    let (gate, spare) = (Gate::new(), Model::start(|_| say("Spare")).await);
    let builder = Installation::builder().toml("[models.default]\nconcurrent_calls = 1\nfailover = ['spare']");
    let script = in_order([refusal(402, "no credit").after(&gate), say("Main").after(&Gate::new())]);
    let chancery = builder.toml(&table("spare", "openai", &spare)).script(script).start().await;

    let tasks = join_all((0..5).map(|_| chancery.submit("Hello"))).await;
    waiting(&chancery, 4.0).await;
    gate.release();
    assert_eq!(join_all(tasks.iter().map(|task| chancery.output(task))).await, ["Spare"; 5]);
    assert_eq!(chancery.model.requests().len(), 1);
}

#[tokio::test]
async fn two_replicas_together_keep_to_one_limit() {
    let gate = Gate::new();
    let builder = Installation::builder().toml("[models.default]\nconcurrent_calls = 4");
    let chancery = builder.script(held(&gate)).start().await;
    let replica = second_llm(&chancery, &[]).await;
    let has_counted = || [chancery.log(), replica.log()].iter().all(|log| log.contains(r#""replicas":2"#));
    until("each replica to count the other", has_counted).await;

    let tasks = join_all((0..30).map(|_| chancery.submit("Hello"))).await;
    waiting(&chancery, 26.0).await;
    assert_eq!(chancery.model.requested(4).await.len(), 4);
    gate.release();
    assert_eq!(join_all(tasks.iter().map(|task| chancery.output(task))).await, ["Hello"; 30]);
}
