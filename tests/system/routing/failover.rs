//! A model fails, and another answers.

use chancery_tests::{Gate, Installation, Model, Reply, echo, eventually, in_order, say, status};
use schemas::{
    Code,
    models::{Health, Outage, PassedOver},
    task::Task,
};
use serde_json::json;

use super::{ask, listed, refusal, routings, table};
use crate::artifacts::upload;

#[tokio::test]
async fn each_outage_fails_over_and_rests_the_model_and_a_bad_request_does_neither() {
    let cases = [
        (refusal(503, "overloaded"), Outage::ServerError, 2),
        (Reply::stream().text("Half").hang_up(), Outage::ServerError, 2),
        (say("Late").after(&Gate::new()), Outage::TimedOut, 1),
        (refusal(429, "slow down").header("retry-after", "600"), Outage::RateLimited, 1),
        (status(429, json!({"error": {"code": "insufficient_quota"}})), Outage::QuotaSpent, 1),
        (refusal(401, "revoked"), Outage::KeyRefused, 1),
    ];
    let mut toml = "[routing]\nrest_seconds = 600\n[models.default]\nfailover = ['spare']\n".to_owned();
    let (spare, failing) = (Model::start(|_| say("From the spare")).await, Model::start(echo).await);
    toml += &table("spare", "openai", &spare);
    for (number, case) in cases.iter().enumerate() {
        toml += &(table(&format!("m{number}"), "openai", &failing) + "failover = ['spare']\n");
        toml += if case.1 == Outage::TimedOut { "first_byte_seconds = 4\n" } else { "" };
    }
    let chancery = Installation::builder().toml(&toml).script(|_| refusal(400, "bad temperature")).start().await;

    let problem = chancery.ask("Hello").await.error.unwrap();
    assert!(problem.code == Code::ModelRejected && spare.requests().is_empty(), "{problem}");
    assert_eq!(listed(&chancery, "default").await.health, Health::Healthy);

    for (number, (reply, cause, attempts)) in cases.into_iter().enumerate() {
        let (name, before) = (format!("m{number}"), failing.requests().len());
        failing.set_script(in_order([reply]));
        for _ in 0..2 {
            let task = ask(&chancery, &name, "Hello", None).await;
            assert_eq!(chancery.output(&task).await, "From the spare");
            let [routing] = routings(&chancery, &task).await.try_into().unwrap();
            assert_eq!(
                (&*routing.model, routing.passed_over),
                ("spare", vec![PassedOver { model: name.clone(), cause }])
            );
        }
        assert_eq!(failing.requests().len() - before, attempts, "{cause}");
        let model = listed(&chancery, &name).await;
        assert_eq!((model.health, model.outage, model.resting_until.is_some()), (Health::Resting, Some(cause), true));
    }
    assert_eq!(chancery.metric("chancery_model_failovers_total", "server_error").await, 4.0);
    assert_eq!(chancery.metric("chancery_model_resting", "").await, 6.0);
    let printed = chancery.cli(&["models"]).await.ok();
    let line = printed.lines().find(|line| line.starts_with("m4 ")).unwrap();
    assert!(["m4-1", "spare", "resting", "quota_spent"].iter().all(|word| line.contains(word)), "{printed}");
    let page = chancery.page("/system/models").await.text;
    assert!(page.matches(">resting<").count() == 6 && page.contains("quota spent"), "{page}");

    spare.set_script(|_| refusal(402, "no credit"));
    let problem = ask(&chancery, "m5", "Hello", None).await.error.unwrap();
    assert!(["[m5]", "revoked", "[spare]", "no credit"].iter().all(|word| problem.detail.contains(word)), "{problem}");
}

#[tokio::test]
async fn one_call_probes_a_rested_model_and_its_answer_brings_the_rest_back() {
    let (spare, probe) = (Model::start(|_| say("Spare")).await, Gate::new());
    let toml = "[routing]\nrest_seconds = 1\n[models.default]\nfailover = ['spare']\nretries = 0\n";
    let script = in_order([refusal(500, "on fire"), say("Main").after(&probe)]);
    let builder = Installation::builder().toml(toml).toml(&table("spare", "openai", &spare));
    let chancery = builder.script(script).start().await;
    let answer = async || chancery.output(&chancery.submit("Hello").await).await;

    assert_eq!(answer().await, "Spare");
    let is_over = async || (listed(&chancery, "default").await.health == Health::Probing).then_some(());
    eventually("the rest to end", is_over).await;
    let probing = chancery.submit("Hello").await;
    probe.reached().await;
    assert_eq!((answer().await.as_str(), chancery.model.requests().len()), ("Spare", 2));
    probe.release();
    assert_eq!([chancery.output(&probing).await, answer().await], ["Main", "Main"]);
    assert_eq!(chancery.metric("chancery_model_resting", "").await, 0.0);
}

#[tokio::test]
async fn a_failed_models_text_is_withdrawn_before_its_stand_in_writes() {
    let (followed, seen, withdrawn) = (Gate::new(), Gate::new(), Gate::new());
    let spare = Model::start(in_order([say("Right").after(&withdrawn)])).await;
    let script = in_order([Reply::stream().text("Wrong").hold(&seen).hang_up().after(&followed)]);
    let builder = Installation::builder().toml("[models.default]\nfailover = ['spare']\nretries = 0");
    let chancery = builder.toml(&table("spare", "openai", &spare)).script(script).start().await;
    let task = chancery.submit("Hello").await;
    let mut events = chancery.events(&task.session_id).await;
    followed.release();

    let wrong = events.through(|event| event.name == "delta").await.pop().unwrap();
    seen.release();
    let reset = events.next().await.unwrap();
    assert_eq!((reset.name.as_str(), &reset.data["message_id"]), ("reset", &wrong.data["message_id"]));
    withdrawn.release();
    let rest = events.through(|event| event.name == "task_ended").await;
    assert!(rest.iter().all(|event| event.name != "reset" && !event.data.to_string().contains("Wrong")), "{rest:?}");
    assert_eq!(chancery.output(&task).await, "Right");
}

#[tokio::test]
async fn a_stand_in_that_reads_no_images_is_told_of_one_and_not_sent_it() {
    let blind = Model::start(|_| say("Blind")).await;
    let toml = "[models.default]\nimages = true\nfailover = ['blind']\n".to_owned() + &table("blind", "openai", &blind);
    let chancery = Installation::builder().toml(&toml).script(|_| refusal(402, "no credit")).start().await;

    let image = upload(&chancery, "a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".to_vec()).await;
    let task: Task = chancery.post("/v1/tasks", json!({"prompt": "Look", "attachments": [image.id]})).await.parse();
    assert_eq!(chancery.output(&task).await, "Blind");
    assert!(chancery.model.last_request().body.to_string().contains("data:image/png"));
    let sent = blind.last_request();
    assert!(!sent.body.to_string().contains("data:image/png") && sent.prompt().contains("You cannot see"));
}
