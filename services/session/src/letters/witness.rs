//! Telling a message that kills its process from one that happened to be there.
//!
//! A count of deliveries cannot: every crash adds one to all the work in hand. So while the code for a redelivered
//! message is on a core, and only then, a file names that message. A process that dies at any other moment, such as
//! while it waits for a model or through an outage, leaves the file blank and blames no one.

use std::{
    fs::{self, File},
    future::poll_fn,
    io,
    os::unix::fs::FileExt,
    path::Path,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bus::Delivery;
use schemas::InstanceId;

/// One suspect runs at a time, so that a crash never names a bystander.
#[derive(Clone, Default)]
pub(crate) struct Witness(Arc<Mutex<Option<File>>>);

/// The id of a message that has been delivered before. First deliveries are not watched, and cost nothing.
pub(crate) fn suspect(delivery: &Delivery) -> Option<String> {
    (delivery.attempt > 1).then(|| delivery.id.clone())
}

impl Witness {
    /// Also returns the messages that earlier processes died of.
    pub(crate) fn open(folder: &Path, instance: &InstanceId) -> io::Result<(Self, Vec<String>)> {
        kit::files::create_private_dir(folder).map_err(io::Error::other)?;
        let left = fs::read_dir(folder)?.filter_map(|entry| last_words(&entry.ok()?.path())).collect();
        let file = File::create(folder.join(instance.as_str()))?;
        file.lock()?;
        Ok((Self(Arc::new(Mutex::new(Some(file)))), left))
    }

    /// Watched work must not await other watched work, except through a task of its own.
    pub(crate) fn watch<F: Future>(
        &self,
        suspect: Option<String>,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        let witness = self.clone();
        async move {
            let mut work = pin!(work);
            poll_fn(|context| {
                let _mark = suspect.as_deref().map(|id| witness.mark(id));
                work.as_mut().poll(context)
            })
            .await
        }
    }

    fn mark(&self, id: &str) -> Mark<'_> {
        let mark = Mark(self.0.lock().unwrap_or_else(PoisonError::into_inner));
        mark.write(id);
        mark
    }
}

/// A live process holds the lock on its file.
fn last_words(path: &Path) -> Option<String> {
    let file = File::open(path).ok()?;
    file.try_lock().ok()?;
    let text = io::read_to_string(&file).ok()?;
    fs::remove_file(path).ok()?;
    text.lines().next().filter(|id| !id.is_empty()).map(Into::into)
}

struct Mark<'a>(MutexGuard<'a, Option<File>>);

impl Mark<'_> {
    /// Not synced, since the page cache outlives a process. A write that fails only spares a suspect.
    fn write(&self, id: &str) {
        if let Some(file) = &*self.0 {
            let _ = file.write_all_at(format!("{id}\n").as_bytes(), 0);
        }
    }
}

impl Drop for Mark<'_> {
    fn drop(&mut self) {
        self.write("");
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn only_the_message_that_was_running_is_blamed_and_only_once_its_process_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Witness::open(folder.path(), &InstanceId::generate()).unwrap();
        let (instance, remains) = (InstanceId::generate(), folder.path().join("remains"));
        let (witness, _) = Witness::open(folder.path(), &instance).unwrap();
        let die = || fs::copy(folder.path().join(instance.as_str()), &remains).unwrap();

        let mut waiting = pin!(witness.watch(Some("a waiting message".into()), std::future::pending::<()>()));
        assert!(waiting.as_mut().now_or_never().is_none());
        die();
        assert_eq!(open().1, [""; 0]);

        let running = async {
            assert_eq!(open().1, [""; 0], "a live replica was taken for dead");
            die();
        };
        witness.watch(Some("running".into()), running).now_or_never().unwrap();
        assert_eq!(open().1, ["running"]);
        assert_eq!(open().1, [""; 0]);
    }
}
