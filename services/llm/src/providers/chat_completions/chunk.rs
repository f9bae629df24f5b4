//! One event of a reply. Any field may be missing or null.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    failure::{Failure, Kind},
    providers::refusal,
    reply::{Fragment, Reply},
};

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Usage>,
    error: Option<Value>,
    object: Option<String>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    /// In place of `delta`, in a reply that was not streamed.
    #[serde(borrow)]
    message: Option<Delta<'a>>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    content: Option<Value>,
    refusal: Option<String>,
    reasoning: Option<Value>,
    reasoning_content: Option<Value>,
    #[serde(borrow)]
    tool_calls: Option<Vec<Call<'a>>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    index: Option<i64>,
    id: Option<String>,
    #[serde(borrow)]
    function: Option<Function<'a>>,
}

#[derive(Deserialize, Default)]
struct Function<'a> {
    name: Option<String>,
    /// JSON in a string, or from some servers the object itself.
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Usage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl Usage {
    fn report(self, reply: &mut Reply) {
        let input = self.prompt_tokens.unwrap_or(0);
        // Some providers bill reasoning as output, yet count it only in the total.
        let beyond_input = self.total_tokens.filter(|_| input > 0).unwrap_or(0).saturating_sub(input);
        reply.report_usage(input, self.completion_tokens.unwrap_or(0).max(beyond_input));
        if let Some(details) = self.prompt_tokens_details {
            reply.report_cache(details.cached_tokens.unwrap_or(0), details.cache_write_tokens.unwrap_or(0));
        }
    }
}

/// Adds the chunk to the reply, and says whether it carried a finish reason.
pub(super) fn apply(data: &str, reply: &mut Reply) -> Result<bool, Failure> {
    let chunk: Chunk = serde_json::from_str(data).map_err(unreadable)?;
    if chunk.error.is_some() || chunk.object.as_deref() == Some("error") {
        return Err(refusal::of_event(data));
    }
    if let Some(usage) = chunk.usage {
        usage.report(reply);
    }
    let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(false) };
    if let Some(delta) = choice.delta.or(choice.message) {
        apply_delta(delta, reply)?;
    }
    // Beyond these, the reason is not trusted: the content decides whether there are calls.
    match choice.finish_reason.as_deref().unwrap_or_default() {
        "" => return Ok(false),
        "length" => reply.mark_cut(),
        "error" => return Err(Failure::new(Kind::Broken, "ended its reply with an error")),
        "content_filter" => return Err(Failure::new(Kind::Rejected, "withheld its reply under a content filter")),
        _ => {}
    }
    Ok(true)
}

fn apply_delta(delta: Delta, reply: &mut Reply) -> Result<(), Failure> {
    if let Some(Value::String(reasoning)) = delta.reasoning_content.or(delta.reasoning) {
        reply.push_reasoning(&reasoning)?;
    }
    match delta.content {
        Some(Value::String(text)) => reply.push_text(&text)?,
        Some(Value::Array(parts)) => {
            parts.iter().filter_map(|part| part["text"].as_str()).try_for_each(|text| reply.push_text(text))?;
        }
        _ => {}
    }
    reply.push_text(&delta.refusal.unwrap_or_default())?;
    for call in delta.tool_calls.into_iter().flatten() {
        let function = call.function.unwrap_or_default();
        let raw = function.arguments.map_or("", RawValue::get);
        let unquoted = raw.starts_with('"').then(|| serde_json::from_str::<String>(raw)).transpose();
        reply.push_call(Fragment {
            index: call.index,
            id: call.id.as_deref().unwrap_or_default().trim(),
            name: function.name.as_deref().unwrap_or_default().trim(),
            arguments: unquoted.map_err(unreadable)?.as_deref().unwrap_or(raw),
        })?;
    }
    Ok(())
}

fn unreadable(error: serde_json::Error) -> Failure {
    Failure::new(Kind::Broken, format!("sent something that is not a Chat Completions chunk: {error}"))
}
