//! The copy that `up` makes before any service migrates its store.

use anstream::eprintln;
use anyhow::Context as _;
use kit::config::Config;
use schemas::ServiceName;

use super::{Site, take};
use crate::{data_dir::DataDir, serve};

/// With nats-server running, and no service yet.
pub(crate) async fn back_up_if_due(data: &DataDir, config: &Config) -> anyhow::Result<()> {
    let site = Site::live(data)?;
    let formats = Vec::from_iter(site.stores().await?.into_iter().map(|(service, _, format)| (service, format)));
    // First, so that no store is migrated beside one that this release will refuse.
    formats.iter().try_for_each(|&(service, format)| serve::require_readable(service, format))?;
    if formats.iter().all(|&(service, format)| format == serve::migrations(service).len()) {
        return Ok(());
    }
    // Named for the formats, so a migration that keeps failing fills no disk, and spoils no earlier copy.
    let [from, to] = [
        formats.iter().map(|(_, format)| format).sum(),
        ServiceName::ALL.iter().map(|&service| serve::migrations(service).len()).sum::<usize>(),
    ];
    let file = data.backups().join(format!("before-upgrade-{from}-to-{to}.tar.gz"));
    eprintln!("This release has newer formats. Copying the installation to {} first.", file.display());
    kit::files::create_private_dir(&data.backups())?;
    let taken = take::take(&site, config, &file, take::Extent::State).await;
    taken.map(drop).context("nothing was upgraded, since the copy failed; make room for it, or pass --no-backup")
}
