//! A stand-in for a model: a few fixed phrases become calls to the real tools, and their results become the answer.

mod code;

use std::sync::LazyLock;

use futures::{FutureExt, future::BoxFuture};
use regex::Regex;
use schemas::{
    llm::{Complete, Purpose},
    message::{Message, Origin, Part, Role},
    text,
};
use serde_json::{Map, Value, json};

use super::Provider;
use crate::{
    failure::Failure,
    reply::{Fragment, Reply},
};

const NOTICE: &str = "This is Chancery's demo, which follows fixed rules and is not a language model. To connect one, \
    run `chancery init` (or set CHANCERY_MODEL_URL and CHANCERY_MODEL) and start Chancery again.";
const HELP: &str = "I understand requests like these:\n\n\
    - List the files\n- Write hello to note.txt\n- Read note.txt\n- Find *.txt\n- Search for hello\n\
    - Run ls -l | wc -l\n- Calculate 2^10\n- Python: print(6 * 7)\n- Chart sales.csv\n\
    - Remember that I like tea\n- Recall tea\n- Look up holidays\n- List your skills\n\
    - Ask me: what is your name?\n- Fetch https://…\n- Delegate list the files; calculate 6 * 7";
const MAX_QUOTE_BYTES: usize = 4000;

/// A tool and a phrase for it, whose named groups are the arguments. The first that matches wins.
const PHRASES: &[(&str, &str)] = &[
    ("ask_user", r"ask\s+(?:me|the user)\b[:,]?\s+(?<question>.+)"),
    ("memory", r"remember\b[:,]?\s+(?:that\s+)?(?<text>.+)"),
    ("recall", r"(?:recall|what do you (?:know|remember) about)\s+(?<query>.+)"),
    ("skills_list", r"(?:list|show|what|which)\b.*\bskills\b"),
    ("knowledge_search", r"look up\s+(?<query>.+)"),
    ("web_fetch", r#"(?:fetch|get|read|open|visit|show|summari[sz]e|what)\b.*?(?<url>https?://[^\s<>"]+)"#),
    ("fs_write", r"(?:write|save|put)\s+(?<content>.+)\s+(?:to|in|into)\s+(?:FILE)?(?<path>\S+)$"),
    (
        "fs_write",
        r"(?:create|make|write)\s+(?:FILE)?(?<path>\S+)\s+(?:with|containing|saying|that says)\s+(?:the (?:text|content)\s+)?(?<content>.+)",
    ),
    ("fs_grep", r"(?:search|grep)\s+(?:the (?:files|workspace)\s+)?(?:for\s+)?(?<pattern>.+)"),
    ("fs_glob", r"(?:find|glob|list)\s.*?(?<pattern>\S*\*\S*)"),
    ("fs_read", r"(?:read|show|open|cat|what's in|what is in)\s+(?:me\s+)?(?:FILE)?(?<path>\S+[./]\S+)$"),
    ("fs_list", r"(?:list|ls|show|what|which)\b.*\bfiles\b|(?:list|ls)\b"),
    ("fs_read", r"(?:read|cat)\s+(?:FILE)?(?<path>\S+)$"),
];

static RULES: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let compile = |phrase: &str| {
        let phrase = phrase.replace("FILE", r"(?:(?:a|the)\s+)?file\s+(?:(?:called|named)\s+)?");
        Regex::new(&format!(r"(?is)^(?:(?:please|now|can you|could you),?\s+)*(?:{phrase})")).expect("a valid phrase")
    };
    PHRASES.iter().map(|(tool, phrase)| (*tool, compile(phrase))).collect()
});

pub(super) struct Demo;

