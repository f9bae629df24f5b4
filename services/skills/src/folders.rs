//! The skills that need no promotion: those that a person has put in a folder, and the bundled ones.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use kit::{cache::Cache, config::Tools};
use schemas::{
    OrgId, Problem,
    context::Place,
    skills::{AGENTS_FOLDER, MAX_SKILL_BYTES, SKILL_FILE, Skill, SkillFiles, SkillSource, SkillStatus},
};
use walkdir::WalkDir;

use crate::{
    library::{Content, Entry},
    manifest::{MAX_MANIFEST_BYTES, Manifest},
    off_thread,
    package::{MAX_FILES, is_litter, plain_path, too_large},
};

/// How soon a change is picked up.
const LIFETIME: Duration = Duration::from_secs(1);
const SKILLS_FOLDER: &str = "skills";

macro_rules! bundled {
    ($($name:literal: $($path:literal),+;)*) => {
        &[$(($name, &[$(($path, include_str!(concat!("../bundled/", $name, "/", $path)))),+])),*]
    };
}

pub(crate) type Bundled = &'static [(&'static str, &'static str)];

const BUNDLED: &[(&str, Bundled)] = bundled! {
    "office-files": "SKILL.md", "scripts/office.py";
    "research-brief": "SKILL.md";
    "table-analysis": "SKILL.md";
};

pub(crate) struct Folders {
    /// The data directory and the configured roots. A cluster's replicas share neither.
    host: Option<(PathBuf, Vec<PathBuf>)>,
    found: Cache<Place, Vec<Entry>>,
}

impl Folders {
    pub(crate) fn new(service: &kit::Service) -> Self {
        let host = (!service.is_clustered()).then(|| (service.data_dir().into(), service.config.tools.roots.clone()));
        Self { host, found: Cache::new(LIFETIME) }
    }

    /// Of two with one name and one source, the earlier is used.
    pub(crate) async fn at(&self, place: &Place) -> Result<Arc<Vec<Entry>>, Problem> {
        let (host, at) = (self.host.clone(), place.clone());
        let survey = move || {
            let mut entries = host.map(|(data_dir, roots)| survey(&data_dir, &roots, &at)).unwrap_or_default();
            let read = |&(name, files): &(&str, Bundled)| {
                let skill = describe(SkillSource::Bundled, name, Manifest::read(files[0].1.as_bytes(), Some(name)));
                Entry { skill, content: Content::Bundled(files) }
            };
            entries.extend(BUNDLED.iter().map(read));
            Ok(entries)
        };
        self.found.get(place, || off_thread(survey)).await
    }
}

fn survey(data_dir: &Path, configured: &[PathBuf], place: &Place) -> Vec<Entry> {
    let (is_hosts, tenants) = (place.0 == OrgId::default(), data_dir.join(Tools::TENANTS));
    let own = [tenants.join(Tools::tenant_root(place))];
    let mut entries = Vec::new();
    for root in if is_hosts && place.1.is_none() { configured } else { &own } {
        let (outer, folder) = (root.join(AGENTS_FOLDER), root.join(AGENTS_FOLDER).join(SKILLS_FOLDER));
        // A link could lead to where an agent can write.
        let is_linked = |skill: &Path| outer.is_symlink() || folder.is_symlink() || skill.is_symlink();
        entries.extend(within(&folder, SkillSource::Root, is_linked));
    }
    if is_hosts {
        let writable: Vec<_> =
            configured.iter().chain([&tenants]).filter_map(|root| root.canonicalize().ok()).collect();
        let is_linked = |skill: &Path| {
            let own = data_dir.canonicalize().map(|real| real.join(SKILLS_FOLDER)).unwrap_or_default();
            skill
                .canonicalize()
                .is_ok_and(|real| !real.starts_with(own) && writable.iter().any(|root| real.starts_with(root)))
        };
        entries.extend(within(&data_dir.join(SKILLS_FOLDER), SkillSource::DataDirectory, is_linked));
    }
    entries
}

fn within(folder: &Path, source: SkillSource, is_linked: impl Fn(&Path) -> bool) -> Vec<Entry> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    let read = |path: PathBuf| {
        let name = path.file_name()?.to_string_lossy().into_owned();
        if !path.is_dir() || name.starts_with('.') || is_litter(&name) {
            return None;
        }
        let manifest = if is_linked(&path) {
            Err("it is reached by a link, which may lead to where agents can write; put the folder itself here".into())
        } else {
            manifest_in(&path).and_then(|bytes| Manifest::read(&bytes, Some(&name)))
        };
        Some(Entry { skill: describe(source, &name, manifest), content: Content::Folder(path) })
    };
    paths.into_iter().filter_map(read).collect()
}

fn manifest_in(folder: &Path) -> Result<Vec<u8>, String> {
    let mut entries = fs::read_dir(folder).map_err(|error| format!("it cannot be listed: {error}"))?.flatten();
    let is_manifest = |entry: &fs::DirEntry| {
        entry.file_name().eq_ignore_ascii_case(SKILL_FILE) && entry.file_type().is_ok_and(|kind| kind.is_file())
    };
    let file = entries.find(is_manifest).ok_or("it has no SKILL.md, or that is a link")?;
    start_of(&file.path(), MAX_MANIFEST_BYTES).map_err(|error| format!("SKILL.md cannot be read: {error}"))
}

/// One byte more than `limit`, if it has that many.
fn start_of(file: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(file)?.take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

fn describe(source: SkillSource, folder: &str, manifest: Result<Manifest, String>) -> Skill {
    let (status, reason) =
        (if manifest.is_ok() { SkillStatus::Ready } else { SkillStatus::Unreadable }, manifest.clone().err());
    let unread = || Manifest { name: folder.into(), description: String::new(), warnings: Vec::new() };
    let Manifest { name, description, warnings } = manifest.unwrap_or_else(|_| unread());
    let (labels, version, staged_version, owner, visibility) = Default::default();
    Skill { name, description, source, status, reason, warnings, labels, version, staged_version, owner, visibility }
}

/// Every path, and the content of those that are wanted. Only a walk's own finds are opened, and it follows no link.
pub(crate) fn read(folder: &Path, wanted: Option<&str>) -> Result<(Vec<String>, SkillFiles), Problem> {
    let (mut paths, mut files, mut room) = (Vec::new(), SkillFiles::new(), MAX_SKILL_BYTES);
    let walk = WalkDir::new(folder).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| !is_litter(&entry.file_name().to_string_lossy())).flatten() {
        let path = entry.path().strip_prefix(folder).ok().and_then(|inside| plain_path(inside.to_str()?));
        let Some(path) = path.filter(|_| entry.file_type().is_file()) else { continue };
        if wanted.is_none_or(|wanted| wanted == path) {
            let bytes = start_of(entry.path(), room)
                .map_err(|error| Problem::invalid(format!("{path} cannot be read: {error}")))?;
            room = room.checked_sub(bytes.len()).ok_or_else(too_large)?;
            files.insert(path.clone(), Bytes::from(bytes));
        }
        paths.push(path);
        if paths.len() > MAX_FILES {
            return Err(too_large());
        }
    }
    Ok((paths, files))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::package::Package;

    #[test]
    fn the_bundled_skills_follow_the_specification_and_pass_the_scanner() {
        for (name, files) in BUNDLED {
            let files = files.iter().map(|(path, text)| ((*path).into(), Bytes::from(*text))).collect();
            let Package { manifest, findings, .. } = Package::new(files, Some(name), Vec::new()).unwrap();
            assert_eq!((manifest.warnings, findings), (vec![], vec![]), "{name}");
        }
    }
}
