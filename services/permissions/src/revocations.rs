//! Taking the configuration's `allow` rules out of force, and putting them back. Each change is stored with its note.

use std::collections::BTreeMap;

use schemas::{
    Context, Page, Problem, RuleId, Timestamp,
    permissions::{Revocation, Rule},
    receipts::{Decision, RecordNote},
};

use crate::{
    policy::Rules,
    store::{Standing, Store},
};

pub(crate) async fn list(store: &Store<'_>, rules: &Rules) -> Result<Page<Rule>, Problem> {
    let standings = store.standings().await?;
    let revoked = |rule: &Rule| standings.iter().find(|standing| standing.rule == rule.id)?.revoked.clone();
    Ok(Page::whole(rules.iter().map(|rule| Rule { revoked: revoked(rule), ..rule.clone() }).collect()))
}

/// A repeat changes nothing, and has the same reply.
pub(crate) async fn set(
    store: &Store<'_>,
    rules: &Rules,
    context: &Context,
    id: &RuleId,
    is_revoked: bool,
    now: Timestamp,
) -> Result<Rule, Problem> {
    let rule = rules.iter().find(|rule| rule.id == *id).ok_or_else(|| Problem::not_found("rule", id))?;
    if rule.decision != Decision::Allow {
        return Err(Problem::invalid(format!(
            "rule {} says `{}`, and only a rule that allows can be revoked; change the configuration instead",
            rule.number, rule.decision
        )));
    }
    let mut change = store.change().await?;
    let mut standing = change.standing(id).await?.unwrap_or(Standing { rule: id.clone(), revoked: None, changes: 0 });
    if standing.revoked.is_some() != is_revoked {
        standing.revoked = is_revoked.then(|| Revocation { by: context.actor.clone(), at: now });
        standing.changes += 1;
        change.put_standing(&standing).await?;
        change.note(context, note(rule, &standing, context), now).await?;
        change.commit().await?;
    }
    Ok(Rule { revoked: standing.revoked, ..rule.clone() })
}

fn note(rule: &Rule, standing: &Standing, context: &Context) -> RecordNote {
    let verb = if standing.revoked.is_some() { "revoked" } else { "restored" };
    let mut facts = BTreeMap::from([
        ("rule".into(), rule.id.to_string()),
        ("number".into(), rule.number.to_string()),
        ("tool".into(), rule.tool.clone()),
        (format!("{verb}_by"), context.actor.to_string()),
    ]);
    facts.extend(rule.up_to.map(|tier| ("up_to".into(), tier.to_string())));
    let key = format!("rule:{}:{}", rule.id, standing.changes);
    RecordNote { key, session_id: None, topic: format!("rule_{verb}"), facts }
}
