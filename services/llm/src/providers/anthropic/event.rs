//! The events of a reply. Kinds of event and block that are not known here are passed over.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::thinking::{Layout, Thought};
use crate::{
    failure::{Failure, Kind},
    providers::{
        events::{Decoder, Progress, parse},
        layout::Slot,
        refusal,
    },
    reply::{Fragment, Reply},
};

/// An event, or a whole message.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", default)]
    kind: String,
    index: Option<i64>,
    #[serde(borrow)]
    message: Option<Box<Event<'a>>>,
    #[serde(borrow)]
    content_block: Option<Block<'a>>,
    #[serde(borrow)]
    delta: Option<Block<'a>>,
    #[serde(borrow)]
    content: Option<Vec<Block<'a>>>,
    stop_reason: Option<String>,
    usage: Option<Usage>,
}

/// A block, or an addition to one.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Block<'a> {
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    data: Option<String>,
    id: Option<String>,
    name: Option<String>,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    partial_json: Option<String>,
    stop_reason: Option<String>,
}

/// Each figure is a running total, which a later report may leave out.
#[derive(Deserialize, Default, Clone, Copy)]
struct Usage {
    /// Only the input that was neither read from the cache nor written to it.
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

#[derive(Default)]
pub(super) struct Events {
    pub layout: Layout,
    usage: Usage,
    /// The indexes of the blocks that are calls to our tools. The provider's own tools stream their input too.
    calls: Vec<Option<i64>>,
}

impl Decoder for Events {
    const FORMAT: &'static str = "Messages";

    fn event(&mut self, data: &str, reply: &mut Reply) -> Result<Progress, Failure> {
        let event: Event = parse(data, Self::FORMAT)?;
        if let Some(usage) = event.usage.or(event.message.and_then(|message| message.usage)) {
            self.report(usage, reply);
        }
        match event.kind.as_str() {
            "error" => return Err(refusal::of_event(data)),
            "content_block_start" => self.open(event.index, event.content_block.unwrap_or_default(), reply)?,
            "content_block_delta" => self.extend(event.index, event.delta.unwrap_or_default(), reply)?,
            "message_delta" => return stop(event.delta.and_then(|delta| delta.stop_reason), reply),
            "message_stop" => return Ok(Progress::Over),
            "message" => {
                let mut blocks = (0..).zip(event.content.into_iter().flatten());
                blocks.try_for_each(|(index, block)| self.open(Some(index), block, reply))?;
                return stop(event.stop_reason, reply);
            }
            _ => {}
        }
        Ok(Progress::Going)
    }
}

impl Events {
    fn open(&mut self, index: Option<i64>, block: Block, reply: &mut Reply) -> Result<(), Failure> {
        match block.kind.as_str() {
            "text" => self.layout.0.push(Slot::Text { bytes: 0, mark: None }),
            "thinking" => {
                reply.break_reasoning();
                self.layout.0.push(Slot::Block(Thought::Signed { thinking: String::new(), signature: String::new() }));
            }
            "redacted_thinking" => {
                let data = block.data.unwrap_or_default();
                reply.push_opaque(&data)?;
                self.layout.0.push(Slot::Block(Thought::Redacted(data)));
                return Ok(());
            }
            "tool_use" => {
                self.calls.push(index);
                self.layout.0.push(Slot::Call { mark: None });
                // An empty object only holds the place: a call that is cut after it must not pass for a whole one.
                let input =
                    block.input.map(RawValue::get).filter(|input| !input.trim_matches(['{', '}', ' ']).is_empty());
                let (id, name) = (block.id.unwrap_or_default(), block.name.unwrap_or_default());
                return reply.push_call(Fragment { index, id: &id, name: &name, arguments: input.unwrap_or_default() });
            }
            _ => return Ok(()),
        }
        self.extend(index, block, reply)
    }

    fn extend(&mut self, index: Option<i64>, delta: Block, reply: &mut Reply) -> Result<(), Failure> {
        if let Some(text) = delta.text {
            reply.push_text(&text)?;
            self.layout.add_text(text.len());
        }
        let (thinking, signature) = (delta.thinking.unwrap_or_default(), delta.signature.unwrap_or_default());
        reply.push_reasoning(&thinking)?;
        reply.push_opaque(&signature)?;
        self.layout.add_thinking(&thinking, &signature);
        match delta.partial_json.filter(|_| self.calls.contains(&index)) {
            Some(json) => reply.push_call(Fragment { index, arguments: &json, ..Fragment::default() }),
            None => Ok(()),
        }
    }

    fn report(&mut self, newer: Usage, reply: &mut Reply) {
        let usage = &mut self.usage;
        let latest = |known: &mut Option<u64>, newer: Option<u64>| {
            *known = newer.filter(|count| *count > 0).or(*known);
            known.unwrap_or(0)
        };
        let read = latest(&mut usage.cache_read_input_tokens, newer.cache_read_input_tokens);
        let written = latest(&mut usage.cache_creation_input_tokens, newer.cache_creation_input_tokens);
        let input = latest(&mut usage.input_tokens, newer.input_tokens).saturating_add(read).saturating_add(written);
        reply.report_usage(input, latest(&mut usage.output_tokens, newer.output_tokens));
        reply.report_cache(read, written);
    }
}

/// Beyond these, the reason is not trusted: the content decides whether there are calls.
fn stop(reason: Option<String>, reply: &mut Reply) -> Result<Progress, Failure> {
    match reason.as_deref() {
        None => return Ok(Progress::Going),
        Some("max_tokens" | "model_context_window_exceeded") => reply.mark_cut(),
        Some("refusal") => return Err(Failure::counted(Kind::Rejected, "withheld its reply under a content filter")),
        // A mere answer is left for `session` to refuse, and to have repaired.
        Some("schema_enforcement_failed") if reply.call_count() > 0 => {
            return Err(Failure::counted(Kind::Broken, "withdrew its calls, which did not match their schemas"));
        }
        Some(_) => {}
    }
    Ok(Progress::Finished)
}
