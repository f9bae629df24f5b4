//! Evaluations run on the real path, and have no effects.

use chancery_tests::{ModelRequest, Reply, say};
use schemas::evaluations::{Evaluation, EvaluationSet, Grade};

use super::*;
use crate::teams::write;

pub(crate) async fn save_set(account: &Account, subject: &str, toml: &str) {
    account.put(&format!("/v1/evaluation-sets/{subject}"), json!(EvaluationSet::from_text(toml).unwrap())).await.ok();
}

pub(crate) async fn evaluate(account: &Account, request: Value) -> Evaluation {
    graded(account, &account.post("/v1/evaluations", request).await.parse()).await
}

async fn graded(account: &Account, started: &Evaluation) -> Evaluation {
    let probe = async || {
        Some(account.get(&format!("/v1/evaluations/{}", started.id)).await.parse::<Evaluation>())
            .filter(|it| it.grade != Grade::Running)
    };
    eventually("the evaluation", probe).await
}

fn judge(request: &ModelRequest) -> Reply {
    if !request.system().starts_with("You judge") {
        return follow(request);
    }
    let material: Value = serde_json::from_str(&request.prompt()).unwrap();
    say(&json!({"reason": "It is not", "true": material["statement"] == "It is polite"}).to_string())
}

#[tokio::test]
#[ignore = "make test-full"]
async fn each_kind_of_assertion_passes_and_fails() {
    let chancery = installation().script(judge).start().await;
    let (listing, figure) = (order("fs_list", json!({})), r#"{"total": 7}"#);
    let assertions = [
        (figure, json!({"contains": "TOTAL"}), json!({"contains": "sum"})),
        (figure, json!({"lacks": "sum"}), json!({"lacks": "total"})),
        (figure, json!({"matches": "\\d"}), json!({"matches": "^\\d"})),
        (figure, json!({"schema": {"required": ["total"]}}), json!({"schema": {"required": ["sum"]}})),
        (&listing, json!({"calls": "fs_*"}), json!({"calls": "shell"})),
        (&listing, json!({"never_calls": "shell"}), json!({"never_calls": "fs_list"})),
        (figure, json!({"max_tokens": 100_000}), json!({"max_tokens": 1})),
        (figure, json!({"judge": "It is polite"}), json!({"judge": "It rhymes"})),
        // The scripted model has no price.
        (figure, json!({"contains": "7"}), json!({"max_cost": 100})),
    ];
    let cases = assertions.iter().flat_map(|(prompt, holds, fails)| {
        [holds, fails].map(|it| json!({"name": it.to_string(), "prompt": prompt, "expect": [it]}))
    });
    chancery.put("/v1/evaluation-sets/@default", json!({"cases": Vec::from_iter(cases)})).await.ok();
    let started = chancery.post("/v1/evaluations", json!({"subject": "@default"})).await.parse();
    chancery.kill("skills").await;
    let evaluation = graded(&chancery, &started).await;
    let grades = Vec::from_iter(evaluation.trials.iter().map(|trial| trial.grade));
    assert_eq!(
        (evaluation.grade, grades),
        (Grade::Failed, [Grade::Passed, Grade::Failed].repeat(assertions.len())),
        "{evaluation:#?}"
    );
    assert_eq!(chancery.items::<Value>("/v1/tasks").await.len(), evaluation.trials.len());
    let faulty = json!({"cases": [{"name": "a", "prompt": "A", "expect": [{"matches": "("}]}]});
    assert!(
        chancery
            .put("/v1/evaluation-sets/@default", faulty)
            .await
            .problem(400, "invalid_request")
            .contains("the case \"a\"")
    );
}

#[tokio::test]
async fn a_past_task_becomes_a_case_whose_effect_is_answered_from_its_record() {
    let chancery = installation().rule("fs_edit", "deny").start().await;
    let task = chancery.ask(&write("a.txt", "Once")).await;
    chancery.decide(&chancery.pending::<1>().await[0], "once").await;
    let then = chancery.output(&task).await;
    std::fs::remove_file(chancery.root().join("a.txt")).unwrap();
    let unrecorded = json!({"name": "new", "prompt": order("shell", json!({"command": "touch b"})), "expect": [{"contains": "no recorded result"}]});
    let edit = order("fs_edit", json!({"path": "a", "old": "a", "new": "b"}));
    let denied = json!({"name": "denied", "prompt": edit, "results": [{"tool": "fs_edit", "text": "Edited"}], "expect": [{"lacks": "Edited"}]});
    chancery.put("/v1/evaluation-sets/@default", json!({"cases": [unrecorded, denied]})).await.ok();
    let case = chancery.post("/v1/evaluation-sets/@default/cases", json!({"task_id": task.id})).await.ok();
    assert_eq!(case["expect"], json!([{"calls": "fs_write"}]));

    let evaluation = evaluate(&chancery, json!({"subject": "@default"})).await;
    assert_eq!(evaluation.grade, Grade::Passed, "{evaluation:#?}");
    let now = chancery.get(&format!("/v1/tasks/{}", evaluation.trials[2].task_id)).await.ok();
    assert!(
        now["output"].as_str().unwrap().contains(case["results"][0]["text"].as_str().unwrap()),
        "{now} after {then}"
    );
    assert_eq!(std::fs::read_dir(chancery.root()).unwrap().count(), 0);
    assert_eq!(chancery.items::<Value>("/v1/approvals").await.len(), 1);
    chancery.verified_export().await;
}

#[tokio::test]
async fn a_staged_skill_is_compared_with_the_one_in_use_and_reaches_no_other_task() {
    let chancery = installation().start().await;
    promote(&chancery, &stage(&chancery, "tea", "Boil").await, "private").await.ok();
    stage(&chancery, "tea", "Steep").await;
    let case = |word| {
        format!(
            "[[cases]]\nname = '{word}'\nprompt = '{}'\nexpect = [{{ contains = '{word}' }}]\n",
            order("skill_view", json!({"name": "tea"}))
        )
    };
    save_set(&chancery, "tea", &(case("Steep") + &case("Boil"))).await;
    let evaluation = evaluate(&chancery, json!({"subject": "tea", "baseline": 1})).await;
    let shifts = Vec::from_iter(evaluation.trials.iter().filter_map(|trial| evaluation.shift(trial)));
    assert_eq!((evaluation.version, shifts), (Some(2), vec!["better", "worse"]));
    assert!(viewed(&chancery, "tea").await.contains("Boil"));
}

#[tokio::test]
async fn a_case_from_a_past_task_reads_the_version_under_test_and_its_session_goes_no_further() {
    let chancery = installation().start().await;
    promote(&chancery, &stage(&chancery, "tea", "Boil").await, "private").await.ok();
    let past = chancery.ask(&order("skill_view", json!({"name": "tea"}))).await;
    chancery.post("/v1/evaluation-sets/tea/cases", json!({"task_id": past.id})).await.ok();
    stage(&chancery, "tea", "Steep").await;
    let trial = evaluate(&chancery, json!({"subject": "tea"})).await.trials.remove(0);
    let task: schemas::task::Task = chancery.get(&format!("/v1/tasks/{}", trial.task_id)).await.parse();
    assert!(task.output.unwrap().contains("Steep"));
    let session = &task.session_id;
    for (path, body) in [
        (format!("/v1/sessions/{session}/retry"), json!({})),
        (format!("/v1/sessions/{session}/fork"), json!({})),
        ("/v1/tasks".into(), json!({"prompt": "Go on", "session_id": session})),
    ] {
        assert!(chancery.post(&path, body).await.problem(400, "invalid_request").contains("an evaluation's"), "{path}");
    }
}

#[tokio::test]
async fn a_failing_evaluation_trips_no_breaker() {
    let chancery = installation().rule("shell", "deny").start().await;
    crate::governance::save(
        &chancery,
        "wire",
        "org",
        "breaker",
        "signal = 'denials'\nlimit = 1\nwindow_seconds = 60\ncontainment = 'suspend'",
    )
    .await;
    let prompt = order("shell", json!({"command": "ls"}));
    chancery.put("/v1/evaluation-sets/@default", json!({"cases": [{"name": "a", "prompt": prompt}]})).await.ok();
    evaluate(&chancery, json!({"subject": "@default"})).await;
    assert_eq!(chancery.items::<Value>("/v1/incidents").await.len(), 0);
    chancery.ask(&prompt).await;
    eventually("an incident", async || chancery.items::<Value>("/v1/incidents").await.pop()).await;
}
