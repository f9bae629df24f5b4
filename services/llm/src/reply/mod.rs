//! One attempt's reply as it forms, in no provider's format. Each provider pours what it reads into one of these.

mod arguments;
mod calls;
mod omitted;
mod reasoning;

pub(crate) use calls::Fragment;
pub(crate) use omitted::Omitted;
use schemas::{
    MessageId,
    llm::{Complete, Completion, Purpose},
    task::Usage,
};
use serde_json::{Value, value::RawValue};

use self::{calls::Calls, omitted::Sent};
use crate::{
    estimate,
    failure::{Failure, Kind},
    prices::Cache,
};

const MAX_MIB: usize = 8;
const MAX_CALLS: usize = 128;
/// A report of more is a fault, and would overflow the ledger's sums.
const MAX_TOKENS: u64 = 100_000_000;
const CUT_NOTE: &str = "[The answer stops here: the model reached its length limit.]";

pub(crate) struct Reply<'a> {
    request: &'a Complete,
    on_text: Box<dyn FnMut(&str) + Send>,
    text: String,
    thoughts: String,
    calls: Calls<'a>,
    /// Who keeps `blocks`, and what.
    source: String,
    blocks: Option<Box<RawValue>>,
    bytes: usize,
    /// The part of `bytes` that stands for no tokens.
    opaque_bytes: usize,
    /// As the provider reported them; zero until it has.
    input_tokens: u64,
    output_tokens: u64,
    cache: Cache,
    cut: bool,
    sent: Sent,
    pub(crate) omitted: Omitted,
    /// The most output that the provider may be allowed, reasoning included. A driver must send it.
    pub(crate) ceiling: Option<u64>,
}

impl<'a> Reply<'a> {
    pub(crate) fn new(request: &'a Complete, on_text: impl FnMut(&str) + Send + 'static) -> Self {
        Self {
            request,
            on_text: Box::new(on_text),
            text: String::new(),
            thoughts: String::new(),
            calls: Calls::new(&request.tools),
            source: String::new(),
            blocks: None,
            bytes: 0,
            opaque_bytes: 0,
            input_tokens: 0,
            output_tokens: 0,
            cache: Cache::default(),
            cut: false,
            sent: Sent::default(),
            omitted: Omitted::default(),
            ceiling: None,
        }
    }

    /// The schema that the provider should hold the answer to.
    pub(crate) fn output_schema(&mut self) -> Option<&'a Value> {
        let schema = self.request.output_schema.as_ref().filter(|_| !self.omitted.output_schema);
        self.sent.output_schema = schema.is_some();
        schema
    }

    pub(crate) fn push_text(&mut self, text: &str) -> Result<(), Failure> {
        self.count(text.len())?;
        if !text.is_empty() {
            self.text.push_str(text);
            (self.on_text)(text);
        }
        Ok(())
    }

    /// Reasoning is paid for and may be read, but is no part of the answer.
    pub(crate) fn push_reasoning(&mut self, text: &str) -> Result<(), Failure> {
        self.count(text.len())?;
        self.thoughts.push_str(text);
        Ok(())
    }

    /// What follows is another block of reasoning.
    pub(crate) fn break_reasoning(&mut self) {
        if !self.thoughts.is_empty() && !self.thoughts.ends_with("\n\n") {
            self.thoughts.push_str("\n\n");
        }
    }

    /// A signature or an encrypted block counts towards the reply's size alone.
    pub(crate) fn push_opaque(&mut self, data: &str) -> Result<(), Failure> {
        self.opaque_bytes += data.len();
        self.count(data.len())
    }

    pub(crate) fn push_call(&mut self, fragment: Fragment) -> Result<(), Failure> {
        self.count(fragment.name.len() + fragment.arguments.len())?;
        self.calls.push(fragment);
        if self.calls.len() > MAX_CALLS {
            return Err(Failure::new(Kind::Rejected, format!("sent a reply with over {MAX_CALLS} tool calls")));
        }
        Ok(())
    }

    pub(crate) fn call_count(&self) -> usize {
        self.calls.len()
    }

    /// Reports are running totals, and some are zero before or after the real one.
    pub(crate) fn report_usage(&mut self, input_tokens: u64, output_tokens: u64) {
        if input_tokens.max(output_tokens) > MAX_TOKENS {
            return;
        }
        self.input_tokens = self.input_tokens.max(input_tokens);
        self.output_tokens = self.output_tokens.max(output_tokens);
    }

    pub(crate) fn report_cache(&mut self, read_tokens: u64, write_tokens: u64) {
        self.cache.read_tokens = self.cache.read_tokens.max(read_tokens);
        self.cache.write_tokens = self.cache.write_tokens.max(write_tokens);
    }

    /// Never more than the input that it is a part of.
    pub(crate) fn cache(&self) -> Cache {
        let read_tokens = self.cache.read_tokens.min(self.input_tokens);
        Cache { read_tokens, write_tokens: self.cache.write_tokens.min(self.input_tokens - read_tokens) }
    }

    /// The model ran out of tokens before it had finished.
    pub(crate) fn mark_cut(&mut self) {
        self.cut = true;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub(crate) fn usage(&self) -> Usage {
        let guess_input = self.input_tokens == 0;
        let guess_output = self.output_tokens == 0 && !self.is_empty();
        Usage {
            input_tokens: if guess_input { estimate::input_tokens(self.request) } else { self.input_tokens },
            output_tokens: if guess_output {
                estimate::tokens(self.bytes - self.opaque_bytes)
            } else {
                self.output_tokens
            },
            model_calls: 1,
            estimated: guess_input || guess_output,
        }
    }

    /// For a stream that stopped short, whose last count of output may be from its start.
    pub(crate) fn usage_so_far(&self) -> Usage {
        let (usage, seen) = (self.usage(), estimate::tokens(self.bytes - self.opaque_bytes));
        Usage { output_tokens: usage.output_tokens.max(seen), ..usage }
    }

    pub(crate) fn finish(self, message_id: MessageId) -> Completion {
        let (usage, reasoning) = (self.usage(), self.reasoning());
        let (mut text, calls) = (self.text, self.calls.finish(self.cut));
        // In the text, it reaches every surface, and the model too if it is asked to go on.
        if self.cut && calls.is_empty() && self.request.purpose == Purpose::Turn {
            text.extend([if text.is_empty() { "" } else { "\n\n" }, CUT_NOTE]);
        }
        Completion { reasoning, ..Completion::new(message_id, text, calls, usage) }
    }

    fn count(&mut self, bytes: usize) -> Result<(), Failure> {
        self.bytes += bytes;
        if self.bytes > MAX_MIB << 20 {
            return Err(Failure::new(Kind::Rejected, format!("sent a reply of over {MAX_MIB} MiB")));
        }
        Ok(())
    }
}
