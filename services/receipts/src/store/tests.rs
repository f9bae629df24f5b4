//! SQLite has no statistics here, so its choice of index follows from how a query is spelled.

use schemas::{
    SessionId,
    questions::{ListQuestions, QuestionStatus},
};
use tempfile::TempDir;

use super::*;

async fn empty_store(folder: &TempDir) -> Store {
    let database = Database::sqlite(&folder.path().join("receipts.sqlite")).await.unwrap();
    database.migrate(MIGRATIONS).await.unwrap();
    Store(database)
}

#[tokio::test]
async fn a_sessions_questions_are_found_by_index() {
    let (folder, org) = (TempDir::new().unwrap(), OrgId::default());
    let store = empty_store(&folder).await;
    for status in [None, Some(QuestionStatus::Pending), Some(QuestionStatus::Expired), Some(QuestionStatus::Answered)] {
        let filter = ListQuestions { status, session_id: Some(SessionId::generate()), ..ListQuestions::default() };
        let query = sql!(questions::SELECT);
        let plan =
            store.0.plan(store.org(&org).page_of_questions(query, &filter, Timestamp::now()).unwrap()).await.unwrap();
        assert!(plan.contains("questions_by_session") && plan.contains("questions_by_root"), "{plan}");
    }
}

#[tokio::test]
async fn the_audit_log_is_one_organisations_notes_and_is_found_by_index() {
    let (folder, ours) = (TempDir::new().unwrap(), "b".parse::<OrgId>().unwrap());
    let store = empty_store(&folder).await;
    for org in ["a", "b", "c"] {
        let rows = (1_u32..)
            .zip(["note", "checkpoint", "note", "note"])
            .map(|(seq, kind)| params![org, seq, SYSTEM_CHAIN, seq, format!(r#"{{"kind":"{kind}"}}"#)]);
        store.0.execute(sql!("INSERT INTO receipts VALUES").rows(rows)).await.unwrap();
    }
    for (before, expected) in [(u64::MAX, &[4_u64, 3, 1][..]), (4, &[3, 1]), (1, &[])] {
        let notes = store.org(&ours).notes_before(before).await.unwrap();
        assert_eq!(Vec::from_iter(notes.iter().map(|note| note.seq)), expected);
    }
    let plan = store.0.plan(sql!(audit::NOTES_BEFORE, &ours, &ours, u64::MAX, 1_u32)).await.unwrap();
    assert!(plan.contains("receipts_of_audit") && !plan.contains("TEMP B-TREE"), "{plan}");
}

#[tokio::test]
async fn organisations_are_listed_without_reading_their_sessions_chains() {
    let folder = TempDir::new().unwrap();
    let store = empty_store(&folder).await;
    assert!(store.orgs().await.unwrap().is_empty());
    let rows = ["a", "b"].into_iter().flat_map(|org| ["one", SYSTEM_CHAIN].map(|chain| params![org, chain, 1_u32, ""]));
    store.0.execute(sql!("INSERT INTO chains (org, chain, seq, hash) VALUES").rows(rows)).await.unwrap();
    assert_eq!(Vec::from_iter(store.orgs().await.unwrap().iter().map(OrgId::as_str)), ["a", "b"]);
    let plan = store.0.plan(sql!(ORGS, SYSTEM_CHAIN)).await.unwrap();
    assert!(!plan.contains("SCAN c"), "{plan}");
}
