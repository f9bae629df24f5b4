//! Reading an agent's file. It needs no installation: what depends on one is in `checks`.

#[cfg(test)]
mod tests;

use schemas::{
    agents::{self, AgentLimits, Definition, Finding, MAX_AGENT_BYTES},
    patterns,
    task::DEFAULT_AGENT,
    text,
};
use serde::Deserialize;

const FENCE: &str = "---";
const KEYS: [&str; 7] = ["handle", "description", "model", "tools", "skills", "knowledge", "limits"];
const LIMITS: [&str; 3] = ["model_calls", "tokens", "work_seconds"];
const MAX_HANDLE_BYTES: usize = 64;
const MAX_DESCRIPTION_BYTES: usize = 1000;
const MAX_NAMES: usize = 200;

#[derive(Debug, Clone, PartialEq)]
pub struct AgentFile {
    /// With LF line ends, and no byte-order mark.
    pub source: String,
    pub definition: Definition,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FrontMatter {
    handle: Option<String>,
    description: Option<String>,
    model: Option<String>,
    tools: Option<Names>,
    skills: Option<Names>,
    knowledge: Option<Names>,
    limits: Option<AgentLimits>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of names")]
enum Names {
    Listed(Vec<String>),
    /// With commas or spaces between them.
    Typed(String),
}

fn names(given: Option<Names>) -> Vec<String> {
    match given {
        None => Vec::new(),
        Some(Names::Listed(names)) => names.iter().map(|name| name.trim().into()).collect(),
        Some(Names::Typed(text)) => {
            text.split([',', ';', ' ', '\n']).filter(|name| !name.is_empty()).map(Into::into).collect()
        }
    }
}

pub(crate) fn finding(line: usize, fault: impl Into<String>, fix: impl Into<String>) -> Finding {
    Finding { line, fault: fault.into(), fix: fix.into() }
}

impl AgentFile {
    /// Fails with at least one finding.
    pub fn read(text: &str) -> Result<Self, Vec<Finding>> {
        if text.len() > MAX_AGENT_BYTES {
            let fault = format!("the file has {} bytes", text.len());
            return Err(vec![finding(1, fault, format!("cut it to {} KiB", MAX_AGENT_BYTES >> 10))]);
        }
        let source = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let (yaml, persona, body_line) = split(&source).map_err(|fault| vec![fault])?;
        let front: Option<FrontMatter> =
            serde_saphyr::from_str(&yaml).map_err(|error| vec![explain(&error, &source)])?;
        let front = front.unwrap_or_default();
        let definition = Definition {
            handle: agents::handle(&front.handle.unwrap_or_default()),
            description: text::one_line(&front.description.unwrap_or_default()),
            model: front.model.map(|model| model.trim().into()).filter(|model: &String| !model.is_empty()),
            tools: names(front.tools),
            skills: names(front.skills),
            knowledge: names(front.knowledge),
            limits: front.limits.unwrap_or_default(),
            persona,
        };
        let file = Self { source, definition };
        let faults = file.faults(body_line);
        if faults.is_empty() { Ok(file) } else { Err(faults) }
    }

    /// The line of `key`, or of `word` beneath it. For a key that is missing, the first.
    pub(crate) fn line_of(&self, key: &str, word: &str) -> usize {
        let lines = || self.source.lines().zip(1..).skip_while(|(line, _)| key_of(line).as_deref() != Some(key));
        let mut beneath = lines().take_while(|(line, _)| line.trim_end() != FENCE);
        let holds = |line: &str| line.split([' ', ',', '[', ']', '"', '\'']).any(|part| part == word);
        beneath
            .find(|(line, _)| !word.is_empty() && holds(line))
            .or_else(|| lines().next())
            .map_or(1, |(_, number)| number)
    }

    fn faults(&self, body_line: usize) -> Vec<Finding> {
        let (Definition { handle, description, tools, skills, knowledge, persona, .. }, mut faults) =
            (&self.definition, Vec::new());
        let mut fault = |key, word, fault: String, fix: &str| faults.push(finding(self.line_of(key, word), fault, fix));
        let is_plain = handle.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'));
        if handle.is_empty() {
            fault("handle", "", "there is no `handle`".into(), "add one, such as `handle: \"@helper\"`");
        } else if !is_plain || handle.len() > MAX_HANDLE_BYTES {
            let shown = text::preview(handle, MAX_HANDLE_BYTES);
            fault("handle", "", format!("{shown:?} is not a handle"), "use up to 64 letters, digits, `-` and `_`");
        } else if handle == DEFAULT_AGENT {
            fault("handle", "", "`default` is the agent of SOUL.md".into(), "choose another handle");
        }
        if description.is_empty() || description.len() > MAX_DESCRIPTION_BYTES {
            let fix = "add `description:` with one line on what the agent is for";
            fault(
                "description",
                "",
                format!("the `description` is missing, or over {MAX_DESCRIPTION_BYTES} bytes"),
                fix,
            );
        }
        for (key, names) in [("tools", tools), ("skills", skills), ("knowledge", knowledge)] {
            if names.len() > MAX_NAMES {
                fault(key, "", format!("`{key}` has {} names", names.len()), "list at most 200");
            }
        }
        for pattern in tools.iter().take(MAX_NAMES) {
            if patterns::check(pattern).is_err() {
                let shown = text::preview(pattern, 80);
                fault(
                    "tools",
                    pattern,
                    format!("{shown:?} is not a tool's name or a glob"),
                    "write names as in `[fs_read, web_*]`",
                );
            }
        }
        if persona.is_empty() {
            faults.push(finding(
                body_line,
                "there is no persona",
                "write the agent's instructions below the second `---`",
            ));
        }
        faults.sort_by_key(|fault| fault.line);
        faults
    }
}

/// The front matter with its lines where they were, the persona, and the line of the closing fence.
fn split(source: &str) -> Result<(String, String, usize), Finding> {
    let lines: Vec<_> = source.split('\n').collect();
    let first = lines.iter().position(|line| !line.trim().is_empty()).unwrap_or(0);
    if lines[first].trim() != FENCE {
        let fix = "start it with a line of `---`, then `handle:` and `description:`, then another `---`";
        return Err(finding(first + 1, "the file has no front matter", fix));
    }
    let last = (first + 1..lines.len()).find(|&at| lines[at].trim_end() == FENCE);
    let last = last
        .ok_or_else(|| finding(first + 1, "the front matter never ends", "put a line of `---` before the persona"))?;
    let yaml =
        "\n".repeat(first + 1) + &lines[first + 1..last].iter().map(|line| as_yaml(line) + "\n").collect::<String>();
    Ok((yaml, lines[last + 1..].join("\n").trim().into(), last + 1))
}

fn key_of(line: &str) -> Option<String> {
    Some(line.split_once(':')?.0.trim_end().to_lowercase()).filter(|key| KEYS.contains(&key.as_str()))
}

/// People write `Handle: @helper` and `description: Use when: it rains`, which mean one thing and are not YAML.
fn as_yaml(line: &str) -> String {
    let Some((key, (_, rest))) = key_of(line).zip(line.split_once(':')) else { return line.into() };
    let value = rest.trim();
    let is_prose = key == "description"
        && !value.starts_with(['"', '\'', '>', '|'])
        && (value.contains(": ") || value.contains(" #") || value.starts_with(['[', '`', '@', '*']));
    if is_prose {
        format!("{key}: '{}'", value.replace('\'', "''"))
    } else if value == "*" {
        format!("{key}: '*'")
    } else {
        format!("{key}: {}", if key == "handle" { value.trim_start_matches('@') } else { value })
    }
}

fn explain(error: &serde_saphyr::Error, source: &str) -> Finding {
    let number = error.location().and_then(|place| usize::try_from(place.line()).ok()).unwrap_or(1).max(1);
    let line = source.lines().nth(number - 1).unwrap_or_default();
    let message = error.without_snippet().to_string();
    let message = text::preview(message.split(" at line ").next().unwrap_or_default(), 200);
    if let Some(unknown) = message.strip_prefix("unknown field `").and_then(|rest| rest.split('`').next()) {
        let known: &[&str] = if message.contains("work_seconds") { &LIMITS } else { &KEYS };
        let meant = if unknown == "name" { Some("handle") } else { nearest(unknown, known.iter().copied()) };
        let fix = meant
            .map_or_else(|| format!("remove it: the keys are {}", known.join(", ")), |key| format!("write `{key}`"));
        return finding(number, format!("there is no key `{unknown}`"), fix);
    }
    let fix = match key_of(line).as_deref() {
        _ if line.starts_with('\t') => "indent with spaces, not tabs",
        _ if message.contains("duplicate") => "give each key once",
        _ if LIMITS.iter().any(|limit| line.contains(limit)) => {
            "give a whole number above 0, such as `model_calls: 10`"
        }
        Some("limits") => "put `model_calls`, `tokens` and `work_seconds` beneath it, indented",
        Some("tools" | "skills" | "knowledge") => {
            "write a list, such as `[fs_read, web_fetch]`, with quotes around a name that starts with `*`"
        }
        _ => "write `key: value`, with quotes around a value that holds punctuation",
    };
    finding(number, message, fix)
}

/// The name that was probably meant.
pub(crate) fn nearest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let scored = known.map(|name| (strsim::jaro_winkler(&typed.to_lowercase(), name), name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, name)| name)
}
