//! What a page's address or form holds. Input that cannot be read gets a page that names the cause.

use std::{error::Error, fmt::Display, str::FromStr, sync::Arc};

use axum::{
    extract::{self, FromRequest, FromRequestParts, Request},
    http::{StatusCode, request::Parts},
    response::Response,
};
use gateway::Gateway;
use schemas::{Code, Problem, text::preview};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};

use crate::frame::{self, Trouble};

pub(crate) struct Path<T>(pub(crate) T);
pub(crate) struct Query<T>(pub(crate) T);
pub(crate) struct Form<T>(pub(crate) T);

impl<T: DeserializeOwned + Send> FromRequestParts<Arc<Gateway>> for Path<T> {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Response> {
        let path = extract::Path::from_request_parts(parts, gateway).await;
        path.map(|path| Self(path.0)).map_err(|rejection| refuse(gateway, rejection.status(), &rejection))
    }
}

impl<T: DeserializeOwned> FromRequestParts<Arc<Gateway>> for Query<T> {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Response> {
        let query = extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|rejection| refuse(gateway, rejection.status(), &rejection))
    }
}

impl<T: DeserializeOwned> FromRequest<Arc<Gateway>> for Form<T> {
    type Rejection = Response;

    async fn from_request(request: Request, gateway: &Arc<Gateway>) -> Result<Self, Response> {
        let form = extract::Form::from_request(request, gateway).await;
        form.map(|form| Self(form.0)).map_err(|rejection| refuse(gateway, rejection.status(), &rejection))
    }
}

fn refuse(gateway: &Gateway, status: StatusCode, rejection: &dyn Error) -> Response {
    let code = if status == StatusCode::PAYLOAD_TOO_LARGE { Code::TooLarge } else { Code::InvalidRequest };
    let problem = Problem::new(code, preview(&rejection.source().unwrap_or(rejection).to_string(), 300));
    frame::bare::<Trouble>(gateway, code.title(), Err(problem))
}

/// For `#[serde(default, deserialize_with)]`: a browser sends a field that was left blank as empty text.
pub(crate) fn unless_blank<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    let text = String::deserialize(field)?;
    let filled = Some(text.trim()).filter(|text| !text.is_empty());
    filled.map(str::parse).transpose().map_err(serde::de::Error::custom)
}
