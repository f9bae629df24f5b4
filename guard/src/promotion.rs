//! What it takes to share a version of an agent or a skill.

use schemas::{
    ActorId, Audience, Context, Problem,
    access::Right,
    policy::{PolicyTerms, Promotion},
};

use crate::Guard;

/// A version that is about to be used in a ring.
pub struct Candidate<'a> {
    /// Such as `version 2 of @clerk`.
    pub name: String,
    pub author: &'a ActorId,
    pub ring: &'a Audience,
}

impl Guard {
    /// Fails with `forbidden` unless the caller may promote it. `has_passed` is asked only if a policy needs to know.
    pub async fn require_promotable(
        &self,
        caller: &Context,
        Candidate { name, author, ring }: Candidate<'_>,
        has_passed: impl Future<Output = Result<bool, Problem>>,
    ) -> Result<(), Problem> {
        let demanding = |demands: fn(&Promotion) -> bool| {
            self.safeguards.policies.iter().find_map(|row| match &row.draft.terms {
                PolicyTerms::Promotion(terms) if terms.covers(ring) && demands(terms) => Some(&row.name),
                _ => None,
            })
        };
        if let Some(policy) = demanding(|terms| terms.evaluation)
            && !has_passed.await?
        {
            return Err(Problem::forbidden(format!(
                "the policy {policy} needs {name} to be staged, and to pass its evaluation, before it is shared with {ring}"
            )));
        }
        let is_reviewer = caller.is_person() && caller.may(Right::Admin) && caller.actor != *author;
        match demanding(|terms| terms.reviewer).filter(|_| !is_reviewer) {
            Some(policy) => Err(Problem::forbidden(format!(
                "the policy {policy} needs {name} to be staged, and promoted by an admin other than {author}"
            ))),
            None => Ok(()),
        }
    }
}
