//! The list of ready processes that `chancery status` reads.

use std::path::PathBuf;

use schemas::service::Instance;
use tokio::sync::watch;

use crate::json_file;

#[derive(Clone, Default)]
pub(super) struct Roster(watch::Sender<Vec<Instance>>);

impl Roster {
    pub(super) fn add(&self, instance: Instance) {
        self.0.send_modify(|instances| {
            instances.push(instance);
            instances.sort_by(|a, b| a.service.cmp(&b.service));
        });
    }

    pub(super) fn remove(&self, service: &str) {
        self.0.send_modify(|instances| instances.retain(|instance| instance.service != service));
    }

    pub(super) fn instances(&self) -> Vec<Instance> {
        self.0.borrow().clone()
    }

    /// Keeps `file` up to date. It writes from another thread, so that a slow or full disk delays no restart.
    pub(super) async fn mirror(&self, file: PathBuf) -> std::convert::Infallible {
        let mut changes = self.0.subscribe();
        loop {
            let (file, instances) = (file.clone(), changes.borrow_and_update().clone());
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || json_file::write(&file, &instances)).await {
                tracing::warn!("`chancery status` will be out of date: {error:#}");
            }
            // `self` is a sender, so the channel stays open.
            let _ = changes.changed().await;
        }
    }
}
