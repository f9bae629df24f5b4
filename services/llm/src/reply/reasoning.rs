//! What a provider needs back with its earlier replies. It is stored in the session's log, and goes to no other model.

use schemas::message::{Message, Part, Reasoning};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};

use super::Reply;

/// The stored form of [`Reasoning::opaque`].
#[derive(Serialize, Deserialize)]
struct Kept<'a> {
    /// The provider refused the reasoning before this reply, so none of that is sent again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    afresh: bool,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    blocks: Option<&'a RawValue>,
}

impl<'a> Reply<'a> {
    /// The request's messages, each with what `source` kept for it and may still have back. `source` names the wire
    /// format and the model, and marks this reply's own reasoning too.
    pub(crate) fn history<T: DeserializeOwned>(&mut self, source: &str) -> Vec<(&'a Message, Option<T>)> {
        let mut stale = self.omitted.reasoning;
        let recall = |message: &'a Message| {
            let kept = if stale { None } else { kept(message, source) };
            stale |= kept.as_ref().is_some_and(|kept| kept.afresh);
            (message, kept.and_then(|kept| serde_json::from_str(kept.blocks?.get()).ok()))
        };
        let mut history: Vec<_> = self.request.messages.iter().rev().map(recall).collect();
        history.reverse();
        self.source = source.into();
        self.sent.reasoning = history.iter().any(|(_, blocks)| blocks.is_some());
        history
    }

    /// [`Self::history`] gives `blocks` back with this reply, in later requests.
    pub(crate) fn keep_reasoning(&mut self, blocks: &impl Serialize) {
        self.blocks = Some(to_raw_value(blocks).expect("reasoning has a JSON form"));
    }

    pub(super) fn reasoning(&self) -> Option<Reasoning> {
        let kept = Kept { afresh: self.omitted.reasoning, blocks: self.blocks.as_deref() };
        let opaque = serde_json::to_string(&kept).ok().filter(|_| kept.afresh || kept.blocks.is_some());
        let (opaque, text) = (opaque.unwrap_or_default(), self.thoughts.trim().to_owned());
        (!opaque.is_empty() || !text.is_empty()).then(|| Reasoning { source: self.source.clone(), opaque, text })
    }
}

fn kept<'a>(message: &'a Message, source: &str) -> Option<Kept<'a>> {
    message.parts.iter().find_map(|part| match part {
        Part::Reasoning(reasoning) if reasoning.source == source => serde_json::from_str(&reasoning.opaque).ok(),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use schemas::{MessageId, message::Role};

    use super::*;
    use crate::{
        failure::{Failure, Kind},
        reply::Omitted,
        samples,
    };

    /// Adds a reply that keeps `blocks`, and returns what its request carried.
    fn converse(messages: &mut Vec<Message>, source: &str, omitted: Omitted, blocks: Option<u8>) -> Vec<u8> {
        let request = samples::request(messages.clone(), &[]);
        let mut reply = Reply::new(&request, |_| {});
        reply.omitted = omitted;
        let sent: Vec<u8> = reply.history(source).into_iter().filter_map(|(_, blocks)| blocks).collect();
        let again = reply.to_omit_after(&Failure { declined: true, ..Failure::new(Kind::Rejected, "answered 400") });
        assert_eq!(again.is_some(), !sent.is_empty());
        blocks.inspect(|blocks| reply.keep_reasoning(blocks));
        let parts = reply.finish(MessageId::generate()).reasoning.map(Part::Reasoning).into_iter().collect();
        messages.push(Message { role: Role::Assistant, parts });
        sent
    }

    #[test]
    fn reasoning_goes_only_to_its_source_and_never_again_once_refused() {
        let (messages, all) = (&mut Vec::new(), Omitted::default());
        converse(messages, "a", all, Some(1));
        assert!(converse(messages, "b", all, Some(2)).is_empty());
        assert_eq!(converse(messages, "a", all, Some(3)), [1]);
        assert!(converse(messages, "a", Omitted { reasoning: true, ..all }, None).is_empty());
        assert!(converse(messages, "a", all, Some(4)).is_empty());
        assert_eq!(converse(messages, "a", all, None), [4]);
        assert_eq!(converse(messages, "b", all, None), [2]);
    }
}
