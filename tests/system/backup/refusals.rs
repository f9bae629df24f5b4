//! What a backup and a restore will not do.

use std::{fs, os::unix::fs::symlink};

use super::{back_up, writers};

#[tokio::test]
async fn a_copy_replaces_nothing_else_and_stays_away_from_agents() {
    let chancery = writers().start().await;
    let secrets = fs::read(chancery.data().join("secrets/installation.json")).unwrap();
    for (file, cause) in [("data/secrets/installation.json", "is not a backup"), ("work/copy", "is in a root")] {
        assert!(chancery.cli(&["backup", file]).await.stderr.contains(cause));
    }
    assert_eq!(fs::read(chancery.data().join("secrets/installation.json")).unwrap(), secrets);
    assert_eq!(fs::read_dir(chancery.root()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_folder_that_was_moved_to_another_disk_is_copied_and_a_link_inside_it_is_not_followed() {
    let (chancery, elsewhere) = (writers().start().await, writers().prepare().await);
    let disk = chancery.home().join("disk");
    fs::create_dir(&disk).unwrap();
    fs::write(disk.join("note"), "kept").unwrap();
    symlink(chancery.data().join("secrets"), disk.join("link")).unwrap();
    symlink(&disk, chancery.data().join("roots")).unwrap();
    elsewhere.cli(&["restore", back_up(&chancery).await.to_str().unwrap()]).await.ok();
    let roots = elsewhere.data().join("roots");
    assert!(!roots.is_symlink() && roots.join("link").is_symlink());
    assert_eq!(fs::read_to_string(roots.join("note")).unwrap(), "kept");
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_damaged_or_foreign_file_and_a_used_place_are_refused_and_nothing_is_lost() {
    let original = writers().postgres().start().await;
    let parked = original.ask("parked").await;
    let (file, mut empty) = (back_up(&original).await, writers().sqlite().prepare().await);
    let whole = fs::read(&file).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 6] ^= 1;
    for (bytes, cause) in [
        (&b""[..], "is not from `chancery backup`"),
        (b"Dear diary", "is not from `chancery backup`"),
        (&whole[..whole.len() - 200], "damaged or cut short"),
        (&flipped, "damaged or cut short"),
    ] {
        fs::write(empty.home().join("bad"), bytes).unwrap();
        let refusal = empty.cli(&["restore", "bad"]).await;
        assert!(refusal.code == Some(1) && refusal.stderr.contains(cause), "{refusal:?}");
        assert_eq!(fs::read_dir(empty.data()).into_iter().flatten().count(), 0);
    }
    let restore = ["restore", file.to_str().unwrap()];
    assert!(original.cli(&restore).await.stderr.contains("is not empty"));

    empty.set_env("CHANCERY_DATABASE_URL", &original.postgres().owner_url());
    assert!(empty.cli(&restore).await.stderr.contains("database has been used"));
    assert!(empty.cli(&["up", "--listen", "127.0.0.1:0"]).await.stderr.contains("has not finished"));
    let [approval] = original.pending().await;
    original.decide(&approval, "once").await;
    original.output(&parked).await;
}
