//! Who may approve a held call.

use chancery_tests::{Account, Installation, Response};
use schemas::{permissions::Approval, receipts::EffectStatus, task::TaskStatus};
use serde_json::json;

use super::{obey, order, write};

async fn start(routing: &str) -> Installation {
    let rule = format!("[[rules]]\ntool = 'fs_write'\ndecision = 'ask'\n{routing}");
    Installation::builder().script(obey).toml(&rule).start().await
}

async fn vote(account: &Account, approval: &Approval, decision: &str) -> Response {
    account.post(&format!("/v1/approvals/{}", approval.id), json!({"decision": decision})).await
}

#[tokio::test]
async fn two_approvers_are_two_people_and_a_vote_outlasts_a_restart() {
    let mut chancery = start("approver = 'approver'\napprovals = 2\nother_than_requester = true").await;
    let (ada, bob) = (chancery.hire("Ada", "approver").await, chancery.hire("Bob", "approver").await);
    let (cy, member) = (chancery.hire("Cy", "approver").await, chancery.hire("Di", "member").await);
    chancery.post("/v1/people", json!({"name": "Robot", "is_service": true, "role": "approver"})).await.ok();
    let robot = chancery.with_key(&chancery.issue(json!({"name": "robot", "holder": "robot"})).await.token);
    let task = ada.ask(&write("a.txt", "agreed")).await;
    let [approval] = bob.pending().await;
    for (account, status) in [(&ada, 403), (&robot, 403), (&member, 404)] {
        assert_eq!(vote(account, &approval, "once").await.status, status);
    }
    assert_eq!(vote(&bob, &approval, "always").await.status, 400);
    for _ in 0..2 {
        assert_eq!(vote(&bob, &approval, "once").await.ok()["status"], "pending");
    }
    assert_eq!(bob.get(&format!("/v1/sessions/{}", task.session_id)).await.status, 404);

    chancery.restart().await;
    assert_eq!(chancery.task(&task).await.status, TaskStatus::AwaitingApproval);
    vote(&chancery.with_key(cy.key()), &approval, "once").await.ok();
    chancery.output(&task).await;
    assert_eq!(chancery.read("a.txt"), "agreed");
    let receipts = chancery.verified_export().await.receipts;
    assert!(receipts.contains(r#""bob""#) && receipts.contains(r#""cy""#), "an approver is not receipted");
}

#[tokio::test]
async fn a_manager_decides_for_their_own_people_alone() {
    let chancery = start("approver = 'manager'").await;
    let (ada, boss) = (chancery.hire("Ada", "member").await, chancery.hire("Boss", "member").await);
    let approver = chancery.hire("Other", "approver").await;
    chancery.patch("/v1/people/ada", json!({"manager": "boss"})).await.ok();
    let task = ada.ask(&write("a.txt", "refused")).await;
    let [approval] = boss.pending().await;
    assert_eq!(vote(&ada, &approval, "once").await.status, 403);
    assert_eq!(vote(&approver, &approval, "once").await.status, 404);
    boss.decide(&approval, "deny").await;
    assert!(ada.output(&task).await.contains("denied"));
    assert!(!chancery.root().join("a.txt").exists());
}

#[tokio::test]
async fn one_persons_standing_leave_is_not_anothers() {
    let chancery = start("").await;
    let (ada, bob) = (chancery.hire("Ada", "member").await, chancery.hire("Bob", "member").await);
    let shared = super::start(&ada, json!({"prompt": write("a.txt", "a"), "visibility": "organisation"})).await;
    let [approval] = ada.pending().await;
    assert_eq!(vote(&bob, &approval, "once").await.status, 403, "seeing a call is not deciding it");
    ada.decide(&approval, "always").await;
    ada.output(&shared).await;
    assert_eq!(ada.ask(&write("a.txt", "b")).await.status, TaskStatus::Completed);
    assert_eq!(bob.ask_in(&shared.session_id, &write("a.txt", "c")).await.status, TaskStatus::AwaitingApproval);
}

#[tokio::test]
async fn a_call_approved_after_its_person_was_disabled_does_not_run() {
    let chancery = start("").await;
    let task = chancery.hire("Ada", "member").await.ask(&write("a.txt", "late")).await;
    let [approval] = chancery.pending().await;
    chancery.patch("/v1/people/ada", json!({"disabled": true})).await.ok();
    tokio::time::sleep(schemas::identity::KEY_LIFETIME).await;
    chancery.decide(&approval, "once").await;
    chancery.finished(&task).await;
    assert!(!chancery.root().join("a.txt").exists());
}

#[tokio::test]
async fn an_approver_cannot_borrow_the_requesters_files_by_an_edit() {
    for (routing, approvers, admins) in [("approver = 'approver'", 403, 200), ("other_than_requester = true", 400, 400)]
    {
        let chancery = start(routing).await;
        let (ada, eve) = (chancery.hire("Ada", "member").await, chancery.hire("Eve", "approver").await);
        ada.ask(&write("a.txt", "a")).await;
        let [approval] = eve.pending().await;
        let (path, arguments) = (format!("/v1/approvals/{}", approval.id), json!({"path": "b.txt", "content": ""}));
        for (account, status) in [(&eve, approvers), (&*chancery, admins)] {
            assert_eq!(account.post(&format!("{path}/preview"), json!({"arguments": arguments})).await.status, status);
            assert_eq!(account.post(&path, json!({"decision": "once", "arguments": arguments})).await.status, status);
        }
    }
}

#[tokio::test]
async fn an_admin_stands_in_for_a_manager_but_not_on_their_own_call() {
    let chancery = start("approver = 'manager'").await;
    let ada = chancery.hire("Ada", "admin").await;
    chancery.hire("Boss", "member").await;
    chancery.patch("/v1/people/ada", json!({"manager": "boss"})).await.ok();
    let task = ada.ask(&write("a.txt", "a")).await;
    let [approval] = ada.pending().await;
    chancery.patch("/v1/people/boss", json!({"disabled": true})).await.ok();
    assert_eq!(vote(&ada, &approval, "once").await.status, 403);
    chancery.decide(&approval, "once").await;
    ada.output(&task).await;
}

#[tokio::test]
async fn a_retry_of_what_others_approved_takes_their_word_again() {
    let rule = "[[rules]]\ntool = 'fs_edit'\ndecision = 'ask'\nother_than_requester = true";
    let chancery = Installation::builder().script(obey).toml(rule).file("a.txt", "a").start().await;
    let (ada, bob) = (chancery.hire("Ada", "member").await, chancery.hire("Bob", "member").await);
    let approver = chancery.hire("Cy", "approver").await;
    let prompt = order("fs_edit", json!({"path": "a.txt", "old": "a", "new": "b"}));
    let task = super::start(&ada, json!({"prompt": prompt, "visibility": "organisation"})).await;
    let [approval] = approver.pending().await;
    chancery.arm("tools.after_admit");
    approver.decide(&approval, "once").await;
    let path = format!("/v1/effects/{}", chancery.effect(EffectStatus::Unknown).await.id);
    for (account, resolution) in [(&bob, "failed"), (&bob, "retry"), (&ada, "retry")] {
        account.post(&path, json!({"resolution": resolution})).await.problem(403, "forbidden");
    }
    approver.post(&path, json!({"resolution": "retry"})).await.ok();
    ada.output(&task).await;
    assert_eq!(chancery.read("a.txt"), "b");
}
