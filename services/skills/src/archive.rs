//! Reading a skill out of an archive, in memory. An entry that would leave its folder is left out, and reported.

use std::io::{self, Cursor, Read};

use flate2::read::GzDecoder;
use schemas::{
    Code, Problem,
    skills::{Concern, MAX_ARCHIVE_BYTES, SKILL_FILE, ScanFinding, SkillFiles},
    text,
};

use crate::package::{Package, is_litter, plain_path};

const MAX_ENTRIES: usize = 20_000;
const MAX_ESCAPES_SHOWN: usize = 50;

#[derive(Default)]
struct Contents {
    files: SkillFiles,
    escapes: Vec<ScanFinding>,
    entries: usize,
    bytes: usize,
}

pub(crate) fn unpack(archive: &[u8], folder: Option<&str>) -> Result<Package, Problem> {
    let mut contents = Contents::default();
    let read = match archive {
        [b'P', b'K', ..] => contents.unzip(archive),
        [0x1f, 0x8b, ..] => contents.untar(GzDecoder::new(archive)),
        _ => contents.untar(archive),
    };
    read.map_err(|error| match error.kind() {
        io::ErrorKind::FileTooLarge => Problem::new(Code::TooLarge, error.to_string()),
        _ => Problem::invalid(format!(
            "it is not a whole zip, tar or tar.gz: {}",
            text::preview(&error.to_string(), 200)
        )),
    })?;
    let top = contents.skill_folder(folder)?;
    let inside =
        contents.files.iter().filter_map(|(path, bytes)| Some((plain_path(path.strip_prefix(&top)?)?, bytes.clone())));
    Package::new(inside.collect(), top.rsplit('/').nth(1), contents.escapes)
}

impl Contents {
    fn unzip(&mut self, archive: &[u8]) -> io::Result<()> {
        let mut zip = zip::ZipArchive::new(Cursor::new(archive))?;
        for at in 0..zip.len() {
            let entry = zip.by_index(at)?;
            if !entry.is_dir() {
                let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
                self.take(&name, entry.is_file(), entry)?;
            }
        }
        Ok(())
    }

    fn untar(&mut self, archive: impl Read) -> io::Result<()> {
        // The library reads long names, and skips entries, with no limit of its own.
        for entry in tar::Archive::new(archive.take(2 * MAX_ARCHIVE_BYTES as u64)).entries()? {
            let entry = entry?;
            let kind = entry.header().entry_type();
            if !kind.is_dir() && !kind.is_pax_global_extensions() {
                let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
                self.take(&name, kind.is_file(), entry)?;
            }
        }
        Ok(())
    }

    fn take(&mut self, name: &str, is_file: bool, content: impl Read) -> io::Result<()> {
        let mut bytes = Vec::new();
        self.bytes += content.take((MAX_ARCHIVE_BYTES + 1 - self.bytes) as u64).read_to_end(&mut bytes)?;
        self.entries += 1;
        if self.bytes > MAX_ARCHIVE_BYTES || self.entries > MAX_ENTRIES {
            let limit =
                format!("an archive unpacks to at most {MAX_ENTRIES} files and {} MiB", MAX_ARCHIVE_BYTES >> 20);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, limit));
        }
        let escape = match plain_path(name) {
            Some(path) if path.split('/').any(is_litter) => return Ok(()),
            Some(path) if is_file => match self.files.insert(path, bytes.into()) {
                None => return Ok(()),
                Some(_) => "is in the archive twice, and the later one was kept",
            },
            Some(_) => "is a link or a device, and was left out",
            None => "leads out of the skill's folder, and was left out",
        };
        if self.escapes.len() < MAX_ESCAPES_SHOWN {
            let path = text::escape_controls(&text::preview(name, 200));
            self.escapes.push(ScanFinding { concern: Concern::ArchiveEscape, path, line: None, detail: escape.into() });
        }
        Ok(())
    }

    /// Empty, or ending in `/`. A `SKILL.md` beneath another is one of that skill's files.
    fn skill_folder(&self, wanted: Option<&str>) -> Result<String, Problem> {
        let folder_of = |path: &String| {
            let (folder, name) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
            name.eq_ignore_ascii_case(SKILL_FILE).then(|| folder.to_owned())
        };
        let mut all: Vec<_> = self.files.keys().filter_map(folder_of).collect();
        all.sort();
        let is_wanted = |folder: &String| {
            wanted.is_none_or(|wanted| format!("/{folder}").ends_with(&format!("/{}/", wanted.trim_matches('/'))))
        };
        let mut chosen: Vec<_> = all.iter().filter(|folder| is_wanted(folder)).collect();
        chosen.dedup_by(|inner, outer| inner.starts_with(outer.as_str()));
        match chosen[..] {
            [one] => Ok(one.clone()),
            _ if all.is_empty() => Err(Problem::invalid("it holds no SKILL.md")),
            _ => Err(Problem::invalid(format!(
                "name one of its skills as `folder`: {}",
                text::preview(&all.join(", "), 2000)
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const TEA: &str = "---\nname: tea\ndescription: Brew\n---\n";

    fn zipped(files: &[(&str, &str)]) -> Vec<u8> {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, content) in files {
            zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(content.as_bytes()).unwrap();
        }
        zip.finish().unwrap().into_inner()
    }

    fn tarred(files: &[(&str, &str)]) -> Vec<u8> {
        let mut tar = tar::Builder::new(Vec::new());
        for (name, content) in files {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(if content.is_empty() { tar::EntryType::Symlink } else { tar::EntryType::Regular });
            header.set_size(content.len() as u64);
            header.set_cksum();
            tar.append(&header, content.as_bytes()).unwrap();
        }
        tar.into_inner().unwrap()
    }

    #[test]
    fn every_packing_gives_one_digest() {
        let bare = [("SKILL.md", TEA), ("a/b.md", "B")];
        let wrapped =
            [("./x/tea/skill.md", TEA), ("x\\tea\\a\\b.md", "B"), ("__MACOSX/tea/._SKILL.md", "?"), ("x/README", "R")];
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        gzip.write_all(&tarred(&wrapped)).unwrap();
        let digests = [zipped(&bare), zipped(&wrapped), tarred(&bare), gzip.finish().unwrap()]
            .map(|it| unpack(&it, None).unwrap().digest);
        assert_eq!(digests, [digests[0]; 4]);
    }

    #[test]
    fn an_escape_is_left_out_and_reported() {
        let archive = tarred(&[("SKILL.md", TEA), ("../up", "U"), ("/abs", "A"), ("link", "")]);
        let package = unpack(&archive, None).unwrap();
        assert_eq!(Vec::from_iter(package.files.keys()), [SKILL_FILE]);
        assert_eq!(Vec::from_iter(package.findings.iter().map(|found| found.concern)), [Concern::ArchiveEscape; 3]);
    }

    #[test]
    fn one_of_several_skills_must_be_named() {
        let archive = zipped(&[("a/SKILL.md", TEA), ("b/SKILL.md", &TEA.replace("tea", "chai"))]);
        assert!(unpack(&archive, None).err().unwrap().detail.ends_with("a/, b/"));
        assert_eq!(unpack(&archive, Some("b")).unwrap().manifest.name, "chai");
    }

    #[test]
    fn a_bomb_and_a_cut_file_are_refused() {
        let mut contents = Contents::default();
        assert_eq!(contents.take("a", true, io::repeat(0)).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
        assert_eq!(unpack(&zipped(&[("SKILL.md", TEA)])[..40], None).err().unwrap().code, Code::InvalidRequest);
    }
}
