//! The folders that the configuration has collections follow. They are polled, which works on any file system.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use schemas::{
    ActorId, Code, CollectionId, Context, DocumentId, OrgId, Problem,
    access::{Access, Role},
    knowledge::{self, CollectionFields, DocumentOrigin, SaveCollection},
};
use tokio::{sync::Mutex, task::spawn_blocking};

use super::{
    documents::{Offer, id_of},
    lowered,
};
use crate::{Keeper, jobs::Again};

/// The size and the time of change that each file had when this process last offered it.
pub(super) type Stamps = Mutex<HashMap<DocumentId, (u64, i64, i64)>>;

impl Keeper {
    pub(crate) async fn watch_folders(&self) -> Result<Again, Problem> {
        let (settings, mut folders) = (&self.config.memory, BTreeMap::<_, Vec<_>>::new());
        for folder in &settings.folders {
            folders.entry(lowered(&folder.collection)?).or_default().push(folder.path.clone());
        }
        for (collection, paths) in &folders {
            if let Err(problem) = self.follow_folders(collection, paths.clone()).await {
                tracing::warn!(%collection, %problem, "a collection is behind its folder");
            }
        }
        Ok((!folders.is_empty()).then(|| Duration::from_secs(settings.watch_seconds.get().into())))
    }

    async fn follow_folders(&self, collection: &CollectionId, paths: Vec<PathBuf>) -> Result<(), Problem> {
        let context = Context::new(OrgId::default(), ActorId::owner()).with(Access::of(Role::Owner));
        let (store, mut stamps) = (self.store.of(&context.org), self.intake.stamps.lock().await);
        // Whoever took the name first must not be handed the operator's files.
        match store.collection(collection).await? {
            Some(known) if known.owner == context.actor => {}
            Some(known) => {
                return Err(Problem::forbidden(format!("it belongs to {}, and not to the owner", known.owner)));
            }
            None => drop(
                self.save_collection(
                    &context,
                    &SaveCollection { id: collection.clone(), fields: CollectionFields::default() },
                )
                .await?,
            ),
        }
        let mut gone: HashSet<_> = store.document_ids(collection, DocumentOrigin::Folder).await?.into_iter().collect();
        let mut fault = None;
        for found in spawn_blocking(move || survey(&paths)).await.map_err(Problem::internal)? {
            let Ok((name, path, about)) = found.map_err(|error| fault = Some(error)) else { continue };
            let (id, stamp) =
                (id_of(&context.org, collection, &name), (about.len(), about.ctime(), about.ctime_nsec()));
            if gone.remove(&id) && stamps.get(&id) == Some(&stamp) {
                continue;
            }
            let content = Some(spawn_blocking(move || read(&path, &about)).await.map_err(Problem::internal)?);
            let offer = Offer { collection, name, origin: DocumentOrigin::Folder, content, access: None, label: None };
            match self.offer(&context, offer).await {
                Err(held) if held.code == Code::LegalHold => continue,
                offered => offered?,
            };
            stamps.insert(id, stamp);
        }
        // A folder that cannot be read has not been emptied.
        fault.map_or(Ok(()), |fault| Err(Problem::internal(fault)))?;
        for id in gone {
            self.remove_document(&context, &id).await?;
            stamps.remove(&id);
        }
        Ok(())
    }
}

fn survey(folders: &[PathBuf]) -> Vec<io::Result<(String, PathBuf, Metadata)>> {
    let files = folders.iter().flat_map(|folder| documents::files_in(folder));
    files.map(|file| file.and_then(|(name, path)| fs::metadata(&path).map(|about| (name, path, about)))).collect()
}

fn read(path: &Path, about: &Metadata) -> Result<bytes::Bytes, String> {
    knowledge::check_size(about.len()).map_err(|problem| problem.detail)?;
    fs::read(path).map(Into::into).map_err(|error| format!("it cannot be opened: {error}"))
}
