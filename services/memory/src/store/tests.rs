//! SQLite has no statistics here, so its choice of index follows from how a query is spelled.

use schemas::{Audience, EdgeId, NodeId};

use super::*;

#[tokio::test]
async fn what_runs_for_each_turn_or_on_a_timer_reads_only_its_own_rows() {
    let (folder, org) = (tempfile::tempdir().unwrap(), OrgId::default());
    let database = Database::sqlite(&folder.path().join("memory.sqlite")).await.unwrap();
    database.migrate(MIGRATIONS).await.unwrap();
    let (rings, names) = ([Audience::default()], ["a", "b", "c", "d"]);
    let (ids, nodes) = (names.map(|name| EdgeId::derive(&[name])), names.map(|name| NodeId::derive(&[name])));
    let block = "SELECT body FROM memories WHERE org = 'a' AND ring = 'b' AND kind = 'c' AND agent = ''";
    for (query, index) in [
        (vectors::lacking(sql!(vectors::ORGS), "model"), "entries_by_model (model<?)"),
        (sql!(block).and(memories::IN_USE, Vec::new()), "memories_by_block"),
        (edges::by_ids(sql!("SELECT body FROM edges"), &org, &rings, &ids), "(org=? AND id=?)"),
        (edges::by_nodes(sql!("SELECT body FROM edges"), &org, &rings, &nodes), "edges_from"),
    ] {
        let plan = database.plan(query).await.unwrap();
        assert!(plan.contains(index), "{plan}");
    }
}
