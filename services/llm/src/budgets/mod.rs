//! Hard limits on spending. Each attempt reserves its worst case in the store that all replicas share, and settles after.

mod holds;
pub(crate) mod requests;
mod rules;
#[cfg(test)]
mod tests;
mod warnings;
mod worst;

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use kit::config::Config;
use schemas::{
    Context, MessageId, Problem,
    budgets::{Scope, Source},
};
use tokio::sync::Notify;

pub(crate) use self::{
    holds::Hold,
    rules::{Balance, Cap, Rule, Verdict, decide},
    worst::Worst,
};
use crate::store::{Payer, Store};

pub(crate) struct Budgets {
    store: Store,
    configured: Vec<Rule>,
    /// The reservations that this replica keeps alive.
    held: Mutex<HashSet<MessageId>>,
    /// Wakes a call that waits for room. Room that another replica frees is found by asking again.
    freed: Notify,
}

impl Budgets {
    pub(crate) fn start(config: &Config, store: &Store) -> Arc<Self> {
        let budgets = Self::new(config, store);
        tokio::spawn(budgets.clone().keep_leases());
        kit::metrics::on_scrape(&budgets, |budgets| async move { budgets.count_warnings().await });
        budgets
    }

    fn new(config: &Config, store: &Store) -> Arc<Self> {
        let configured = (config.budgets.iter())
            .map(|(id, budget)| Rule { id: id.clone(), source: Source::Configuration, terms: budget.0.clone() })
            .collect();
        Arc::new(Self { store: store.clone(), configured, held: Mutex::default(), freed: Notify::new() })
    }

    /// Read afresh each time, so a budget binds every replica from the moment that it is set.
    async fn rules(&self, context: &Context) -> Result<Vec<Rule>, Problem> {
        let is_anothers = |Rule { terms, .. }: &&Rule| {
            terms.scope == Scope::Org && terms.subject.as_ref().is_some_and(|org| org != context.org.as_str())
        };
        let stored = self.store.of(context).budgets().await?;
        Ok(self.configured.iter().filter(|rule| !is_anothers(rule)).cloned().chain(stored).collect())
    }

    async fn caps(&self, payer: &Payer) -> Result<Vec<Cap>, Problem> {
        Ok(rules::caps(&self.rules(&Context::system(payer.org.clone())).await?, payer))
    }
}
