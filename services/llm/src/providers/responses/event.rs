//! The events of a response. Kinds of event and item that are not known here are passed over.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    failure::{Failure, Kind},
    providers::{
        events::{Decoder, Progress, parse},
        layout::Slot,
        refusal,
    },
    reply::{Fragment, Reply},
};

const MAX_ITEMS: usize = 1024;

/// A block is a reasoning item, and a text's mark is its phase.
pub(super) type Slots = Vec<Slot<Value>>;

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type", default)]
    kind: String,
    output_index: Option<u64>,
    item_id: Option<String>,
    #[serde(default)]
    delta: Value,
    #[serde(default)]
    item: Value,
    response: Option<Response>,
    error: Option<Value>,
}

#[derive(Deserialize, Default)]
struct Response {
    status: Option<String>,
    output: Option<Vec<Value>>,
    error: Option<Value>,
    #[serde(default)]
    incomplete_details: Value,
    #[serde(default)]
    usage: Value,
}

/// An output item, with what has streamed of it.
#[derive(Default)]
struct Item {
    index: Option<u64>,
    /// As it was added, and then as it was done.
    body: Value,
    is_done: bool,
    /// Of text or reasoning.
    bytes: usize,
    arguments: String,
}

#[derive(Default)]
pub(super) struct Events {
    items: Vec<Item>,
}

impl Decoder for Events {
    const FORMAT: &'static str = "Responses";

    fn event(&mut self, data: &str, reply: &mut Reply) -> Result<Progress, Failure> {
        let event: Event = parse(data, Self::FORMAT)?;
        if event.kind == "error" || event.error.is_some() {
            return Err(refusal::of_event(data));
        }
        let (index, delta) = (event.output_index, event.delta.as_str().unwrap_or_default());
        let id = event.item_id.as_deref().or(event.item["id"].as_str());
        match event.kind.trim_start_matches("response.") {
            "output_item.added" => self.add(index, event.item.clone()).map(drop)?,
            "output_text.delta" | "refusal.delta" => self.item(index, id, "message")?.extend(delta, reply)?,
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                self.item(index, id, "reasoning")?.extend(delta, reply)?;
            }
            "function_call_arguments.delta" => self.item(index, id, "function_call")?.arguments.push_str(delta),
            "output_item.done" => self.item(index, id, kind(&event.item))?.complete(event.item.clone(), reply)?,
            status @ ("completed" | "incomplete" | "failed") => {
                return self.finish(status, event.response.unwrap_or_default(), reply);
            }
            _ => {}
        }
        Ok(Progress::Going)
    }

    fn document(&mut self, json: &str, reply: &mut Reply) -> Result<Progress, Failure> {
        let mut response: Response = parse(json, Self::FORMAT)?;
        match response.status.take() {
            Some(status) => self.finish(&status, response, reply),
            None => self.event(json, reply),
        }
    }
}

impl Events {
    fn add(&mut self, index: Option<u64>, body: Value) -> Result<&mut Item, Failure> {
        if self.items.len() == MAX_ITEMS {
            return Err(Failure::new(Kind::Rejected, format!("sent a reply of over {MAX_ITEMS} items")));
        }
        Ok(self.items.push_mut(Item { index, body, ..Item::default() }))
    }

    /// The item that an event belongs to. Other servers leave out the index, or the event that adds the item.
    fn item(&mut self, index: Option<u64>, id: Option<&str>, wanted: &str) -> Result<&mut Item, Failure> {
        let is_named = |item: &Item| match (index.zip(item.index), id.zip(item.body["id"].as_str())) {
            (Some((theirs, ours)), _) => theirs == ours,
            (None, Some((theirs, ours))) => theirs == ours,
            (None, None) => true,
        };
        match self.items.iter().rposition(|item| !item.is_done && kind(&item.body) == wanted && is_named(item)) {
            Some(place) => Ok(&mut self.items[place]),
            None => self.add(index, json!({"type": wanted})),
        }
    }

    fn finish(&mut self, status: &str, response: Response, reply: &mut Reply) -> Result<Progress, Failure> {
        let tokens = |place| response.usage.pointer(place).and_then(Value::as_u64).unwrap_or(0);
        reply.report_usage(tokens("/input_tokens"), tokens("/output_tokens"));
        reply.report_cache(
            tokens("/input_tokens_details/cached_tokens"),
            tokens("/input_tokens_details/cache_write_tokens"),
        );
        match (status, response.error) {
            (_, Some(error)) => return Err(refusal::of_event(&json!({"error": error}).to_string())),
            ("completed", None) => {}
            ("incomplete", None) if response.incomplete_details["reason"] == "content_filter" => {
                return Err(Failure::counted(Kind::Rejected, "withheld its reply under a content filter"));
            }
            ("incomplete", None) => reply.mark_cut(),
            (other, None) => return Err(Failure::new(Kind::Broken, format!("ended its reply as {other}"))),
        }
        // The last event repeats the items, and from some servers it alone has them whole.
        for (place, body) in response.output.into_iter().flatten().enumerate() {
            match self.items.get_mut(place) {
                Some(item) if item.is_done || kind(&item.body) != kind(&body) => {}
                Some(item) => item.complete(body, reply)?,
                None => self.add(None, Value::Null)?.complete(body, reply)?,
            }
        }
        let mut slots = Slots::new();
        for (item, index) in self.items.drain(..).zip(0..) {
            slots.extend(item.settle(index, reply)?);
        }
        if slots.iter().any(|slot| matches!(slot, Slot::Block(_) | Slot::Text { mark: Some(_), .. })) {
            reply.keep_reasoning(&slots);
        }
        Ok(Progress::Over)
    }
}

impl Item {
    fn extend(&mut self, text: &str, reply: &mut Reply) -> Result<(), Failure> {
        self.bytes += text.len();
        match kind(&self.body) {
            "message" => reply.push_text(text),
            "reasoning" => reply.push_reasoning(text),
            _ => Ok(()),
        }
    }

    fn complete(&mut self, body: Value, reply: &mut Reply) -> Result<(), Failure> {
        (self.body, self.is_done) = (body, true);
        if self.bytes > 0 {
            return Ok(());
        }
        let parts = ["summary", "content"].into_iter().filter_map(|list| self.body[list].as_array()).flatten();
        let text: String = parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect();
        self.extend(&text, reply)
    }

    /// Hands a call to the reply, and says what the item needs to go back as it came.
    fn settle(self, index: i64, reply: &mut Reply) -> Result<Option<Slot<Value>>, Failure> {
        let field = |name| self.body[name].as_str().filter(|text| !text.is_empty());
        Ok(match (kind(&self.body), field("encrypted_content")) {
            ("message", _) => Some(Slot::Text { bytes: self.bytes, mark: field("phase").map(String::from) }),
            ("function_call", _) => {
                let stated = field("arguments").filter(|_| self.is_done || self.arguments.is_empty());
                let (name, arguments) = (field("name").unwrap_or_default(), stated.unwrap_or(&self.arguments));
                reply.push_call(Fragment { index: Some(index), name, arguments, ..Fragment::default() })?;
                Some(Slot::Call { mark: None })
            }
            // Until the item is done, its encrypted content may be only a part.
            ("reasoning", Some(encrypted)) if self.is_done => {
                reply.push_opaque(encrypted)?;
                Some(Slot::Block(self.body))
            }
            _ => None,
        })
    }
}

fn kind(item: &Value) -> &str {
    item["type"].as_str().unwrap_or_default()
}
