//! The agent's files. Every read and write of them goes through a [`Visit`], which keeps to the roots.

mod diff;
mod path;
mod private;
mod replace;
mod sensitive;
mod skill_folders;
pub(crate) mod text;
mod visit;
mod walk;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, ensure};
pub(crate) use diff::unified_diff;
use kit::config::Config;
use private::Private;
pub(crate) use replace::MAX_FILE_BYTES;
use schemas::tools::Escalation;
use sensitive::Sensitive;
use tokio_util::sync::CancellationToken;
pub(crate) use visit::{Place, Visit, is_missing};
pub(crate) use walk::{Entry, Kind};

/// The one folder in the data directory that may hold a root.
const FILES_FOLDER: &str = "files";

/// In a cluster's first root, it holds the roots of workspaces and of other organisations.
pub const TENANTS_FOLDER: &str = ".chancery-roots";

/// One organisation's roots, or a workspace's. Clones share them.
#[derive(Clone)]
pub(crate) struct Files(Arc<Layout>);

struct Layout {
    /// With no symbolic link in them, and never empty.
    roots: Vec<PathBuf>,
    private: Private,
    sensitive: Sensitive,
}

impl Files {
    /// Creates the roots that are missing.
    pub(crate) fn open(config: &Config, data_dir: &Path) -> anyhow::Result<Self> {
        let data_dir = path::resolve(&std::path::absolute(data_dir)?)?;
        let roots = config.tools.roots.iter().map(|root| prepare_root(root, &data_dir).with_context(|| unusable(root)));
        let roots = roots.collect::<anyhow::Result<Vec<_>>>()?;
        let first = roots.first().context("`tools.roots` names no folder")?;
        let sensitive = Sensitive::new(first, config.agent.persona_file.as_deref())?;
        let private = Private::new(config, data_dir.join(FILES_FOLDER), data_dir);
        Ok(Self(Arc::new(Layout { private, sensitive, roots })))
    }

    /// For the one root that Chancery has chosen, which may lie where no configured one may.
    pub(crate) fn of_tenant(config: &Config, data_dir: &Path) -> anyhow::Result<Self> {
        let root = path::resolve(&std::path::absolute(config.tools.roots.first().context("a tenant has no root")?)?)?;
        std::fs::create_dir_all(&root).with_context(|| format!("cannot create {}", root.display()))?;
        let private = Private::new(config, root.clone(), path::resolve(&std::path::absolute(data_dir)?)?);
        Ok(Self(Arc::new(Layout { private, sensitive: Sensitive::new(&root, None)?, roots: vec![root] })))
    }

    /// Relative paths start in the first.
    pub(crate) fn roots(&self) -> &[PathBuf] {
        &self.0.roots
    }

    /// Whether a call can read any of a folder: from a path, or from anywhere in the roots. Links count as their targets.
    pub(crate) fn reaches(&self, from: Option<&str>, folder: &str) -> bool {
        let real = |path: &str| path::resolve(&self.0.roots[0].join(path));
        match (from.map_or_else(|| Ok(self.0.roots.clone()), |from| Ok(vec![real(from)?])), real(folder)) {
            (Ok(starts), Ok(folder)) => {
                starts.iter().any(|start| start.starts_with(&folder) || folder.starts_with(start))
            }
            (Err::<_, std::io::Error>(_), _) | (_, Err(_)) => true,
        }
    }

    /// For every tool that changes the file at its `path`.
    pub(crate) fn escalations(&self) -> Vec<Escalation> {
        self.0.sensitive.escalations()
    }

    /// For a tool that takes no `path`: a pattern for each class of those files' names, and what changing one does.
    pub(crate) fn sensitive_names(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.sensitive.names()
    }

    /// Runs `work` on a thread that may block. Its reads, walks and writes fail once `stop` is cancelled.
    pub(crate) async fn visit<T: Send + 'static>(
        &self,
        stop: &CancellationToken,
        work: impl FnOnce(&Visit) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let (layout, stop) = (self.0.clone(), stop.child_token());
        let _stop_if_dropped = stop.clone().drop_guard();
        let done = tokio::task::spawn_blocking(move || work(&Visit::new(&layout, stop))).await;
        done.context("the tool panicked")?
    }

    /// A visit that ends only when it is dropped.
    pub(crate) async fn look<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Visit) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        self.visit(&CancellationToken::new(), work).await
    }
}

/// Refuses the roots that a start would, and creates none.
pub fn check_roots(config: &Config, data_dir: &Path) -> anyhow::Result<()> {
    let data_dir = path::resolve(&std::path::absolute(data_dir)?)?;
    config.tools.roots.iter().try_for_each(|root| real_root(root, &data_dir).map(drop).with_context(|| unusable(root)))
}

fn unusable(root: &Path) -> String {
    format!("cannot use {} as a root", root.display())
}

fn prepare_root(root: &Path, data_dir: &Path) -> anyhow::Result<PathBuf> {
    let root = real_root(root, data_dir)?;
    std::fs::create_dir_all(&root)?;
    Ok(root)
}

fn real_root(root: &Path, data_dir: &Path) -> anyhow::Result<PathBuf> {
    let (root, files) = (path::resolve(root)?, data_dir.join(FILES_FOLDER));
    ensure!(
        root == data_dir || !root.starts_with(data_dir) || root.starts_with(&files),
        "it is inside the data directory; choose a folder outside it, or {}",
        files.display()
    );
    ensure!(root.is_dir() || !root.exists(), "it is not a folder; `tools.roots` names folders");
    Ok(root)
}
