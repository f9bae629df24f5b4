//! The chunks of a reply. Each holds whole parts, and kinds of part that are not known here are passed over.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    failure::{Failure, Kind},
    providers::{
        events::{Decoder, Progress, parse},
        layout::Slot,
        refusal,
    },
    reply::{Fragment, Reply},
};

/// Each slot's mark is its signature.
pub(super) type Slots = Vec<Slot<Thought>>;

#[derive(Serialize, Deserialize)]
pub(super) struct Thought {
    pub text: String,
    pub signature: String,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Chunk<'a> {
    #[serde(borrow)]
    candidates: Option<Vec<Candidate<'a>>>,
    prompt_feedback: Option<Feedback>,
    usage_metadata: Option<Usage>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback {
    block_reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate<'a> {
    #[serde(borrow)]
    content: Option<Content<'a>>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    parts: Option<Vec<Part<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    text: Option<String>,
    thought: Option<bool>,
    thought_signature: Option<String>,
    #[serde(borrow)]
    function_call: Option<Call<'a>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    name: Option<String>,
    #[serde(borrow)]
    args: Option<&'a RawValue>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    /// Cached tokens included.
    prompt_token_count: u64,
    cached_content_token_count: u64,
    /// Thoughts not included.
    candidates_token_count: u64,
    thoughts_token_count: u64,
}

#[derive(Default)]
pub(super) struct Chunks {
    slots: Slots,
}

impl Decoder for Chunks {
    const FORMAT: &'static str = "Gemini";

    fn event(&mut self, data: &str, reply: &mut Reply) -> Result<Progress, Failure> {
        let chunk: Chunk = parse(data, Self::FORMAT)?;
        if chunk.error.is_some() {
            return Err(refusal::of_event(data));
        }
        if let Some(usage) = chunk.usage_metadata {
            let output = usage.candidates_token_count.saturating_add(usage.thoughts_token_count);
            reply.report_usage(usage.prompt_token_count, output);
            reply.report_cache(usage.cached_content_token_count, 0);
        }
        if let Some(reason) = chunk.prompt_feedback.and_then(|feedback| feedback.block_reason) {
            return Err(Failure::counted(
                Kind::Rejected,
                format!("refused the prompt under a content filter ({reason})"),
            ));
        }
        let Some(candidate) = chunk.candidates.into_iter().flatten().next() else { return Ok(Progress::Going) };
        for part in candidate.content.and_then(|content| content.parts).unwrap_or_default() {
            self.add(part, reply)?;
        }
        finish(candidate.finish_reason.as_deref().unwrap_or_default(), reply)
    }

    /// Without server-sent events, a stream is a list of chunks.
    fn document(&mut self, json: &str, reply: &mut Reply) -> Result<Progress, Failure> {
        let Ok(chunks) = serde_json::from_str::<Vec<&RawValue>>(json) else { return self.event(json, reply) };
        chunks.into_iter().try_fold(Progress::Going, |_, chunk| self.event(chunk.get(), reply))
    }
}

impl Chunks {
    fn add(&mut self, part: Part, reply: &mut Reply) -> Result<(), Failure> {
        let (text, mark) = (part.text.unwrap_or_default(), part.thought_signature.filter(|mark| !mark.is_empty()));
        reply.push_opaque(mark.as_deref().unwrap_or_default())?;
        if let Some(call) = part.function_call {
            let (name, arguments) = (call.name.unwrap_or_default(), call.args.map_or("{}", RawValue::get));
            let index = self.slots.len().try_into().ok();
            self.slots.push(Slot::Call { mark });
            return reply.push_call(Fragment { index, name: &name, arguments, ..Fragment::default() });
        }
        if part.thought == Some(true) {
            reply.push_reasoning(&text)?;
            self.slots.extend(mark.map(|signature| Slot::Block(Thought { text, signature })));
            return Ok(());
        }
        reply.push_text(&text)?;
        match self.slots.last_mut() {
            // A text streams in many parts, and its signature comes with the last, which may be empty.
            Some(Slot::Text { bytes, mark: open @ None }) => (*bytes, *open) = (*bytes + text.len(), mark),
            Some(Slot::Call { mark: open @ None }) if text.is_empty() => *open = mark,
            _ if text.is_empty() && mark.is_none() => {}
            _ => self.slots.push(Slot::Text { bytes: text.len(), mark }),
        }
        Ok(())
    }

    /// Unsigned calls are kept too, so that they go back as they came.
    pub(super) fn keep(self, reply: &mut Reply) {
        if self.slots.iter().any(|slot| !matches!(slot, Slot::Text { mark: None, .. })) {
            reply.keep_reasoning(&self.slots);
        }
    }
}

fn finish(reason: &str, reply: &mut Reply) -> Result<Progress, Failure> {
    let kind = match reason {
        "" | "FINISH_REASON_UNSPECIFIED" => return Ok(Progress::Going),
        "STOP" => return Ok(Progress::Finished),
        "MAX_TOKENS" | "CONTINUATION" => {
            reply.mark_cut();
            return Ok(Progress::Finished);
        }
        // Chance, which another attempt may not meet.
        "MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE" | "UNEXPECTED_TOOL_CALL" | "OTHER" => Kind::Broken,
        _ => Kind::Rejected,
    };
    Err(Failure::counted(kind, format!("withheld its reply ({reason})")))
}
