//! Listing, setting and removing budgets.

use std::sync::Arc;

use bus::Request;
use schemas::{
    BudgetId, Code, Context, Page, Problem, Timestamp,
    budgets::{Budget, GetBudget, ListBudgets, MAX_STANDINGS, RemoveBudget, Scope, SetBudget, Source, Standing, Terms},
};

use super::{Balance, Budgets, Rule};

pub(crate) async fn list(budgets: Arc<Budgets>, request: Request<ListBudgets>) -> Result<Page<Budget>, Problem> {
    let (rules, mut items) = (budgets.rules(&request.context).await?, Vec::new());
    for rule in rules.iter().filter(|rule| is_shown(&request.context, rule, &rules)) {
        items.push(budgets.assess(&request.context, rule, &rules).await?);
    }
    Ok(Page::whole(items))
}

pub(crate) async fn get(budgets: Arc<Budgets>, request: Request<GetBudget>) -> Result<Budget, Problem> {
    budgets.find(&request.context, &request.body.id).await
}

pub(crate) async fn set(budgets: Arc<Budgets>, request: Request<SetBudget>) -> Result<Budget, Problem> {
    let (context, SetBudget { id, terms }) = (&request.context, &request.body);
    terms.validate()?;
    if terms.scope == Scope::Org && terms.subject.is_some() {
        return Err(Problem::invalid("leave `subject` out: the budget is for the organisation that sets it"));
    }
    if budgets.rules(context).await?.iter().any(|rule| rule.id == *id && rule.source == Source::Configuration) {
        return Err(configured(id));
    }
    budgets.store.of(context).set_budget(id, terms).await?;
    tracing::info!(org = %context.org, actor = %context.actor, "the budget `{id}` is set to {terms}");
    budgets.find(context, id).await
}

pub(crate) async fn remove(budgets: Arc<Budgets>, request: Request<RemoveBudget>) -> Result<Budget, Problem> {
    let (context, id) = (&request.context, &request.body.id);
    let budget = budgets.find(context, id).await?;
    if budget.source == Source::Configuration {
        return Err(configured(id));
    }
    budgets.store.of(context).remove_budget(id).await?;
    tracing::info!(org = %context.org, actor = %context.actor, "the budget `{id}` is removed");
    Ok(budget)
}

/// Someone who does not oversee sees only the budgets of their own calls.
fn is_shown(caller: &Context, rule: &Rule, rules: &[Rule]) -> bool {
    let (Terms { scope, subject, .. }, own) = (&rule.terms, caller.actor.as_str());
    let is_own =
        *scope == Scope::Person && subject.as_deref().is_none_or(|subject| subject == own) && !rule.exempts(own, rules);
    caller.circles().is_none() || is_own
}

fn configured(id: &BudgetId) -> Problem {
    Problem::new(Code::Forbidden, format!("the budget `{id}` is in the configuration: change [budgets.{id}] there"))
}

impl Budgets {
    /// If the configuration has since taken the same id, both are in force, and this finds the one that can be removed.
    async fn find(&self, context: &Context, id: &BudgetId) -> Result<Budget, Problem> {
        let rules = self.rules(context).await?;
        let rule = rules
            .iter()
            .rfind(|rule| rule.id == *id && is_shown(context, rule, &rules))
            .ok_or_else(|| Problem::not_found("budget", id))?;
        self.assess(context, rule, &rules).await
    }

    async fn assess(&self, context: &Context, rule: &Rule, rules: &[Rule]) -> Result<Budget, Problem> {
        let (ledger, terms, now) = (self.store.of(context), &rule.terms, Timestamp::now());
        let only = terms.subject.as_deref().or((terms.scope == Scope::Org).then_some(context.org.as_str()));
        let balances = match only.or(context.circles().map(|_| context.actor.as_str())) {
            Some(subject) => vec![(subject.into(), ledger.balance(terms, subject, now).await?)],
            None => ledger.top_balances(terms, MAX_STANDINGS + rules.len(), now).await?,
        };
        let bound = balances.into_iter().filter(|(subject, _)| !rule.exempts(subject, rules)).take(MAX_STANDINGS);
        let standings: Vec<_> = bound.map(|(subject, balance)| standing(terms, subject, balance)).collect();
        Ok(Budget {
            id: rule.id.clone(),
            terms: terms.clone(),
            source: rule.source,
            resets_at: terms.period.map(|period| period.around(now).1),
            warning: standings.iter().any(|standing| standing.warning),
            standings,
        })
    }
}

fn standing(terms: &Terms, subject: String, Balance { spent, reserved, unpriced_calls }: Balance) -> Standing {
    let left = terms.limit.units().saturating_sub(spent).saturating_sub(reserved);
    let warning = terms.warns_at(spent);
    let [spent, reserved, remaining] = [spent, reserved, left].map(|units| terms.limit.with_units(units));
    Standing { subject, spent, reserved, remaining, warning, unpriced_calls }
}
