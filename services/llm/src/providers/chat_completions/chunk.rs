//! One event of a reply. Any field may be missing or null.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::reasoning::Reasoning;
use crate::{
    failure::{Failure, Kind},
    providers::{
        events::{Decoder, Progress, parse},
        refusal,
    },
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
    reasoning_details: Option<Value>,
    #[serde(borrow)]
    tool_calls: Option<Vec<Call<'a>>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    index: Option<i64>,
    id: Option<String>,
    extra_content: Option<Value>,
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

#[derive(Default)]
pub(super) struct Chunks {
    pub reasoning: Reasoning,
}

impl Decoder for Chunks {
    const FORMAT: &'static str = "Chat Completions";

    fn event(&mut self, data: &str, reply: &mut Reply) -> Result<Progress, Failure> {
        let chunk: Chunk = parse(data, Self::FORMAT)?;
        if chunk.error.is_some() || chunk.object.as_deref() == Some("error") {
            return Err(refusal::of_event(data));
        }
        if let Some(usage) = chunk.usage {
            usage.report(reply);
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(Progress::Going) };
        if let Some(mut delta) = choice.delta.or(choice.message) {
            self.take_reasoning(&mut delta, reply)?;
            take_text(delta.content, reply)?;
            reply.push_text(&delta.refusal.unwrap_or_default())?;
            delta.tool_calls.into_iter().flatten().try_for_each(|call| self.take_call(call, reply))?;
        }
        // Beyond these, the reason is not trusted: the content decides whether there are calls.
        match choice.finish_reason.as_deref().unwrap_or_default() {
            "" => return Ok(Progress::Going),
            "length" => reply.mark_cut(),
            "error" => return Err(Failure::new(Kind::Broken, "ended its reply with an error")),
            "content_filter" => return Err(Failure::new(Kind::Rejected, "withheld its reply under a content filter")),
            _ => {}
        }
        Ok(Progress::Finished)
    }
}

impl Chunks {
    fn take_reasoning(&mut self, delta: &mut Delta, reply: &mut Reply) -> Result<(), Failure> {
        if let Some(Value::String(text)) = &delta.reasoning_content {
            reply.push_reasoning(text)?;
            self.reasoning.content.push_str(text);
        } else if let Some(Value::String(text)) = &delta.reasoning {
            reply.push_reasoning(text)?;
        }
        if let Some(Value::Array(details)) = delta.reasoning_details.take() {
            for detail in details {
                reply.push_opaque(&detail.to_string())?;
                self.reasoning.add_detail(detail);
            }
        }
        Ok(())
    }

    fn take_call(&mut self, call: Call, reply: &mut Reply) -> Result<(), Failure> {
        let function = call.function.unwrap_or_default();
        let raw = function.arguments.map_or("", RawValue::get);
        let unquoted = raw.starts_with('"').then(|| parse::<String>(raw, Self::FORMAT)).transpose()?;
        reply.push_call(Fragment {
            index: call.index,
            id: call.id.as_deref().unwrap_or_default().trim(),
            name: function.name.as_deref().unwrap_or_default().trim(),
            arguments: unquoted.as_deref().unwrap_or(raw),
        })?;
        if let Some(extra) = call.extra_content {
            reply.push_opaque(&extra.to_string())?;
            self.reasoning.add_extra(reply.call_count().saturating_sub(1), extra);
        }
        Ok(())
    }
}

fn take_text(content: Option<Value>, reply: &mut Reply) -> Result<(), Failure> {
    match content {
        Some(Value::String(text)) => reply.push_text(&text),
        Some(Value::Array(parts)) => {
            parts.iter().filter_map(|part| part["text"].as_str()).try_for_each(|text| reply.push_text(text))
        }
        _ => Ok(()),
    }
}
