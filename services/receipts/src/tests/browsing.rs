//! Listing the stored receipts, and verifying them in place.

use super::*;
use crate::browse::STRETCH;

impl Pair {
    /// Every page's receipts, and the number of pages.
    async fn listed(&self, mut filter: ListReceipts) -> (Vec<ReceiptRow>, usize) {
        let (mut rows, mut pages) = (Vec::new(), 0);
        loop {
            let page = self.replicas[pages % 2].list(&self.context, &filter).await.unwrap();
            rows.extend(page.items);
            (filter.page.cursor, pages) = (page.next, pages + 1);
            if filter.page.cursor.is_none() {
                return (rows, pages);
            }
        }
    }

    async fn summaries(&self, filter: ListReceipts) -> Vec<String> {
        self.listed(filter).await.0.into_iter().map(|row| row.summary).collect()
    }

    /// Unsigned decisions, which are quick to write.
    async fn fill(&self, session: &str, receipts: u64) {
        let decide = |n| self.send(0, Job::Decide(read(session, &format!("n{n}")).decision(Decision::Allow)));
        join_all((0..receipts).map(decide)).await;
    }

    async fn audit(&self, session: Option<&str>) -> Verification {
        let auditor = Auditor::new(self.replicas[0].clone());
        auditor.verify(&self.context, session.map(|id| id.parse().unwrap())).await.unwrap()
    }

    async fn tamper(&self, change: &'static str, serial: u64) {
        let statement = sql!(change).and("WHERE org = ? AND serial = ?", kit::params![&self.context.org, serial]);
        assert_eq!(self.replicas[0].store.0.execute(statement).await, Ok(1));
    }
}

#[tokio::test]
async fn pages_hold_what_the_export_holds_in_reverse() {
    let pair = Pair::start().await;
    tokio::join!(pair.fill("a", 200), pair.fill("b", 50));
    for (session, pages) in [(None, 3), (Some("a"), 2), (Some("b"), 1)] {
        let export = pair.export(session).await;
        let session_id = session.map(|id| id.parse().unwrap());
        let listed = pair.listed(ListReceipts { session_id, ..Default::default() }).await;
        assert!(listed.0.iter().map(|row| row.line.as_str()).eq(export.lines().rev().skip(1)), "{session:?}");
        assert_eq!(listed.1, pages);
    }
    let elsewhere = pair.replicas[0].list(&schemas::Context::system(OrgId::generate()), &ListReceipts::default()).await;
    assert_eq!(elsewhere, Ok(Page::whole(Vec::new())));
}

#[tokio::test]
async fn filters_match_exactly_and_reach_past_one_stretch() {
    let pair = Pair::start().await;
    let call_id = Some(write("a", "1").call.id);
    pair.run(0, write("a", "1")).await;
    pair.run(0, read("a", "10")).await;
    pair.fill("a", STRETCH).await;

    let story = ["fs_write succeeded", "fs_write was admitted to run", "fs_write was allowed (rule:1)"];
    let by_call = ListReceipts { call_id, ..Default::default() };
    assert_eq!(pair.summaries(by_call.clone()).await, story);
    assert_eq!(pair.listed(by_call.clone()).await.1, 2);
    assert_eq!(pair.summaries(ListReceipts { kind: Some(ReceiptKind::Outcome), ..by_call.clone() }).await, story[..1]);
    let tool = |name: &str| ListReceipts { tool: Some(name.into()), ..Default::default() };
    assert_eq!(pair.summaries(tool("fs_write")).await, story);
    let near_misses = ["FS_WRITE", "fs_writ", "fs%", "fs_writ_", "'\0\""].map(tool);
    let others = [
        ListReceipts { task_id: "tsk".parse().ok(), ..by_call.clone() },
        ListReceipts { session_id: "b".parse().ok(), ..by_call },
        ListReceipts { call_id: "unknown".parse().ok(), ..Default::default() },
    ];
    for filter in near_misses.into_iter().chain(others) {
        assert_eq!(pair.summaries(filter.clone()).await, [""; 0], "{filter:?}");
    }
}

#[tokio::test]
async fn each_kind_of_damage_is_found_at_its_place() {
    const DELETE: &str = "DELETE FROM receipts";
    // Serial 1 is the boot, 2 to 4 are session a, and 5 to 7 are session b.
    let cases = [
        ("UPDATE receipts SET line = replace(line, 'allow', 'deny')", 5, "it has been changed", Some(1)),
        ("UPDATE receipts SET line = ''", 6, "not one whole receipt", Some(2)),
        (DELETE, 7, "is missing", Some(3)),
        (DELETE, 3, "is missing", None),
        (DELETE, 1, "first receipt of system is missing", None),
    ];
    for (change, serial, words, place_in_b) in cases {
        let pair = Pair::start().await;
        pair.run(0, write("a", "1")).await;
        pair.run(0, read("b", "1")).await;
        assert!(matches!(pair.audit(None).await, Verification::Verified { receipts: 8, chains: 3, .. }));
        pair.tamper(change, serial).await;

        let Verification::Invalid { position, cause, receipt } = pair.audit(None).await else { panic!("{change}") };
        assert_eq!((position, receipt.map(|row| row.serial)), (serial, (change != DELETE).then_some(serial)));
        assert!(cause.contains(words), "{change}: {cause}");
        match pair.audit(Some("b")).await {
            Verification::Invalid { position, .. } => assert_eq!(Some(position), place_in_b),
            Verification::Verified { receipts, .. } => assert_eq!((receipts, place_in_b), (3, None)),
        }
        assert_eq!(pair.listed(ListReceipts::default()).await.0.len(), if change == DELETE { 7 } else { 8 });
    }
}

#[tokio::test]
async fn a_retry_joins_the_check_and_a_later_request_looks_again() {
    let pair = Pair::start().await;
    pair.fill("a", 1200).await;
    let auditor = Auditor::new(pair.replicas[0].clone());
    let verify = async || auditor.verify(&pair.context, None).await.unwrap();
    // Each check of its own would carry its own time.
    let (first, retry) = tokio::join!(verify(), verify());
    assert!(matches!(first, Verification::Verified { receipts: 1201.., .. }) && first == retry, "{first:?} {retry:?}");

    pair.tamper("UPDATE receipts SET line = '{}'", 1100).await;
    assert!(matches!(verify().await, Verification::Invalid { position: 1100, .. }));
    pair.tamper("DELETE FROM receipts", 7).await;
    assert!(matches!(verify().await, Verification::Invalid { position: 7, .. }));
    let page = pair.replicas[0].export(&pair.context, &ExportReceipts::default()).await.unwrap();
    assert_eq!(page.lines.lines().count(), 499, "a gap must not make the rest one page");
}
