//! What the job sees: a plan of its whole file system. Whatever is not in the plan is not there.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context as _, ensure};

use super::files::Grant;
use crate::{Job, Mount, SCRATCH, Settings};

const SYSTEM: &[&str] = &["usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32"];
/// The parts of the host's `/etc` that programs need. The rest is where hosts keep their secrets.
const ETC: &str = "alternatives ca-certificates crypto-policies fonts ghostscript groff ld.so.cache libreoffice \
    locale.alias localtime magic matplotlibrc mime.types os-release papersize perl pki/ca-trust pki/tls/cert.pem \
    pki/tls/certs protocols R services ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo texmf timezone";
/// The same, for names that go on with a version.
const ETC_PREFIXES: &[&str] = &["ImageMagick", "java", "ld-musl", "python3"];
/// Each job has its own.
const RESERVED: &[&str] = &["/proc", "/dev", "/sys"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) target: PathBuf,
    pub(super) kind: Kind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Kind {
    Bind {
        source: PathBuf,
        writable: bool,
    },
    /// A small file of the system, which is quicker to copy than to mount.
    Copy(PathBuf),
    Link(PathBuf),
    /// A read-only folder that holds only the way to deeper entries.
    Fence,
    ClosedFolder,
    ClosedFile,
}

/// Each entry comes after those that enclose it.
pub(super) struct View(Vec<Entry>);

impl View {
    pub(super) fn plan(settings: &Settings, job: &Job) -> anyhow::Result<Self> {
        let mut entries = match &settings.config.rootfs {
            Some(rootfs) => {
                named_system(rootfs).with_context(|| format!("cannot use `sandbox.rootfs`, {}", rootfs.display()))?
            }
            None => hosts_system()?,
        };
        let operators = settings.config.read_only.iter().map(Mount::read_only);
        for mount in operators.chain(job.mounts.iter().cloned()) {
            let shown = bind(&mount).with_context(|| format!("the sandbox cannot show {}", mount.source.display()))?;
            entries.extend(fence(&mount).into_iter().chain([shown]));
        }
        let covers = covers(&entries, settings);
        entries.extend(covers);
        Ok(Self::arrange(entries))
    }

    fn arrange(mut entries: Vec<Entry>) -> Self {
        entries.sort_by_key(|entry| entry.target.components().count());
        let mut view = Self(Vec::new());
        for entry in entries {
            let enclosing = view.enclosing(&entry.target).cloned();
            match (enclosing, &entry.kind) {
                (Some(_), Kind::Fence) => continue,
                (
                    Some(Entry { kind: Kind::ClosedFolder | Kind::ClosedFile, .. }),
                    Kind::ClosedFolder | Kind::ClosedFile,
                ) => {
                    continue;
                }
                (Some(Entry { target, kind: Kind::Bind { source, writable: true } }), _) => {
                    view.pin_between(&target, &source, &entry.target);
                }
                _ => {}
            }
            view.0.push(entry);
        }
        view
    }

    /// A job that renamed a folder above a covered file would uncover it for the next job, and one that put a link
    /// above a root would choose what is mounted. A mount point cannot be renamed, so each such folder becomes one.
    fn pin_between(&mut self, outer: &Path, outer_source: &Path, inner: &Path) {
        let between = inner.parent().and_then(|parent| parent.strip_prefix(outer).ok());
        let (mut target, mut source) = (outer.to_owned(), outer_source.to_owned());
        for name in between.into_iter().flatten() {
            target.push(name);
            source.push(name);
            self.0.push(Entry { target: target.clone(), kind: Kind::Bind { source: source.clone(), writable: true } });
        }
    }

    fn enclosing(&self, path: &Path) -> Option<&Entry> {
        self.0.iter().rfind(|entry| path.starts_with(&entry.target))
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.0
    }

    pub(super) fn shows(&self, path: &Path) -> bool {
        match self.enclosing(path) {
            Some(entry) => matches!(entry.kind, Kind::Bind { .. } | Kind::Copy(_) | Kind::Link(_)),
            None => [SCRATCH, "/proc", "/dev"].iter().any(|own| path.starts_with(own)),
        }
    }

    /// The same plan, for Landlock.
    pub(super) fn grants(&self) -> Vec<(PathBuf, Grant)> {
        let own = [
            ("/", Grant::List),
            ("/etc", Grant::Read),
            ("/proc", Grant::Read),
            ("/dev", Grant::Devices),
            ("/dev/shm", Grant::Write),
            (SCRATCH, Grant::Write),
        ];
        let bound = self.0.iter().filter_map(|Entry { target, kind }| match kind {
            Kind::Bind { writable, .. } => Some((target.clone(), if *writable { Grant::Write } else { Grant::Read })),
            _ => None,
        });
        own.into_iter().map(|(path, grant)| (path.into(), grant)).chain(bound).collect()
    }
}

fn hosts_system() -> anyhow::Result<Vec<Entry>> {
    let versioned = names_in(Path::new("/etc"))?
        .filter(|name| name.to_str().is_some_and(|name| ETC_PREFIXES.iter().any(|prefix| name.starts_with(prefix))));
    let etc = ETC.split_whitespace().map(PathBuf::from).chain(versioned);
    Ok(system(Path::new("/"), SYSTEM.iter().map(PathBuf::from), etc))
}

/// The operator made it for jobs, so its `/etc` and `/opt` hold no secrets.
fn named_system(rootfs: &Path) -> anyhow::Result<Vec<Entry>> {
    let rootfs = rootfs.canonicalize()?;
    ensure!(rootfs.join("usr").is_dir() || rootfs.join("bin").is_dir(), "it has neither `usr` nor `bin`");
    let etc = names_in(&rootfs.join("etc")).into_iter().flatten();
    Ok(system(&rootfs, SYSTEM.iter().chain(&["opt"]).map(PathBuf::from), etc))
}