#[derive(Debug, PartialEq)]
enum Move {
    Say(String),
    Call(&'static str, Value),
}

impl Provider for Demo {
    fn stream<'a>(&'a self, request: &'a Complete, reply: &'a mut Reply<'_>) -> BoxFuture<'a, Result<(), Failure>> {
        let replied = match decide(request) {
            Move::Say(text) => reply.push_text(&text),
            Move::Call(name, arguments) => {
                reply.push_call(Fragment { name, arguments: &arguments.to_string(), ..Fragment::default() })
            }
        };
        std::future::ready(replied).boxed()
    }
}

fn decide(request: &Complete) -> Move {
    if request.purpose == Purpose::Compaction {
        return Move::Say("Earlier messages were dropped: the demo cannot summarise.".into());
    }
    if matches!(request.purpose, Purpose::Memory | Purpose::Automation) {
        return Move::Say("{}".into());
    }
    let is_offered = |name: &str| request.tools.iter().any(|tool| tool.name == name);
    let answer = match request.messages.last() {
        Some(results) if results.role == Role::Tool => report(results),
        last => match last.and_then(|prompt| understand(&typed(prompt))) {
            Some((tool, arguments)) if is_offered(tool) => return Move::Call(tool, arguments),
            _ => HELP.into(),
        },
    };
    Move::Say(format!("{answer}\n\n{NOTICE}"))
}

/// With its list of attachments, but without whatever else Chancery has put around it.
fn typed(message: &Message) -> String {
    let mut own = message
        .parts
        .iter()
        .filter(|part| matches!(part, Part::Text { origin: Origin::User | Origin::Model, .. }))
        .cloned();
    let (prompt, is_listing) = (own.next(), |part: &Part| matches!(part, Part::Text { tainted: true, .. }));
    Message { role: message.role, parts: prompt.into_iter().chain(own.filter(is_listing)).collect() }.text()
}

fn understand(prompt: &str) -> Option<(&'static str, Value)> {
    if let Some((verb, briefs)) = prompt.trim().split_once(char::is_whitespace)
        && verb.trim_end_matches(':').eq_ignore_ascii_case("delegate")
    {
        let briefs: Vec<_> = briefs.split(';').map(str::trim).filter(|brief| !brief.is_empty()).collect();
        return Some(("delegate", json!({"briefs": briefs})));
    }
    if let Some(call) = code::understand(prompt) {
        return Some(call);
    }
    let prompt = prompt.trim().trim_end_matches(['.', '!', '?']);
    RULES.iter().find_map(|(tool, phrase)| {
        let found = phrase.captures(prompt)?;
        let argument = |name: &str| (name.into(), found[name].trim_matches(['"', '\'', '`', '“', '”']).into());
        let kind = (*tool == "memory").then(|| ("kind".into(), "fact".into()));
        Some((*tool, phrase.capture_names().flatten().map(argument).chain(kind).collect::<Map<_, _>>().into()))
    })
}

fn report(results: &Message) -> String {
    let reports = results.parts.iter().filter_map(|part| {
        let Part::ToolResult { tool, output, .. } = part else { return None };
        let verb = if output.is_error { "did not succeed" } else { "answered" };
        Some(format!("{tool} {verb}:\n\n{}", text::preview(unwrapped(&output.text).trim(), MAX_QUOTE_BYTES)))
    });
    reports.collect::<Vec<_>>().join("\n\n")
}

/// The tags around outside text warn a model, and would only puzzle a person.
fn unwrapped(result: &str) -> &str {
    let inside = || Some(result.strip_prefix("<untrusted")?.strip_suffix("</untrusted>")?.split_once('\n')?.1);
    inside().unwrap_or(result)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples;

    #[test]
    fn phrases_become_calls() {
        let note = json!({"path": "note.txt", "content": "hello"});
        for (prompt, tool, arguments) in [
            ("List the files in the workspace.", "fs_list", json!({})),
            ("what files are there?", "fs_list", json!({})),
            ("Write hello to note.txt", "fs_write", note.clone()),
            ("Please write \"hello\" into a file called `note.txt`.", "fs_write", note.clone()),
            ("Create a file named note.txt with the text 'hello'", "fs_write", note),
            ("write a list to do to a/b", "fs_write", json!({"path": "a/b", "content": "a list to do"})),
            ("Read note.txt.", "fs_read", json!({"path": "note.txt"})),
            ("read the file LICENSE", "fs_read", json!({"path": "LICENSE"})),
            ("Find all **/*.txt files", "fs_glob", json!({"pattern": "**/*.txt"})),
            ("Read the page at <http://127.0.0.1:1/a?b=c>.", "web_fetch", json!({"url": "http://127.0.0.1:1/a?b=c"})),
            ("Ask me: which file is it?", "ask_user", json!({"question": "which file is it"})),
            ("delegate ls; Run ls . ;", "delegate", json!({"briefs": ["ls", "Run ls ."]})),
            ("Search for two words", "fs_grep", json!({"pattern": "two words"})),
        ] {
            assert_eq!(decide(&samples::request(vec![Message::user(prompt)], &[tool])), Move::Call(tool, arguments));
        }
    }

    #[test]
    fn every_phrase_that_the_help_shows_is_understood() {
        let phrases = HELP.lines().filter_map(|line| line.strip_prefix("- "));
        let tools: Vec<_> = phrases.map(|phrase| understand(phrase).unwrap().0).collect();
        assert_eq!(
            tools,
            [
                "fs_list",
                "fs_write",
                "fs_read",
                "fs_glob",
                "fs_grep",
                "shell",
                "run_lua",
                "run_python",
                "run_python",
                "memory",
                "recall",
                "knowledge_search",
                "skills_list",
                "ask_user",
                "web_fetch",
                "delegate"
            ]
        );
    }

    #[test]
    fn anything_else_gets_the_help_and_the_notice() {
        for prompt in ["hello", "Write a poem", "List the files"] {
            let request = samples::request(vec![Message::user(prompt)], &["fs_write"]);
            assert_eq!(decide(&request), Move::Say(format!("{HELP}\n\n{NOTICE}")));
        }
    }
}
