//! The path, query and headers of a request. Each refuses bad input with a problem, and describes itself.

use std::{error::Error, str::FromStr};

use axum::{
    extract::{FromRequestParts, Path, Query},
    http::request::Parts,
};
use schemars::JsonSchema;
use schemas::{PageRequest, Problem, id::InvalidId, text::preview};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    failure::Failure,
    openapi::{Describe, Operation},
};

/// The `{id}` in a route's path.
pub(crate) struct Id<T>(pub(crate) T);

impl<S: Send + Sync, T: FromStr<Err = InvalidId>> FromRequestParts<S> for Id<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let path = Path::<String>::from_request_parts(parts, state).await;
        let Path(id) = path.map_err(|rejection| Problem::invalid(rejection.body_text()))?;
        Ok(Self(id.parse().map_err(Problem::from)?))
    }
}

impl<T: JsonSchema> Describe for Id<T> {
    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.schema::<T>();
        operation.parameter("path", "id", schema);
    }
}

/// The `{name}` in a route's path: a handle, or a name from the configuration.
pub(crate) struct Name(pub(crate) String);

impl<S: Send + Sync> FromRequestParts<S> for Name {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let path = Path::<String>::from_request_parts(parts, state).await;
        Ok(Self(path.map_err(|rejection| Problem::invalid(rejection.body_text()))?.0))
    }
}

impl Describe for Name {
    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.schema::<String>();
        operation.parameter("path", "name", schema);
    }
}

/// The query. Every `T` denies unknown fields, so that a misspelt filter is not taken for no filter.
pub(crate) struct Params<T>(pub(crate) T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let Query(query) = Query::try_from_uri(&parts.uri).map_err(|rejection| {
            let cause = rejection.source().map_or_else(|| rejection.body_text(), ToString::to_string);
            Problem::invalid(format!("in the query, {}", preview(&cause, 300)))
        })?;
        Ok(Self(query))
    }
}

impl<T: JsonSchema> Describe for Params<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.query::<T>();
    }
}

/// The query of a list that has no filters.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Paging {
    /// The `next` of the page before.
    cursor: Option<String>,
}

impl From<Paging> for PageRequest {
    fn from(Paging { cursor }: Paging) -> Self {
        Self { cursor }
    }
}

/// The value of one request header.
pub(crate) trait HeaderField: JsonSchema + Sized {
    const NAME: &str;
    /// Completes "the header must be …".
    const EXPECTED: &str;

    fn parse(text: &str) -> Option<Self>;
}

/// A header that a request may leave out.
pub(crate) struct Header<T>(pub(crate) Option<T>);

impl<S: Sync, T: HeaderField> FromRequestParts<S> for Header<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let Some(value) = parts.headers.get(T::NAME) else { return Ok(Self(None)) };
        let parsed = value.to_str().ok().and_then(T::parse);
        let refusal = || Problem::invalid(format!("the {} header must be {}", T::NAME, T::EXPECTED));
        Ok(Self(Some(parsed.ok_or_else(refusal)?)))
    }
}

impl<T: HeaderField> Describe for Header<T> {
    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.inline_schema::<T>();
        operation.parameter("header", T::NAME, schema);
    }
}
