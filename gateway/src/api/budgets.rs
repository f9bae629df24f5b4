//! Limits on what model calls may spend.

use schemas::{
    BudgetId, Page,
    budgets::{Budget, GetBudget, ListBudgets, RemoveBudget, SetBudget, Terms},
};

use crate::{body::JsonBody, caller::Caller, failure::Reply, params::Id};

pub(super) async fn list_budgets(caller: Caller) -> Reply<Page<Budget>> {
    caller.relay(&ListBudgets {}).await
}

pub(super) async fn get_budget(caller: Caller, Id(id): Id<BudgetId>) -> Reply<Budget> {
    caller.relay(&GetBudget { id }).await
}

pub(super) async fn set_budget(
    caller: Caller,
    Id(id): Id<BudgetId>,
    JsonBody(terms): JsonBody<Terms>,
) -> Reply<Budget> {
    caller.relay(&SetBudget { id, terms }).await
}

pub(super) async fn remove_budget(caller: Caller, Id(id): Id<BudgetId>) -> Reply<Budget> {
    caller.relay(&RemoveBudget { id }).await
}
