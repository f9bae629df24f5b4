//! Budgets: how each stands, and the form that sets one.

use askama::{Template, filters::HtmlSafe};
use axum::response::Response;
use schemas::{
    BudgetId, Problem,
    budgets::{Amount, Budget, GetBudget, RemoveBudget, Scope, SetBudget, Standing, Terms, WARNING_PERCENT},
    money::InvalidMoney,
    usage::token_count,
};
use serde::Deserialize;

use crate::{
    frame::Section,
    input::{Form, Path},
    show,
    visitor::Visitor,
};

pub(crate) const ANCHOR: &str = "usage#budgets";

/// The form's fields as they were typed, so that a refusal loses nothing.
#[derive(Default, Deserialize, Template)]
#[serde(default)]
#[template(path = "usage/budget_form.html")]
pub(super) struct Draft {
    name: String,
    limit: String,
    unit: String,
    period: String,
    scope: String,
    subject: String,
}

impl HtmlSafe for Draft {}

impl Draft {
    pub(super) fn fresh() -> Self {
        Self { period: "month".into(), ..Self::default() }
    }

    fn of(Budget { id, terms, .. }: Budget) -> Self {
        let (limit, unit) = match terms.limit {
            Amount::Tokens(tokens) => (show::count(tokens), "tokens"),
            Amount::Dollars(money) => (money.to_string(), "dollars"),
        };
        Self {
            name: id.to_string(),
            limit,
            unit: unit.into(),
            period: terms.period.map(|period| period.to_string()).unwrap_or_default(),
            scope: terms.scope.to_string(),
            subject: terms.subject.unwrap_or_default(),
        }
    }

    fn request(&self) -> Result<SetBudget, Problem> {
        let limit = match self.unit.as_str() {
            "tokens" => token_count(&self.limit).map(Amount::Tokens).map_err(Problem::invalid)?,
            "dollars" => {
                Amount::Dollars(self.limit.parse().map_err(|error: InvalidMoney| Problem::invalid(error.to_string()))?)
            }
            _ => return Err(Problem::invalid("the unit is dollars or tokens")),
        };
        let period = Some(&self.period).filter(|period| !period.is_empty()).map(|period| period.parse()).transpose();
        let terms = Terms {
            scope: self.scope.parse().map_err(|_| Problem::invalid("a budget is for an org, person, agent or task"))?,
            subject: Some(self.subject.trim()).filter(|subject| !subject.is_empty()).map(String::from),
            period: period.map_err(|_| Problem::invalid("the period is a day or a month"))?,
            limit,
        };
        Ok(SetBudget { id: self.name.trim().parse()?, terms })
    }
}

#[derive(Template)]
#[template(path = "usage/budget.html")]
struct Editor {
    draft: Draft,
    refusal: Option<Problem>,
}

pub(super) async fn edit(visitor: Visitor, Path(id): Path<BudgetId>) -> Response {
    let body = async { Ok(Editor { draft: Draft::of(visitor.read(&GetBudget { id }).await?), refusal: None }) };
    visitor.show(Section::USAGE, "Budget", body).await
}

pub(super) async fn set(visitor: Visitor, Form(draft): Form<Draft>) -> Response {
    let Err(problem) = async { visitor.caller.ask(&draft.request()?).await }.await else {
        return visitor.redirect(ANCHOR);
    };
    let status = Some(problem.status);
    let page = visitor.show(Section::USAGE, "Budget", async { Ok(Editor { draft, refusal: Some(problem) }) }).await;
    Visitor::refused(page, status)
}

pub(super) async fn remove(visitor: Visitor, Path(id): Path<BudgetId>) -> Response {
    let outcome = visitor.caller.ask(&RemoveBudget { id }).await.map(|_| ANCHOR.into());
    visitor.conclude(Section::USAGE, outcome).await
}

/// What one subject has spent of a budget, with what its calls in flight hold.
#[derive(Template)]
#[template(path = "usage/meter.html")]
pub(super) struct Meter<'a> {
    terms: &'a Terms,
    standing: &'a Standing,
}

impl HtmlSafe for Meter<'_> {}

impl<'a> Meter<'a> {
    pub(super) fn all(budget: &'a Budget) -> Vec<Self> {
        budget.standings.iter().map(|standing| Self { terms: &budget.terms, standing }).collect()
    }

    fn percent(&self) -> u64 {
        self.standing.percent_of(self.terms)
    }

    /// How far along the bar the reservations reach.
    fn percent_held(&self) -> u64 {
        let left = u128::from(self.standing.remaining.units()) * 100;
        100 - left.checked_div(self.terms.limit.units().into()).unwrap_or(0).min(100) as u64
    }

    fn tone(&self) -> &'static str {
        match self.percent() {
            100.. => "bad",
            WARNING_PERCENT.. => "warn",
            _ => "busy",
        }
    }

    fn spent(&self) -> String {
        self.standing.spent_in_words(amount)
    }

    fn reserved(&self) -> Option<String> {
        (self.standing.reserved.units() > 0).then(|| amount(self.standing.reserved))
    }
}

fn amount(amount: Amount) -> String {
    match amount {
        Amount::Tokens(2..) => format!("{} tokens", show::count(amount.units())),
        Amount::Tokens(_) => amount.to_string(),
        Amount::Dollars(money) => show::dollars(money),
    }
}

/// Such as `2,000,000 tokens a day for each person`. A limit in dollars keeps every digit.
pub(super) fn allowance(terms: &Terms) -> String {
    let limit = if matches!(terms.limit, Amount::Tokens(_)) { amount(terms.limit) } else { terms.limit.to_string() };
    let period = terms.period.map(|period| format!(" a {period}")).unwrap_or_default();
    format!("{limit}{period} for {}", terms.holder())
}

/// One line on a budget's highest spender.
pub(crate) fn warning(Budget { id, terms, standings, .. }: &Budget) -> String {
    let spender = match standings.first() {
        Some(top) if terms.scope != Scope::Org && terms.subject.is_none() => format!(" by {}", top.subject),
        _ => String::new(),
    };
    let percent = standings.first().map_or(0, |top| top.percent_of(terms));
    format!("{id} is {percent}% spent{spender}: {}", allowance(terms))
}
