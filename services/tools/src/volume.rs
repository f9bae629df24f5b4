//! Keeping a cluster's replicas on one volume. Each root holds a random mark, and the store remembers the marks.

use std::{
    fs::{self, Permissions},
    io::{self, ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, ensure};
use schemas::Digest;

use crate::store::Store;

/// In each root. No tool can see or change it.
pub(crate) const MARK_FILE: &str = ".chancery-volume";
const ID_BYTES: usize = 6;

/// The first replica's volume becomes the cluster's. Another takes its place only by naming it, so a setting that is
/// left behind admits no third one.
pub(crate) async fn join(store: &Store, roots: &[PathBuf], replaces: Option<&str>) -> anyhow::Result<()> {
    let own = identify(roots)?;
    let shared = store.settle_volume(&own, replaces).await.context("cannot read which volume the replicas share")?;
    let roots: Vec<_> = roots.iter().map(|root| root.display().to_string()).collect();
    ensure!(
        own == shared,
        "the roots ({}) are not the volume that this cluster's `tools` replicas share: mount that volume there, and \
         give every replica the same `tools.roots`. If you have replaced the volume or changed the roots, stop every \
         `tools` replica, set `replaces_volume = \"{shared}\"` under `[tools]`, and start them again",
        roots.join(", ")
    );
    Ok(())
}

/// The order counts, since relative paths start in the first root. Where the roots are mounted does not.
fn identify(roots: &[PathBuf]) -> anyhow::Result<String> {
    let marks = roots.iter().map(|root| mark(root).with_context(|| format!("cannot mark the root {}", root.display())));
    let digest = Digest::of_json(&marks.collect::<anyhow::Result<Vec<_>>>()?);
    Ok(hex::encode(&digest.as_bytes()[..ID_BYTES]))
}

fn mark(root: &Path) -> io::Result<String> {
    let file = root.join(MARK_FILE);
    if !file.try_exists()? {
        match create(root, &file) {
            Err(error) if error.kind() == ErrorKind::ReadOnlyFilesystem => {
                tracing::warn!(root = %root.display(), "a read-only root with no {MARK_FILE} cannot be told from another");
                return Ok(String::new());
            }
            // Another replica was quicker.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => created?,
        }
    }
    Ok(fs::read_to_string(file)?.trim().into())
}

/// The mark appears whole or not at all, and is on disk before the store hears of it.
fn create(root: &Path, file: &Path) -> io::Result<()> {
    let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(root)?;
    writeln!(draft, "{}", uuid::Uuid::now_v7())?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(file)?;
    fs::File::open(root)?.sync_all()
}

#[cfg(test)]
mod tests {
    use kit::sql::Database;
    use tempfile::TempDir;

    use super::*;
    use crate::store::MIGRATIONS;

    struct Site {
        home: TempDir,
        store: Store,
    }

    impl Site {
        async fn new() -> Self {
            let home = tempfile::tempdir().unwrap();
            let database = Database::sqlite(&home.path().join("tools.sqlite")).await.unwrap();
            database.migrate(MIGRATIONS).await.unwrap();
            Self { home, store: Store(database) }
        }

        /// A refusal comes back as the id that it says to replace.
        async fn join(&self, roots: &[&str], replaces: Option<&str>) -> Result<(), String> {
            let roots: Vec<_> = roots.iter().map(|name| self.home.path().join(name)).collect();
            roots.iter().for_each(|root| fs::create_dir_all(root).unwrap());
            let id = |refusal: anyhow::Error| refusal.to_string().split('"').nth(1).unwrap().to_owned();
            join(&self.store, &roots, replaces).await.map_err(id)
        }
    }

    #[tokio::test]
    async fn only_the_same_roots_in_the_same_order_are_admitted_wherever_they_are_mounted() {
        let site = Site::new().await;
        site.join(&["a", "b"], None).await.unwrap();
        for other in [&["a"][..], &["b", "a"], &["a", "c"], &["a", "b", "c"]] {
            assert!(site.join(other, None).await.is_err(), "{other:?}");
        }
        fs::rename(site.home.path().join("a"), site.home.path().join("moved")).unwrap();
        site.join(&["moved", "b"], None).await.unwrap();
        assert!(site.join(&["a", "b"], None).await.is_err(), "an empty mount point is not the volume");
    }

    #[tokio::test]
    async fn the_remedy_replaces_the_volume_once() {
        let site = Site::new().await;
        site.join(&["old"], None).await.unwrap();
        let old = site.join(&["new"], Some("a guess")).await.unwrap_err();
        site.join(&["new"], Some(&old)).await.unwrap();
        site.join(&["new"], Some(&old)).await.unwrap();
        site.join(&["new"], None).await.unwrap();
        for stray in ["old", "third"] {
            assert!(site.join(&[stray], Some(&old)).await.is_err(), "{stray}");
        }
    }

    #[test]
    fn replicas_that_mark_a_root_together_agree() {
        let root = tempfile::tempdir().unwrap();
        let marks = std::thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(|| mark(root.path()).unwrap())).map(|replica| replica.join().unwrap())
        });
        assert!(!marks[0].is_empty() && marks.iter().all(|mark| *mark == marks[0]), "{marks:?}");
        assert_eq!(fs::read_dir(&root).unwrap().count(), 1);
    }
}
