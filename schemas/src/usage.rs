//! Reports on the usage ledger. A call counts on the day, in UTC, on which it ends.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ActorId, MessageId, PageRequest, Problem, SessionId, TaskId, Timestamp,
    budgets::{Amount, Standing, Terms},
    day::{Day, Days},
    llm::Tally,
    money::Money,
};

/// What each of these tasks' own model calls used and cost, failed ones included.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GetTaskSpend {
    pub tasks: Vec<TaskId>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskSpend {
    /// A task that has made no call is left out.
    pub tasks: BTreeMap<TaskId, Tally>,
}

/// Which calls a report covers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    pub days: Days,
    pub model: Option<String>,
    pub agent: Option<String>,
    pub person: Option<ActorId>,
}

impl Selection {
    /// PostgreSQL fails on a NUL, where SQLite would find nothing.
    pub fn validate(&self) -> Result<(), Problem> {
        if self.model.iter().chain(&self.agent).any(|name| name.contains('\0')) {
            return Err(Problem::invalid("the name of a model or an agent holds no NUL character"));
        }
        Ok(())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GetUsage {
    pub selection: Selection,
}

/// The same calls, summed in four ways.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UsageReport {
    pub since: Day,
    /// This day is included.
    pub until: Day,
    pub total: Tally,
    /// The days that had calls, oldest first.
    pub days: Vec<UsageGroup>,
    /// The costliest first, as are the agents and the people.
    pub models: Vec<UsageGroup>,
    pub agents: Vec<UsageGroup>,
    pub people: Vec<UsageGroup>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UsageGroup {
    /// The day, the model, the agent or the person. It is empty for calls that no agent made.
    pub name: String,
    pub tally: Tally,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Grouping {
    Day,
    Model,
    Agent,
    Person,
}

impl Grouping {
    pub const ALL: [Self; 4] = [Self::Day, Self::Model, Self::Agent, Self::Person];
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;
}

impl UsageReport {
    pub fn range(&self) -> Days {
        Days { since: self.since, until: self.until }
    }

    pub fn by(&self, grouping: Grouping) -> &[UsageGroup] {
        match grouping {
            Grouping::Day => &self.days,
            Grouping::Model => &self.models,
            Grouping::Agent => &self.agents,
            Grouping::Person => &self.people,
        }
    }
}

/// The ledger's rows, newest first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListModelCalls {
    pub selection: Selection,
    pub task_id: Option<TaskId>,
    /// Asks for longer pages, as an export does.
    pub in_bulk: bool,
    pub page: PageRequest,
}

/// One request to a provider, whatever came of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelCall {
    pub id: MessageId,
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
    pub person: ActorId,
    /// Null for embeddings, as are the session and the task.
    pub agent: Option<String>,
    pub session_id: Option<SessionId>,
    pub task_id: Option<TaskId>,
    /// The task that delegated this one.
    pub parent_task_id: Option<TaskId>,
    /// Such as `turn`, `compaction` or `embedding`.
    pub purpose: String,
    /// The provider's name for the model.
    pub model: String,
    /// The configuration's name for it. Null in rows that an earlier release wrote, as is the provider.
    pub model_name: Option<String>,
    pub provider: Option<String>,
    /// `completed`, `abandoned`, `lost` or a problem's code.
    pub outcome: String,
    /// Those read from the provider's cache and written to it are included.
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    /// The provider reported no usage, so the tokens and their cost are an estimate.
    pub estimated: bool,
    /// Null if the price is unknown.
    pub cost: Option<Money>,
}

impl Tally {
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// The whole cost, if every call had a price.
    pub fn cost(&self) -> Option<Money> {
        (self.unpriced_calls == 0).then_some(self.known_cost)
    }

    /// The cost for a reader, with each amount as `write` gives it: `$1.25`, `~$1.25` if a part is an estimate,
    /// `$1.25 + unknown` or `unknown`.
    pub fn cost_in_words(&self, write: impl Fn(Money) -> String) -> String {
        let is_free = self.known_cost == Money::ZERO;
        let mark = if self.estimated_calls > 0 && !is_free { "~" } else { "" };
        match self.unpriced_calls {
            0 => format!("{mark}{}", write(self.known_cost)),
            _ if is_free => "unknown".into(),
            _ => format!("{mark}{} + unknown", write(self.known_cost)),
        }
    }
}

impl Standing {
    /// Rounded down, so that 100 means that nothing is left. A limit of zero is all spent.
    pub fn percent_of(&self, terms: &Terms) -> u64 {
        let percent = (u128::from(self.spent.units()) * 100).checked_div(terms.limit.units().into());
        percent.map_or(100, |percent| percent.try_into().unwrap_or(u64::MAX))
    }

    /// Dollars leave out the calls that had no price, and this says so.
    pub fn spent_in_words(&self, write: impl Fn(Amount) -> String) -> String {
        let Amount::Dollars(known_cost) = self.spent else { return write(self.spent) };
        let tally = Tally { known_cost, unpriced_calls: self.unpriced_calls, ..Tally::default() };
        tally.cost_in_words(|money| write(Amount::Dollars(money)))
    }
}

/// A number of tokens as people write it: `200000`, `200,000`, `200k` or `1.5M`.
pub fn token_count(text: &str) -> Result<u64, &'static str> {
    const REFUSAL: &str = "tokens are a whole number, such as 200000, 200k or 1.5M";
    let text = text.trim().to_lowercase();
    let multiples = [('k', 3), ('m', 6), ('b', 9)];
    let multiple = multiples.into_iter().find_map(|(letter, zeros)| Some((text.strip_suffix(letter)?, zeros)));
    let (number, zeros) = multiple.unwrap_or((&text, 0));
    let (whole, fraction) = number.trim_end().split_once('.').unwrap_or((number.trim_end(), ""));
    let groups: Vec<_> = whole.split([',', '_', ' ']).collect();
    // `1,5M` and `1.000` mean other numbers in other countries.
    if whole.is_empty() || groups.iter().skip(1).any(|group| group.len() != 3) || fraction.len() > zeros {
        return Err(REFUSAL);
    }
    format!("{}{fraction:0<zeros$}", groups.concat()).parse().map_err(|_| REFUSAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_counted_as_people_write_them() {
        for text in ["1500000", "1,500,000", "1_500_000", " 1 500 000 ", "1500k", "1.5M", "1.5 m", "0.0015B"] {
            assert_eq!(token_count(text), Ok(1_500_000), "{text}");
        }
        for text in ["", "k", "-1", "1.5", "1.000", "1,5M", "1.2345k", "1e6", "ten", "99999999999B"] {
            assert!(token_count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_unknown_price_never_reads_as_zero_and_an_estimate_is_marked() {
        let words = |(known_cost, unpriced_calls, estimated_calls): (&str, _, _)| {
            let known_cost = known_cost.parse().unwrap();
            let tally = Tally { calls: 2, known_cost, unpriced_calls, estimated_calls, ..Tally::default() };
            tally.cost_in_words(|amount| format!("${amount}"))
        };
        assert_eq!(
            [("0", 0, 2), ("0", 1, 0), ("1", 0, 0), ("1", 0, 1), ("1", 1, 0)].map(words),
            ["$0.00", "unknown", "$1.00", "~$1.00", "$1.00 + unknown"]
        );
    }
}
