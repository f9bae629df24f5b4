//! `memory`, killed at each of its commits, and as two replicas.

use chancery_tests::side_by_side;
use kit::fail_point::Trigger;
use schemas::ServiceName;

use super::*;

fn edition(word: &str) -> String {
    (0..100).map(|number| format!("# {number}\n\n{word}\n\n")).collect()
}

/// One changed document and one lesson, with a crash after so many commits.
async fn crash_after(skip: u32) {
    let chancery = lexical().script(learner).toml("memory.observe = true").start().await;
    add(&chancery, "docs", "a.md", edition("Old")).await;
    settled(&chancery).await;
    let armed = chancery.arm_in(ServiceName::Memory, "sql.after_commit", Trigger { skip, pause: false });
    let queued = send(&chancery, "docs", "a.md", edition("New")).await.parse();
    assert_eq!(read(&chancery, &queued).await.passages, 100);
    chancery.ask(&lesson(json!([{"text": "Ada leads Apollo", "links": [link("Ada", "leads", "Apollo")]}]))).await;
    armed.fired().await;
    settled(&chancery).await;
    assert_eq!([titles(&chancery, "old").await.len(), titles(&chancery, "new").await.len()], [0, 10]);
    for (select, count) in [
        ("SELECT id FROM entries WHERE corpus = 'passages'", 100),
        ("SELECT org FROM totals WHERE corpus = 'passages' AND entries = 100", 1),
        ("SELECT id FROM entries WHERE corpus = 'turns'", 1),
        ("SELECT id FROM memories", 1),
        ("SELECT id FROM edges", 1),
        ("SELECT source FROM hidden", 0),
    ] {
        assert_eq!(rows(&chancery, select).await, count, "{select}");
    }
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_crash_in_the_middle_of_a_draft_loses_and_repeats_nothing() {
    crash_after(4).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn nor_does_one_at_any_other_commit() {
    side_by_side(0..14, async |&skip| crash_after(skip).await).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn replicas_share_the_queue_and_see_each_others_vectors() {
    let cluster = semantic().cluster().await;
    let fact = remember(&cluster, json!({"text": "I am allergic to peanuts."})).await;
    cluster.put("/v1/collections/docs", json!({})).await.ok();
    let mut queued = Vec::new();
    for number in 0..6 {
        queued.push(send(&cluster, "docs", &format!("{number}.txt"), "Word").await.parse());
        assert_eq!(recalled(&cluster, "Which foods make me ill?").await.len(), 1);
    }
    cluster.delete(&format!("/v1/memories/{}", fact.id)).await.ok();
    cluster.member("memory-1").kill().await;
    for document in &queued {
        assert_eq!(read(&cluster, document).await.passages, 1);
    }
    assert_eq!((titles(&cluster, "word").await.len(), recalled(&cluster, "peanuts").await.len()), (6, 0));
}
