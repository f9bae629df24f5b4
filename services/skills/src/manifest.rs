//! Reading `SKILL.md`. What departs from the specification but means one thing is read, with a warning.

use schemas::text;
use serde_json::{Map, Value};

pub(crate) const MAX_MANIFEST_BYTES: usize = 512 << 10;
const MAX_NAME_CHARACTERS: usize = 64;
const MAX_DESCRIPTION_CHARACTERS: usize = 1024;
const FENCE: &str = "---";

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Manifest {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) warnings: Vec<String>,
}

/// A name as it is stored, however it was typed.
pub(crate) fn plain_name(typed: &str) -> String {
    let lowered = typed.to_lowercase();
    Vec::from_iter(lowered.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())).join("-")
}

impl Manifest {
    /// `folder` is the name of the skill's folder, if it has one. The error says why it is unreadable.
    pub(crate) fn read(bytes: &[u8], folder: Option<&str>) -> Result<Self, String> {
        if bytes.len() > MAX_MANIFEST_BYTES {
            return Err(format!("SKILL.md is over {} KiB; move the detail into other files", MAX_MANIFEST_BYTES >> 10));
        }
        let source = str::from_utf8(bytes).map_err(|_| "SKILL.md is not UTF-8; save it as that")?;
        let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let mut warnings = Vec::new();
        let front: Option<Map<String, Value>> = serde_saphyr::from_str(&front_matter(&source, &mut warnings)?)
            .map_err(|error| {
                format!("the front matter is not YAML: {}", text::preview(&error.without_snippet().to_string(), 200))
            })?;
        let field = |key: &str| match front.as_ref()?.get(key)? {
            Value::String(words) => Some(text::one_line(words)).filter(|words| !words.is_empty()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        };
        let description = field("description").ok_or("the front matter has no `description`")?;
        if description.chars().count() > MAX_DESCRIPTION_CHARACTERS {
            warnings.push(format!("the `description` is over {MAX_DESCRIPTION_CHARACTERS} characters"));
        }
        let typed = field("name").or(folder.map(Into::into)).ok_or("the front matter has no `name`")?;
        let name = plain_name(&typed);
        if !(1..=MAX_NAME_CHARACTERS).contains(&name.chars().count()) {
            return Err(format!("the `name` must have 1 to {MAX_NAME_CHARACTERS} letters, digits and hyphens"));
        }
        if field("name").as_ref() != Some(&name) {
            warnings.push(format!("the `name` is missing, or not in lower case with hyphens; it is taken as `{name}`"));
        } else if folder.is_some_and(|folder| folder != name) {
            warnings.push("the `name` is not that of its folder".into());
        }
        Ok(Self { name, description: text::preview(&description, 4 * MAX_DESCRIPTION_CHARACTERS), warnings })
    }
}

/// As YAML, with its lines where they were.
fn front_matter(source: &str, warnings: &mut Vec<String>) -> Result<String, String> {
    let lines: Vec<_> = source.lines().collect();
    let first = lines.iter().position(|line| !line.trim().is_empty()).filter(|&at| lines[at].trim() == FENCE);
    let first = first.ok_or("SKILL.md does not begin with front matter between two lines of `---`")?;
    let length = lines[first + 1..].iter().position(|line| line.trim_end() == FENCE);
    let inside = &lines[first + 1..][..length.ok_or("the front matter never ends; close it with a line of `---`")?];
    let entries = inside.chunk_by(|_, next| next.is_empty() || next.starts_with([' ', '\t']));
    Ok("\n".repeat(first + 1) + &entries.map(|entry| as_yaml(entry, warnings)).collect::<String>())
}

/// People write `Description: Use when: it rains`, which means one thing and is not YAML.
fn as_yaml(entry: &[&str], warnings: &mut Vec<String>) -> String {
    let whole = entry.join("\n") + "\n";
    let Some((key, rest)) = whole.split_once(':').filter(|_| !whole.starts_with('#')) else { return whole };
    let (key, value) = (key.trim().to_lowercase(), text::one_line(rest));
    let is_text = ["name", "description"].contains(&key.as_str());
    // Nothing else is used, and `allowed-tools` grants nothing, so no fault in the rest may cost the skill.
    if !is_text {
        return "\n".repeat(entry.len());
    }
    if value.starts_with(['"', '\'', '>', '|']) {
        return format!("{key}: {}", rest.trim_start_matches([' ', '\t']));
    }
    if value.contains(": ") {
        warnings.push(format!("the `{key}` has a colon, so other agents may need it in quotes"));
    }
    let value = if key == "name" { value.split(" #").next().unwrap_or_default() } else { &value };
    format!("{key}: {}{}", Value::from(value), "\n".repeat(entry.len()))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const CLEAN: &str =
        "---\nname: tea\ndescription: Brew tea, é\nlicense: MIT\nmetadata:\n  version: 1.0\n---\nBoil.\n";

    fn read(source: &str) -> Result<Manifest, String> {
        Manifest::read(source.as_bytes(), Some("tea"))
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = Manifest { name: "tea".into(), description: "Brew tea, é".into(), warnings: Vec::new() };
        for saved in [
            CLEAN.into(),
            format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
            format!("\n\n{}", CLEAN.replace("---\n", "--- \n")),
            CLEAN.replace("name: tea", "# A remark\nName:\ttea # the name"),
            CLEAN.replace("Brew tea, é", ">-\n  Brew\n  tea, é"),
            CLEAN.replace("Brew tea, é", "Brew\n  tea, é\n"),
            CLEAN.replace("Brew tea, é", "\"Brew tea, \\u00e9\""),
            CLEAN.replace("license: MIT", "allowed-tools:\n- Bash(git:*)\nargument-hint: [a] [b]"),
        ] {
            assert_eq!(read(&saved).as_ref(), Ok(&clean), "{saved}");
        }
    }

    #[test]
    fn a_departure_that_means_one_thing_is_read_with_a_warning() {
        let prose = "Brew tea. Trigger: someone is #1 and thirsty";
        let colon = read(&CLEAN.replace("Brew tea, é", prose)).unwrap();
        assert_eq!((colon.description.as_str(), colon.warnings.len()), (prose, 1));
        for (line, name) in [("name: Green Tea", "green-tea"), ("", "tea"), ("name: chai", "chai")] {
            let manifest = read(&CLEAN.replace("name: tea", line)).unwrap();
            assert_eq!((manifest.name.as_str(), manifest.warnings.len()), (name, 1));
        }
    }

    #[test]
    fn an_unreadable_file_has_its_reason() {
        for (source, reason) in [
            ("# Tea", "does not begin"),
            ("---\nname: tea\n", "never ends"),
            ("---\nname: tea\n---", "no `description`"),
            ("---\nname: '!'\ndescription: A\n---", "1 to 64"),
            ("---\nname: tea\ndescription: \"A\n---", "not YAML"),
        ] {
            assert!(read(source).unwrap_err().contains(reason), "{source}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(10), ..ProptestConfig::default() })]

        #[test]
        fn any_plain_description_is_kept_whole(words in "[a-z\\[*@`{][ -~é]{0,40}") {
            prop_assert_eq!(read(&CLEAN.replace("Brew tea, é", &words)).unwrap().description, text::one_line(&words));
        }
    }
}
