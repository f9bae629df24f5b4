//! Holding an answer to the assertions that need no model.

use kit::json_schema;
use regex::{Regex, RegexBuilder};
use schemas::{
    evaluations::{Assertion, Recording},
    llm::Tally,
    patterns, text,
};
use serde_json::Value;

pub(super) struct Work<'a> {
    pub(super) answer: &'a str,
    pub(super) calls: &'a [Recording],
    pub(super) spent: Tally,
}

fn regex(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern).size_limit(1 << 20).build()
}

/// Why an assertion cannot be checked, if it cannot.
pub(super) fn fault(assertion: &Assertion) -> Option<String> {
    let fault = match assertion {
        Assertion::Contains(words) | Assertion::Lacks(words) | Assertion::Judge(words) => {
            words.trim().is_empty().then_some("an assertion has no text".into())
        }
        Assertion::Matches(pattern) => regex(pattern).err().map(|error| format!("`matches`: {error}")),
        Assertion::Schema(schema) => json_schema::check("schema", schema).err().map(|problem| problem.detail),
        Assertion::Calls(tool) | Assertion::NeverCalls(tool) => {
            patterns::check(tool).err().map(|problem| problem.detail)
        }
        Assertion::MaxCost(_) | Assertion::MaxTokens(_) => None,
    };
    fault.map(|fault| text::preview(&text::one_line(&fault), 300))
}

/// How the work falls short, if it does. It never quotes the answer, which may be erased.
pub(super) fn failure(assertion: &Assertion, Work { answer, calls, spent }: &Work) -> Option<String> {
    let holds = |words: &str| text::fold(&text::one_line(answer)).contains(&text::fold(&text::one_line(words)));
    let called = |pattern: &str| calls.iter().find(|call| patterns::matches(pattern, &call.tool));
    let tokens = spent.input_tokens + spent.output_tokens;
    match assertion {
        Assertion::Contains(words) => (!holds(words)).then(|| format!("the answer lacks {words:?}")),
        Assertion::Lacks(words) => holds(words).then(|| format!("the answer has {words:?}")),
        Assertion::Matches(pattern) => (!regex(pattern).is_ok_and(|it| it.is_match(answer)))
            .then(|| format!("the answer does not match {pattern:?}")),
        Assertion::Schema(schema) => mismatch(schema, answer),
        Assertion::Calls(tool) => called(tool).is_none().then(|| format!("{tool} was not called")),
        Assertion::NeverCalls(tool) => called(tool).map(|call| format!("{} was called", call.tool)),
        Assertion::MaxCost(_) if spent.unpriced_calls > 0 => {
            Some("its cost is unknown: give the model a `price`".into())
        }
        Assertion::MaxCost(most) => {
            (spent.known_cost > *most).then(|| format!("it cost ${}, over ${most}", spent.known_cost))
        }
        Assertion::MaxTokens(most) => (tokens > *most).then(|| format!("it took {tokens} tokens, over {most}")),
        Assertion::Judge(_) => None,
    }
}

fn mismatch(schema: &Value, answer: &str) -> Option<String> {
    let bare = answer.trim().trim_start_matches("```json").trim_matches('`');
    let Ok(value) = serde_json::from_str(bare) else { return Some("the answer is not JSON".into()) };
    match json_schema::compile(schema) {
        Ok(schema) => schema
            .validate(&value)
            .err()
            .map(|error| format!("the answer does not match the schema at {}", error.schema_path())),
        Err(fault) => Some(fault),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_assertion_can_pass_and_can_fail() {
        let calls = [Recording { tool: "fs_write".into(), arguments: None, text: String::new(), is_error: false }];
        let spent = Tally { input_tokens: 7, output_tokens: 3, known_cost: "0.5".parse().unwrap(), ..Tally::default() };
        let work = Work { answer: "```json\n{\"city\": \"Zürich\"}\n```", calls: &calls, spent };
        for (kind, passing, failing) in [
            ("contains", json!("ZURICH"), json!("Bern")),
            ("lacks", json!("Bern"), json!("zürich")),
            ("matches", json!("Z.rich"), json!("^Z")),
            ("schema", json!({"required": ["city"]}), json!({"required": ["land"]})),
            ("calls", json!("fs_*"), json!("shell")),
            ("never_calls", json!("shell"), json!("*")),
            ("max_cost", json!(0.5), json!(0.49)),
            ("max_tokens", json!(10), json!(9)),
        ] {
            let fails = |value| failure(&serde_json::from_value(json!({kind: value})).unwrap(), &work).is_some();
            assert_eq!((fails(passing), fails(failing)), (false, true), "{kind}");
        }
        let unpriced = Work { spent: Tally { unpriced_calls: 1, ..spent }, ..work };
        assert!(failure(&Assertion::MaxCost("9".parse().unwrap()), &unpriced).is_some());
    }
}
