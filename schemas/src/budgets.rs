//! Budgets: limits on what model calls may spend.

use std::{fmt, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ActorId, BudgetId, Problem, Timestamp, day::Day, money::Money};

/// A budget warns once this much of it is spent.
pub const WARNING_PERCENT: u64 = 80;
/// How many budgets one organisation may set through the API.
pub const MAX_BUDGETS: usize = 100;
/// How many subjects a [`Budget`] lists.
pub const MAX_STANDINGS: usize = 20;

/// Whose calls a budget counts together.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "BudgetScope")]
pub enum Scope {
    Org,
    Person,
    Agent,
    /// A task, with all of its subagents.
    Task,
}

/// A calendar day or month, in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "BudgetPeriod")]
pub enum Period {
    Day,
    Month,
}

impl Period {
    /// The start of the period that holds `at`, and the start of the next.
    pub fn around(self, at: Timestamp) -> (Timestamp, Timestamp) {
        let date = jiff::Timestamp::from_millisecond(at.millis())
            .unwrap_or_default()
            .to_zoned_datetime(jiff::tz::TimeZone::UTC);
        let (days_before, days) = match self {
            Self::Day => (0, 1),
            Self::Month => (date.day() - 1, date.days_in_month()),
        };
        let start = Timestamp::from_millis((at.millis() / Day::MILLIS - i64::from(days_before)) * Day::MILLIS);
        (start, start + Duration::from_hours(24) * u32::from(days.unsigned_abs()))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "BudgetAmount")]
pub enum Amount {
    /// Input and output together, cached input included.
    Tokens(u64),
    Dollars(Money),
}

impl Amount {
    /// Tokens, or billionths of a dollar.
    pub fn units(self) -> u64 {
        match self {
            Self::Tokens(tokens) => tokens,
            Self::Dollars(money) => money.nanos(),
        }
    }

    /// Another amount of the same kind.
    #[must_use]
    pub fn with_units(self, units: u64) -> Self {
        match self {
            Self::Tokens(_) => Self::Tokens(units),
            Self::Dollars(_) => Self::Dollars(Money::from_nanos(units)),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tokens(1) => f.write_str("1 token"),
            Self::Tokens(tokens) => write!(f, "{tokens} tokens"),
            Self::Dollars(money) => write!(f, "${money}"),
        }
    }
}

/// What a budget allows, and to whom.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "BudgetTerms")]
pub struct Terms {
    pub scope: Scope,
    /// One person, agent or task. Without it, each of them has the whole limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// Only a task's budget may have none, and then lasts as long as the task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period: Option<Period>,
    pub limit: Amount,
}

impl Terms {
    pub fn validate(&self) -> Result<(), Problem> {
        if self.period.is_none() && self.scope != Scope::Task {
            return Err(Problem::invalid("set `period` to `day` or `month`: only a task's budget can do without"));
        }
        if i64::try_from(self.limit.units()).is_err() {
            return Err(Problem::invalid(format!("`limit` is at most {} tokens", i64::MAX)));
        }
        let subject = self.subject.as_deref().map(str::parse::<ActorId>).transpose();
        subject.map(drop).map_err(|error| Problem::invalid(format!("`subject`: {error}")))
    }

    /// Such as `each person` or `agent default`.
    pub fn holder(&self) -> String {
        match (self.scope, &self.subject) {
            (Scope::Org, _) => "the organisation".into(),
            (scope, Some(subject)) => format!("{scope} {subject}"),
            (scope, None) => format!("each {scope}"),
        }
    }

    pub fn warns_at(&self, spent: u64) -> bool {
        u128::from(spent) * 100 >= u128::from(self.limit.units()) * u128::from(WARNING_PERCENT)
    }
}

/// Such as `$5.00 a day for each person`.
impl fmt::Display for Terms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = self.period.map(|period| format!(" a {period}")).unwrap_or_default();
        write!(f, "{}{period} for {}", self.limit, self.holder())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "BudgetSource")]
pub enum Source {
    /// The API can neither change nor remove it.
    Configuration,
    Api,
}

/// A budget, and how it stands in the present period.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Budget {
    pub id: BudgetId,
    pub terms: Terms,
    pub source: Source,
    pub resets_at: Option<Timestamp>,
    /// Some subject has spent 80% of the limit.
    pub warning: bool,
    /// The 20 subjects that have spent most, the highest first; of tasks, among those that called a model today.
    /// A budget of the organisation or of a named subject has exactly one.
    pub standings: Vec<Standing>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "BudgetStanding")]
pub struct Standing {
    pub subject: String,
    pub spent: Amount,
    /// The worst case of the calls in flight.
    pub reserved: Amount,
    /// Neither spent nor reserved.
    pub remaining: Amount,
    /// 80% of the limit is spent.
    pub warning: bool,
    /// Calls whose price is unknown, and which an amount in dollars leaves out.
    pub unpriced_calls: u64,
}

/// The configuration's budgets and then the API's, each in the order of their ids, on one page.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListBudgets {}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GetBudget {
    pub id: BudgetId,
}

/// Makes a budget, or replaces its terms. What the period has spent so far counts against it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SetBudget {
    pub id: BudgetId,
    pub terms: Terms,
}

/// Answers with the budget as it last stood.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RemoveBudget {
    pub id: BudgetId,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_period_follows_the_calendar() {
        for (period, at, start, end) in [
            (Period::Day, "2026-12-31T23:59:59.999Z", "2026-12-31", "2027-01-01"),
            (Period::Month, "2026-12-31T23:59:59.999Z", "2026-12-01", "2027-01-01"),
            (Period::Month, "2028-02-01T00:00:00Z", "2028-02-01", "2028-03-01"),
        ] {
            let around = period.around(serde_json::from_value(json!(at)).unwrap());
            assert_eq!(json!(around), json!([format!("{start}T00:00:00Z"), format!("{end}T00:00:00Z")]));
        }
    }
}
