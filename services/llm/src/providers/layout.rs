//! The order of a reply's pieces. Reasoning must come back unchanged and in its place among the text and the calls,
//! which the session stores apart.

use schemas::message::{Message, Part};
use serde::{Deserialize, Serialize};

use super::fields::unless_blank;

/// `B` is a block of reasoning. A mark is what the provider attached to a text or a call, such as a signature.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Slot<B> {
    Block(B),
    /// So many bytes of the reply's text.
    Text {
        bytes: usize,
        mark: Option<String>,
    },
    Call {
        mark: Option<String>,
    },
}

#[derive(Debug, PartialEq)]
pub(super) enum Piece<'a, B> {
    Block(B),
    /// Never blank.
    Text(String, Option<String>),
    /// Never text or reasoning.
    Part(&'a Part, Option<String>),
}

/// A message's pieces in the order of `slots`. Whatever has no slot goes last.
pub(super) fn arrange<B>(message: &Message, slots: Vec<Slot<B>>) -> Vec<Piece<'_, B>> {
    let mut parts = message.parts.iter().filter(|part| !matches!(part, Part::Text { .. } | Part::Reasoning(_)));
    let mut rest = message.text();
    let last_text = slots.iter().rposition(|slot| matches!(slot, Slot::Text { .. }));
    let mut pieces = Vec::new();
    for (place, slot) in slots.into_iter().enumerate() {
        pieces.extend(match slot {
            Slot::Block(block) => Some(Piece::Block(block)),
            Slot::Call { mark } => parts.next().map(|call| Piece::Part(call, mark)),
            Slot::Text { bytes, mark } => {
                // The stored text may have been shortened, or have gained a note.
                let end = if Some(place) != last_text && rest.is_char_boundary(bytes) { bytes } else { rest.len() };
                unless_blank(rest.drain(..end).collect::<String>()).map(|text| Piece::Text(text, mark))
            }
        });
    }
    pieces.extend(unless_blank(rest).map(|text| Piece::Text(text, None)));
    pieces.extend(parts.map(|part| Piece::Part(part, None)));
    pieces
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_text_or_block_is_lost_however_the_text_has_changed(text in "[a€]{0,12}", lengths in vec(0..20_usize, 0..5)) {
            let slots = lengths.iter().flat_map(|&bytes| [Slot::Block(bytes), Slot::Text { bytes, mark: None }]);
            let (mut joined, mut blocks) = (String::new(), Vec::new());
            for piece in arrange(&Message::user(&text), slots.collect()) {
                match piece {
                    Piece::Block(block) => blocks.push(block),
                    Piece::Text(text, _) if !text.is_empty() => joined.push_str(&text),
                    other => prop_assert!(false, "{other:?}"),
                }
            }
            prop_assert_eq!((joined, blocks), (text, lengths));
        }
    }
}