fn names_in(folder: &Path) -> io::Result<impl Iterator<Item = PathBuf> + use<>> {
    Ok(fs::read_dir(folder)?.flatten().map(|entry| entry.file_name().into()))
}

fn system(root: &Path, top: impl Iterator<Item = PathBuf>, etc: impl Iterator<Item = PathBuf>) -> Vec<Entry> {
    let entry = |path: PathBuf| {
        let source = root.join(&path);
        let kind = match fs::symlink_metadata(&source).ok()?.file_type() {
            found if found.is_symlink() => Kind::Link(fs::read_link(source).ok()?),
            found if found.is_dir() => Kind::Bind { source: source.canonicalize().ok()?, writable: false },
            found if found.is_file() && fs::File::open(&source).is_ok() => Kind::Copy(source),
            _ => return None,
        };
        Some(Entry { target: Path::new("/").join(path), kind })
    };
    top.chain(etc.map(|name| Path::new("etc").join(name))).filter_map(entry).collect()
}

fn bind(Mount { source, target, writable }: &Mount) -> anyhow::Result<Entry> {
    ensure!(is_plain(target), "{} is not a plain absolute path", target.display());
    let is_reserved = Path::new(SCRATCH).starts_with(target) || RESERVED.iter().any(|own| target.starts_with(own));
    ensure!(!is_reserved, "each command has a {} of its own; choose another folder", target.display());
    Ok(Entry { target: target.clone(), kind: Kind::Bind { source: source.canonicalize()?, writable: *writable } })
}

pub(super) fn is_plain(path: &Path) -> bool {
    path.is_absolute() && path.components().all(|part| part != Component::ParentDir)
}

/// Without it, a write beside a root that is under the host's `/tmp` would land in the scratch space and seem to work.
fn fence(mount: &Mount) -> Option<Entry> {
    let first = mount.target.parent()?.strip_prefix(SCRATCH).ok()?.iter().next()?;
    (mount.source == mount.target).then(|| Entry { target: Path::new(SCRATCH).join(first), kind: Kind::Fence })
}

fn covers(entries: &[Entry], settings: &Settings) -> Vec<Entry> {
    let private = settings.hidden.iter().map(|path| (path, true)).chain(settings.home.iter().map(|home| (home, false)));
    let private = private.filter_map(|(path, even_if_named)| Some((path.canonicalize().ok()?, even_if_named)));
    let mut covers = Vec::new();
    for (private, even_if_named) in private {
        for Entry { target, kind } in entries {
            if let Kind::Bind { source, .. } = kind
                && let Ok(within) = private.strip_prefix(source)
                && (even_if_named || !entries.iter().any(|entry| entry.is_bind_of(&private)))
            {
                let kind = if private.is_dir() { Kind::ClosedFolder } else { Kind::ClosedFile };
                covers.push(Entry { target: target.components().chain(within.components()).collect(), kind });
            }
        }
    }
    covers
}

impl Entry {
    fn is_bind_of(&self, path: &Path) -> bool {
        matches!(&self.kind, Kind::Bind { source, .. } if source == path)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;

    fn plan(mounts: &[PathBuf], hidden: &[PathBuf], home: Option<PathBuf>) -> anyhow::Result<View> {
        let settings = Settings { config: Default::default(), hidden: hidden.into(), home, first_root: None };
        let mounts = mounts.iter().map(Mount::writable).collect();
        View::plan(&settings, &Job { mounts, ..Job::new(["true"], Duration::ZERO) })
    }

    #[test]
    fn a_mount_cannot_replace_what_each_job_has_of_its_own() {
        for target in ["/", "/tmp", "/proc/1", "/dev/shm"] {
            let error = plan(&[target.into()], &[], None).err().unwrap();
            assert!(format!("{error:#}").contains("choose another folder"), "{error:#}");
        }
    }

    #[test]
    fn a_home_is_shown_only_if_it_is_named() {
        let homes = tempfile::tempdir().unwrap();
        let (homes, home) = (homes.path().to_owned(), homes.path().join("ada"));
        fs::create_dir(&home).unwrap();
        let shows_home = |mount: &Path| plan(&[mount.into()], &[], Some(home.clone())).unwrap().shows(&home);
        assert!(!shows_home(&homes));
        assert!(shows_home(&home));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: prop::test_runner::RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_nearest_mount_or_private_folder_decides_and_cannot_be_moved(
            mounts in prop::collection::vec("[ab](/[ab]){0,3}", 1..4),
            hidden in prop::collection::vec("[ab](/[ab]){0,3}", 1..4),
        ) {
            let top = tempfile::tempdir().unwrap();
            let make = |paths: Vec<String>| -> Vec<_> {
                let paths = paths.iter().map(|path| top.path().canonicalize().unwrap().join(path));
                paths.inspect(|path| fs::create_dir_all(path).unwrap()).collect()
            };
            let (mounts, hidden) = (make(mounts), make(hidden));
            let view = plan(&mounts, &hidden, None).unwrap();
            for path in mounts.iter().chain(&hidden) {
                let nearest = path.ancestors().map(Path::to_owned).find(|up| mounts.contains(up) || hidden.contains(up));
                prop_assert_eq!(view.shows(path), !hidden.contains(&nearest.unwrap()), "{:?}", path);
                for up in path.ancestors().skip(1) {
                    let is_writable = |entry: &Entry| matches!(entry.kind, Kind::Bind { writable: true, .. });
                    let nearest = view.enclosing(up).filter(|entry| is_writable(entry));
                    prop_assert!(nearest.is_none_or(|entry| entry.target == up), "{:?} can be renamed", up);
                }
            }
        }
    }
}
