//! Which budgets apply to a call, and whether they have room for it. No I/O.

use schemas::{
    BudgetId, Code, Problem, Timestamp,
    budgets::{Amount, Scope, Source, Terms},
};

use super::Worst;
use crate::store::Payer;

/// A reply with less room than this is not worth its input.
const LOWEST_CEILING: u64 = 256;

/// A budget as it was set.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Rule {
    pub id: BudgetId,
    pub source: Source,
    pub terms: Terms,
}

/// A budget as it binds one subject.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Cap {
    pub id: BudgetId,
    pub source: Source,
    pub terms: Terms,
    pub subject: String,
}

/// In the units of the limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Balance {
    pub spent: u64,
    pub reserved: u64,
    pub unpriced_calls: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// With its output lowered, if that was needed.
    Granted(Worst),
    /// There may be room once calls in flight have ended.
    Crowded,
    Refused(Scope, Problem),
}

impl Rule {
    /// A budget for one subject takes the place of the one for each. The API cannot so lift the configuration's.
    pub(super) fn exempts(&self, subject: &str, rules: &[Self]) -> bool {
        let kind = |rule: &Self| (rule.source, rule.terms.scope, rule.terms.period, rule.terms.limit.with_units(0));
        let replaces = |other: &Self| other.terms.subject.as_deref() == Some(subject) && kind(other) == kind(self);
        self.terms.subject.is_none() && rules.iter().any(replaces)
    }
}

/// A budget for each task binds the outermost, whose spending includes its subagents'.
pub(super) fn caps(rules: &[Rule], payer: &Payer) -> Vec<Cap> {
    let cap = |rule: &Rule| {
        let Rule { id, source, terms } = rule;
        let (_, subject) = payer.subjects().find(|&(scope, subject)| {
            scope == terms.scope && terms.subject.as_ref().is_none_or(|named| named == subject)
        })?;
        let cap = Cap { id: id.clone(), source: *source, terms: terms.clone(), subject: subject.into() };
        (!rule.exempts(subject, rules)).then_some(cap)
    };
    rules.iter().filter_map(cap).collect()
}

impl Cap {
    /// Caps with the same account have the same [`Balance`].
    pub(crate) fn account(&self, now: Timestamp) -> (Scope, &str, Option<Timestamp>, bool) {
        let since = self.terms.period.map(|period| period.around(now).0);
        (self.terms.scope, &self.subject, since, matches!(self.terms.limit, Amount::Tokens(_)))
    }

    pub(crate) fn counts(&self, payer: &Payer) -> bool {
        payer.subjects().any(|subject| subject == (self.terms.scope, &self.subject))
    }

    /// Such as "the budget `daily` ($5.00 a day for person alice)".
    pub(super) fn describe(&self) -> String {
        format!("the budget `{}` ({})", self.id, Terms { subject: Some(self.subject.clone()), ..self.terms.clone() })
    }

    fn refusal(&self, least: Worst, spent: u64, now: Timestamp) -> Verdict {
        let (budget, limit) = (self.describe(), self.terms.limit);
        let detail = match least.units(limit) {
            None => format!("{budget} cannot count a model whose price is unknown: set `price` in that model's table"),
            Some(needed) => {
                let remedy = match self.terms.period.filter(|_| needed <= limit.units()) {
                    Some(period) => format!("raise it, or wait until it resets at {}", period.around(now).1),
                    None => "raise it".into(),
                };
                let [spent, needed] = [spent, needed].map(|units| limit.with_units(units));
                format!("{budget} has no room, with {spent} spent and {needed} to reserve for the next call: {remedy}")
            }
        };
        Verdict::Refused(self.terms.scope, Problem::new(Code::BudgetExceeded, detail))
    }
}

/// Only what is spent lowers a ceiling or refuses a call. Reservations mostly come back, so they are waited for.
pub(crate) fn decide(mut worst: Worst, balances: &[(&Cap, Balance)], now: Timestamp) -> Verdict {
    let least = Worst { output_tokens: worst.output_tokens.min(LOWEST_CEILING), ..worst };
    let unspent = |cap: &Cap, balance: &Balance| cap.terms.limit.units().saturating_sub(balance.spent);
    for (cap, balance) in balances {
        match worst.output_within(cap.terms.limit.with_units(unspent(cap, balance))) {
            Some(output) if output >= least.output_tokens => worst.output_tokens = worst.output_tokens.min(output),
            _ => return cap.refusal(least, balance.spent, now),
        }
    }
    let fits = |(cap, balance): &(&Cap, Balance)| {
        worst.units(cap.terms.limit) <= Some(unspent(cap, balance).saturating_sub(balance.reserved))
    };
    if balances.iter().all(fits) { Verdict::Granted(worst) } else { Verdict::Crowded }
}
