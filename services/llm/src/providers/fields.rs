//! Pieces of a request that several wire formats have in common.

use std::{cell::RefCell, collections::BTreeMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use schemas::{
    Digest,
    call::ToolOutput,
    llm::{ArgumentSchema, Complete},
};
use serde::{Serialize, Serializer, ser::Error as _};
use serde_json::{Value, value::RawValue};

use crate::settings::Server;

/// None is over 64 KiB, and most are under one.
const SCHEMAS_REMEMBERED: usize = 256;

/// A request's top-level fields, apart from the conversation and the tools.
pub(super) type Fields = BTreeMap<String, Value>;

/// The fields that each of a model's requests has. Its `options` replace ours.
pub(super) fn with_options(ours: impl IntoIterator<Item = (&'static str, Value)>, server: &Server) -> Fields {
    ours.into_iter().map(|(name, value)| (name.into(), value)).chain(server.options.clone()).collect()
}

/// The limit on output that a model's `options` set, under any format's name for it.
pub(crate) fn configured_ceiling(options: &Fields) -> Option<u64> {
    let flat = ["max_tokens", "max_completion_tokens", "max_output_tokens"].map(|name| options.get(name));
    let nested = options.get("generationConfig").and_then(|config| config.get("maxOutputTokens"));
    flat.into_iter().chain([nested]).filter_map(|limit| limit?.as_u64()).min()
}

/// No option may raise the limit that a budget was reserved by.
pub(super) fn ceiling(reserved: Option<u64>, configured: Option<u64>) -> Option<u64> {
    reserved.into_iter().chain(configured).min()
}

/// Other servers that speak OpenAI's formats may refuse its newer fields.
pub(super) fn is_openai(server: &Server) -> bool {
    server.base_url.host_str().is_some_and(|host| host == "api.openai.com" || host.ends_with(".api.openai.com"))
}

/// Steers a session's requests to the cache that holds their prefix, without naming the session.
pub(super) fn cache_key(request: &Complete) -> String {
    format!("{:.32}", Digest::of(request.session_id.as_str()))
}

/// Every call offers much the same tools, so each schema's text is parsed once and remembered.
pub(super) fn verbatim<S: Serializer>(schema: &ArgumentSchema, serializer: S) -> Result<S::Ok, S::Error> {
    thread_local!(static PARSED: RefCell<BTreeMap<String, Box<RawValue>>> = RefCell::default());
    let text = schema.json();
    PARSED.with_borrow_mut(|parsed| {
        if let Some(known) = parsed.get(&*text) {
            return known.serialize(serializer);
        }
        if parsed.len() >= SCHEMAS_REMEMBERED {
            parsed.clear();
        }
        let raw = serde_json::from_str(&text).map_err(S::Error::custom)?;
        parsed.entry(text.into_owned()).or_insert(raw).serialize(serializer)
    })
}

/// Providers refuse blank content.
pub(super) fn unless_blank<T: AsRef<str>>(text: T) -> Option<T> {
    Some(text).filter(|text| !text.as_ref().trim().is_empty())
}

pub(super) fn result_text(output: &ToolOutput) -> &str {
    unless_blank(output.text.as_str()).unwrap_or("(no output)")
}

pub(super) fn base64(content: &[u8]) -> String {
    BASE64_STANDARD.encode(content)
}

pub(super) fn data_url(media_type: &str, content: &[u8]) -> String {
    let mut url = format!("data:{media_type};base64,");
    BASE64_STANDARD.encode_string(content, &mut url);
    url
}
