//! Budgets that the operator sets. Each organisation has every one of them to itself.

use schemas::{Problem, budgets::Terms};
use serde::{Deserialize, Serialize};

/// Terms that are valid.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Terms")]
pub struct Budget(pub Terms);

impl TryFrom<Terms> for Budget {
    type Error = Problem;

    fn try_from(terms: Terms) -> Result<Self, Problem> {
        terms.validate().map(|()| Self(terms))
    }
}
