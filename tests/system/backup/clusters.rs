//! To a cluster, and from one.

use super::{Belongings, back_up, restore, take_root, writers};

#[tokio::test]
#[ignore = "starts a cluster"]
async fn an_installation_moves_to_a_cluster_and_its_backup_fills_another() {
    let mut original = writers().start().await;
    let belongings = Belongings::make(&original).await;
    original.stop().await;
    let moved = writers().taking_over(original.data(), take_root).cluster().await;
    assert!(original.cli(&["up", "--listen", "127.0.0.1:0"]).await.stderr.contains("has moved to the cluster"));

    let file = original.home().join("of-the-cluster.tar.gz");
    std::fs::rename(back_up(&moved).await, &file).unwrap();
    drop(moved);
    belongings.require_in(&*writers().taking_over(file, take_root).cluster().await).await;
}

#[tokio::test]
#[ignore = "starts a cluster"]
async fn a_clusters_backup_comes_up_on_one_machine() {
    let cluster = writers().cluster().await;
    let belongings = Belongings::make(&cluster).await;
    belongings.require_in(&restore(writers(), &back_up(&cluster).await).await).await;
}
