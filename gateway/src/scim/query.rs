//! The query of a list. A filter is one `eq`, which is all that directories send.

use axum::{
    extract::{FromRequestParts, Query},
    http::request::Parts,
};
use schemars::JsonSchema;
use schemas::{Problem, page::Window, people::Match};
use serde::Deserialize;
use serde_json::Value;

use super::Refusal;
use crate::openapi::{Describe, Operation};

/// An extension's name alone has nine.
const MAX_PATH_PARTS: usize = 16;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Parameters {
    /// Such as `userName eq "ada@example.org"`.
    filter: Option<String>,
    /// From 1.
    start_index: Option<i64>,
    /// At most 500.
    count: Option<i64>,
}

pub(crate) struct Search(pub(super) Option<Match>, pub(super) Window);

impl<S: Sync> FromRequestParts<S> for Search {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let query = Query::try_from_uri(&parts.uri).map_err(|rejection| Problem::invalid(rejection.body_text()))?;
        let Parameters { filter, start_index, count } = query.0;
        let count = count.map_or(Window::default().count, |count| count.max(0).unsigned_abs());
        let window = Window { offset: start_index.unwrap_or(1).max(1).unsigned_abs() - 1, count };
        Ok(Self(filter.as_deref().filter(|filter| !filter.trim().is_empty()).map(matching).transpose()?, window))
    }
}

impl Describe for Search {
    fn describe(operation: &mut Operation<'_>) {
        operation.query::<Parameters>();
    }
}

/// Which attributes a reply holds. A part, such as `name.givenName`, keeps its whole attribute.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Selection {
    /// Only these, with commas between.
    attributes: Option<String>,
    excluded_attributes: Option<String>,
}

impl Selection {
    pub(super) fn apply(&self, mut resource: Value) -> Value {
        let is_kept = |name: &str| {
            let is_wanted = |list: &str| list.split(',').any(|path| leads_to(path.trim(), name));
            let is_unwanted = |list: &str| list.split(',').any(|path| is_whole(path.trim(), name));
            matches!(name, "id" | "schemas")
                || (self.attributes.as_deref().is_none_or(is_wanted)
                    && !self.excluded_attributes.as_deref().is_some_and(is_unwanted))
        };
        if let Value::Object(attributes) = &mut resource {
            attributes.retain(|name, _| is_kept(name));
        }
        resource
    }
}

/// A path may begin with its schema's name.
fn is_whole(path: &str, name: &str) -> bool {
    path.eq_ignore_ascii_case(name) || path.rsplit(':').next().is_some_and(|last| last.eq_ignore_ascii_case(name))
}

fn leads_to(path: &str, name: &str) -> bool {
    let ends = path.match_indices(['.', ':']).map(|(at, _)| at).chain([path.len()]);
    ends.take(MAX_PATH_PARTS).any(|end| is_whole(path.split_at(end).0, name))
}

impl<S: Sync> FromRequestParts<S> for Selection {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        Ok(Query::try_from_uri(&parts.uri).map_err(|rejection| Problem::invalid(rejection.body_text()))?.0)
    }
}

impl Describe for Selection {
    fn describe(operation: &mut Operation<'_>) {
        operation.query::<Self>();
    }
}

/// The attribute, in lower case, and the value of `attribute eq "value"`.
pub(super) fn equality(filter: &str) -> Option<(String, String)> {
    // The last attribute's own filter, as in `emails[type eq "work"].value`, may have an `eq` too.
    let start =
        filter.split_once("].").filter(|(head, _)| head.starts_with("emails[")).map_or(0, |(head, _)| head.len());
    let at = start + filter.get(start..)?.to_ascii_lowercase().find(" eq ")?;
    let (attribute, rest) = filter.split_at(at);
    Some((attribute.trim().to_lowercase(), serde_json::from_str(rest.get(" eq ".len()..)?).ok()?))
}

fn matching(filter: &str) -> Result<Match, Refusal> {
    let found = equality(filter).and_then(|(attribute, value)| match attribute.rsplit(':').next()? {
        "id" => Some(Match::Id(value)),
        "username" | "displayname" => Some(Match::Name(value)),
        "externalid" => Some(Match::ExternalId(value)),
        emails if emails.starts_with("emails") => Some(Match::Email(value)),
        _ => None,
    });
    let refusal = "a filter is one `eq` on id, externalId, userName, emails.value or a group's displayName";
    found.ok_or_else(|| Refusal(Problem::invalid(refusal), Some("invalidFilter")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_one_equality() {
        let check = |filter| matching(filter).ok();
        assert_eq!(check(r#"UserName Eq "a \"b\" eq c""#), Some(Match::Name(r#"a "b" eq c"#.into())));
        assert_eq!(check(r#"emails[type eq "work"].value eq "a@b""#), Some(Match::Email("a@b".into())));
        assert_eq!(
            check(r#"urn:ietf:params:scim:schemas:core:2.0:User:externalId eq "7""#),
            Some(Match::ExternalId("7".into()))
        );
        for other in [r#"userName sw "a""#, r#"userName eq "a" or userName eq "b""#, r#"title eq "a""#, "userName eq a"]
        {
            assert_eq!(check(other), None, "{other}");
        }
    }
}
