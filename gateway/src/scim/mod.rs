//! SCIM 2.0 (RFC 7643 and 7644): a directory's users are people, and its groups are teams.

mod discovery;
mod groups;
mod patch;
mod query;
mod users;

use std::sync::Arc;

use axum::{
    Json,
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
pub(crate) use discovery::{get_features, get_resource_type, get_schema, list_resource_types, list_schemas};
pub(crate) use groups::{add_group, get_group, list_groups, patch_group, remove_group, replace_group};
use schemas::{Code, Problem, Timestamp, access::Right, page::Listing};
use serde_json::{Map, Value, json};
pub(crate) use users::{add_user, get_user, list_users, patch_user, remove_user, replace_user};

use crate::{
    Caller, Failure, Gateway,
    body::JsonBody,
    openapi::{Describe, Operation},
};

const SCIM_JSON: &str = "application/scim+json";
const LIST: &str = "urn:ietf:params:scim:api:messages:2.0:ListResponse";
const ERROR: &str = "urn:ietf:params:scim:api:messages:2.0:Error";

type Answer = Result<Resource, Refusal>;

/// A caller who may manage people.
pub(crate) struct Directory {
    caller: Caller,
    /// Where the resources are.
    base: String,
}

impl FromRequestParts<Arc<Gateway>> for Directory {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Refusal> {
        let caller = Caller::from_request_parts(parts, gateway).await?;
        caller.context.require(Right::Provision)?;
        Ok(Self { caller, base: gateway.site.whole_link(parts, "scim/v2")? })
    }
}

impl Directory {
    fn meta(&self, kind: &str, id: &str, created: Timestamp, modified: Timestamp) -> Value {
        let location = format!("{}/{kind}s/{id}", self.base);
        json!({"resourceType": kind, "created": created, "lastModified": modified, "location": location})
    }
}

/// The `{id}` in a path. Directories probe with ids of their own making, and expect 404 for any.
pub(crate) struct ResourceId<T>(T);

impl<S: Send + Sync, T: std::str::FromStr> FromRequestParts<S> for ResourceId<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let id = Path::<String>::from_request_parts(parts, state).await.ok().and_then(|id| id.parse().ok());
        Ok(Self(id.ok_or_else(|| Problem::not_found("resource", "with that id"))?))
    }
}

/// A request's body, with every attribute's name in lower case, since their case means nothing.
pub(crate) struct Document(Value);

impl<S: Sync> FromRequest<S> for Document {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        Ok(Self(lowered(Value::Object(JsonBody::from_request(request, state).await?.0))))
    }
}

fn lowered(value: Value) -> Value {
    match value {
        Value::Object(members) => {
            members.into_iter().map(|(name, value)| (name.to_lowercase(), lowered(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(lowered).collect(),
        other => other,
    }
}

/// An attribute that is text, or is not there.
fn text(value: &Value, name: &str) -> Result<Option<String>, Refusal> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.clone()).filter(|text| !text.trim().is_empty())),
        _ => Err(Problem::invalid(format!("`{name}` must be text")).into()),
    }
}

pub(crate) enum Resource {
    Found(Value),
    Made(Value),
    Removed,
}

impl Resource {
    fn list<T>(Listing { items, offset, total }: Listing<T>, show: impl Fn(T) -> Value) -> Self {
        let items: Vec<_> = items.into_iter().map(show).map(without_nulls).collect();
        let (count, start) = (items.len(), offset + 1);
        Self::Found(
            json!({"schemas": [LIST], "totalResults": total, "startIndex": start, "itemsPerPage": count, "Resources": items}),
        )
    }
}

fn without_nulls(mut resource: Value) -> Value {
    resource.as_object_mut().into_iter().for_each(|attributes| attributes.retain(|_, value| !value.is_null()));
    resource
}

impl IntoResponse for Resource {
    fn into_response(self) -> Response {
        let kind = (header::CONTENT_TYPE, SCIM_JSON.to_owned());
        match self {
            Self::Found(resource) => ([kind], Json(without_nulls(resource))).into_response(),
            Self::Made(resource) => {
                let location = (header::LOCATION, resource["meta"]["location"].as_str().unwrap_or_default().to_owned());
                (StatusCode::CREATED, [kind, location], Json(without_nulls(resource))).into_response()
            }
            Self::Removed => StatusCode::NO_CONTENT.into_response(),
        }
    }
}

/// A problem in SCIM's own shape, with its `scimType` if the problem's code does not imply one.
#[derive(Debug)]
pub(crate) struct Refusal(Problem, Option<&'static str>);

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self(problem, None)
    }
}

impl From<Failure> for Refusal {
    fn from(Failure(problem): Failure) -> Self {
        problem.into()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(problem, kind) = self;
        let kind = kind.or(match problem.code {
            Code::NameTaken => Some("uniqueness"),
            Code::InvalidRequest => Some("invalidValue"),
            Code::MalformedJson => Some("invalidSyntax"),
            _ => None,
        });
        let body = json!({"schemas": [ERROR], "status": problem.status.to_string(), "scimType": kind, "detail": problem.detail});
        let mut response = Failure(problem).into_response().map(|_| without_nulls(body).to_string().into());
        response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(SCIM_JSON));
        response
    }
}

impl Describe for Directory {
    fn describe(operation: &mut Operation<'_>) {
        Caller::describe(operation);
    }
}

impl<T> Describe for ResourceId<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.parameter("path", "id", json!({"type": "string"}));
    }
}

impl Describe for Document {
    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.schema::<Map<String, Value>>();
        operation.set("requestBody", json!({"required": true, "content": {SCIM_JSON: {"schema": schema}}}));
    }
}

impl Describe for Answer {
    fn describe(operation: &mut Operation<'_>) {
        operation.response("2XX", "A resource or a list, as RFC 7644 has it", SCIM_JSON, json!({"type": "object"}));
        operation.response("default", "An error, as RFC 7644 has it", SCIM_JSON, json!({"type": "object"}));
    }
}
