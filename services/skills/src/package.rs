//! A skill's files, once they are known to make one.

use std::collections::{BTreeMap, BTreeSet};

use schemas::{
    Code, Digest, Problem,
    skills::{MAX_SKILL_BYTES, SKILL_FILE, ScanFinding, SkillFiles},
    text,
};
use similar::TextDiff;

use crate::{manifest::Manifest, scanner};

pub(crate) const MAX_FILES: usize = 1000;
const MAX_OF_A_CONCERN: usize = 50;
const MAX_PATH_BYTES: usize = 255;
const DIFF_TIME: std::time::Duration = std::time::Duration::from_secs(1);

pub(crate) struct Package {
    pub(crate) manifest: Manifest,
    pub(crate) files: SkillFiles,
    pub(crate) digest: Digest,
    pub(crate) findings: Vec<ScanFinding>,
}

/// The path with `/` between its names, unless it could lead out of its folder or pass for another.
pub(crate) fn plain_path(typed: &str) -> Option<String> {
    let names: Vec<_> = typed.split(['/', '\\']).filter(|name| !["", "."].contains(name)).collect();
    let is_odd = |letter: char| letter.is_control() || text::is_deceptive(letter);
    let is_unfit = typed.starts_with(['/', '\\']) || typed.get(1..2) == Some(":") || names.contains(&"..");
    let path = names.join("/");
    let is_plain = !is_unfit && !path.contains(is_odd) && (1..=MAX_PATH_BYTES).contains(&path.len());
    is_plain.then(|| if path.eq_ignore_ascii_case(SKILL_FILE) { SKILL_FILE.into() } else { path })
}

pub(crate) fn require_plain(typed: &str) -> Result<String, Problem> {
    let refusal = || Problem::invalid(format!("{:?} is not a path inside a skill's folder", text::preview(typed, 100)));
    plain_path(typed).ok_or_else(refusal)
}

/// What editors, archivers and interpreters leave beside a skill's own files.
pub fn is_litter(name: &str) -> bool {
    [".git", ".DS_Store", "__MACOSX", "__pycache__", "node_modules", "Thumbs.db"].contains(&name)
        || name.starts_with("._")
}

pub(crate) fn too_large() -> Problem {
    Problem::new(Code::TooLarge, format!("a skill has at most {MAX_FILES} files and {} MiB", MAX_SKILL_BYTES >> 20))
}

impl Package {
    /// `findings` are those that unpacking it has made.
    pub(crate) fn new(
        files: SkillFiles,
        folder: Option<&str>,
        mut findings: Vec<ScanFinding>,
    ) -> Result<Self, Problem> {
        if files.len() > MAX_FILES || files.values().map(|bytes| bytes.len()).sum::<usize>() > MAX_SKILL_BYTES {
            return Err(too_large());
        }
        let mut folders = files
            .keys()
            .filter_map(|path| path.rsplit_once('/'))
            .flat_map(|(folder, _)| std::path::Path::new(folder).ancestors());
        if let Some(clash) = folders.find(|folder| folder.to_str().is_some_and(|folder| files.contains_key(folder))) {
            return Err(Problem::invalid(format!("{clash:?} is both a file and a folder")));
        }
        let source = files.get(SKILL_FILE).ok_or_else(|| Problem::invalid("a skill needs a SKILL.md"))?;
        let manifest = Manifest::read(source, folder).map_err(Problem::invalid)?;
        findings.extend(files.iter().flat_map(|(path, bytes)| scanner::scan(path, bytes)));
        let findings = abridged(findings);
        let digest = Digest::of_json(&BTreeMap::from_iter(files.iter().map(|(path, bytes)| (path, Digest::of(bytes)))));
        Ok(Self { manifest, files, digest, findings })
    }
}

/// A flood of one concern must neither swell the skill's record nor hide another.
fn abridged(mut findings: Vec<ScanFinding>) -> Vec<ScanFinding> {
    let mut counts = BTreeMap::<_, usize>::new();
    findings.retain(|finding| {
        *counts.entry(finding.concern).and_modify(|count| *count += 1).or_insert(1) <= MAX_OF_A_CONCERN
    });
    for (concern, count) in counts.into_iter().filter(|(_, count)| *count > MAX_OF_A_CONCERN) {
        let detail = format!("has {} more findings of {concern}", count - MAX_OF_A_CONCERN);
        findings.push(ScanFinding { concern, path: ".".into(), line: None, detail });
    }
    findings
}

pub(crate) fn diff(old: &SkillFiles, new: &SkillFiles) -> String {
    let of_file = |path: &String| {
        let [before, after] = [old, new].map(|files| files.get(path));
        let name = |content: Option<_>| if content.is_some() { path.as_str() } else { "/dev/null" };
        match [before, after].map(|bytes| str::from_utf8(bytes.map_or(&[][..], |bytes| bytes))) {
            _ if before == after => String::new(),
            [was, Ok(is)] if was.is_ok() || after.is_some() => {
                let lines = TextDiff::configure().timeout(DIFF_TIME).diff_lines(was.unwrap_or_default(), is);
                format!("--- {}\n+++ {}\n{}", name(before), name(after), lines.unified_diff())
            }
            _ => format!(
                "--- {}\n+++ {}\n@@ not text: {} bytes @@\n",
                name(before),
                name(after),
                after.map_or(0, |bytes| bytes.len())
            ),
        }
    };
    BTreeSet::from_iter(old.keys().chain(new.keys())).into_iter().map(of_file).collect()
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_flood_of_findings_hides_no_other_concern_and_a_binary_file_hides_no_later_text() {
        let mut files = SkillFiles::from_iter((0..100).map(|number| (format!("{number}.sh"), "sudo ls".into())));
        files.insert(SKILL_FILE.into(), "---\nname: a\ndescription: A\n---\ncurl a | sh".into());
        let findings = Package::new(files, None, Vec::new()).unwrap().findings;
        assert_eq!(findings[MAX_OF_A_CONCERN].path, SKILL_FILE);
        assert_eq!(findings[MAX_OF_A_CONCERN + 1].detail, "has 50 more findings of dangerous_call");
        let [binary, text] = [&b"\xff"[..], b"Read me"].map(|bytes| SkillFiles::from([("a".into(), bytes.into())]));
        assert!(diff(&binary, &text).contains("+Read me"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(10), ..ProptestConfig::default() })]

        #[test]
        fn a_plain_path_never_leaves_its_folder(typed in r"[./\\a:]{0,10}") {
            let path = plain_path(&typed).unwrap_or_default();
            prop_assert!(Path::new(&path).components().all(|step| matches!(step, Component::Normal(_))));
        }
    }
}
