//! Builds the router and its OpenAPI 3.1 document together. An operation is described by its handler's signature,
//! so the two cannot differ.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Bytes,
    extract::State,
    handler::Handler,
    http::{Method, header},
    routing::{MethodFilter, get, on},
};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use schemas::Problem;
use serde_json::{Value, json};

use crate::{
    Gateway,
    failure::{Failure, PROBLEM_JSON},
};

pub(crate) const PATH: &str = "/openapi.json";

/// A handler's argument or result, which knows what it adds to an operation.
pub(crate) trait Describe {
    fn describe(operation: &mut Operation<'_>);
}

/// A handler whose arguments and result all describe themselves.
pub(crate) trait Signature<Arguments> {
    fn describe(operation: &mut Operation<'_>);
}

macro_rules! signatures {
    ($(($($argument:ident)*))*) => {$(
        impl<F, R, $($argument: Describe),*> Signature<($($argument,)*)> for F
        where
            F: Fn($($argument),*) -> R,
            R: Future<Output: Describe>,
        {
            fn describe(operation: &mut Operation<'_>) {
                $($argument::describe(operation);)*
                <R::Output>::describe(operation);
            }
        }
    )*};
}

signatures! { () (A) (A B) (A B C) (A B C D) (A B C D E) (A B C D E G) }

impl<T> Describe for State<T> {
    fn describe(_: &mut Operation<'_>) {}
}

impl<T: JsonSchema> Describe for Json<T> {
    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.schema::<T>();
        operation.response("200", "Success", "application/json", schema);
    }
}

impl<T: Describe> Describe for Result<T, Failure> {
    fn describe(operation: &mut Operation<'_>) {
        T::describe(operation);
        let schema = operation.schema::<Problem>();
        operation.response("default", "A problem, with a stable `code`", PROBLEM_JSON, schema);
    }
}

/// An Operation Object in the making.
pub(crate) struct Operation<'a> {
    replies: &'a mut SchemaGenerator,
    requests: &'a mut SchemaGenerator,
    object: Value,
    parameters: Vec<Value>,
}

impl Operation<'_> {
    /// `T` as it is written.
    pub(crate) fn schema<T: JsonSchema>(&mut self) -> Value {
        self.replies.subschema_for::<T>().into()
    }

    /// `T` as it is read, when a field that has a default may be left out.
    pub(crate) fn request_schema<T: JsonSchema>(&mut self) -> Value {
        self.requests.subschema_for::<T>().into()
    }

    pub(crate) fn inline_schema<T: JsonSchema>(&mut self) -> Value {
        T::json_schema(self.requests).into()
    }

    pub(crate) fn set(&mut self, field: &str, value: Value) {
        self.object[field] = value;
    }

    pub(crate) fn response(&mut self, status: &str, description: &str, media_type: &str, schema: Value) {
        let response = &mut self.object["responses"][status];
        response["description"] = description.into();
        response["content"][media_type] = json!({ "schema": schema });
    }

    /// Only one in the path is required.
    pub(crate) fn parameter(&mut self, place: &str, name: &str, schema: Value) {
        self.add_parameter(place, name, schema, place == "path");
    }

    fn add_parameter(&mut self, place: &str, name: &str, mut schema: Value, is_required: bool) {
        let mut parameter = json!({ "in": place, "name": name, "required": is_required });
        if let Some(description) = schema.as_object_mut().and_then(|schema| schema.remove("description")) {
            parameter["description"] = description;
        }
        parameter["schema"] = without_null(schema);
        self.parameters.push(parameter);
    }

    /// One parameter for each field of `T`.
    pub(crate) fn query<T: JsonSchema>(&mut self) {
        let schema = self.inline_schema::<T>();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            self.add_parameter("query", name, field.clone(), is_required);
        }
    }
}

/// An `Option` in a query is absent, never null.
fn without_null(mut schema: Value) -> Value {
    if let Some(present) = schema.pointer("/anyOf/0") {
        return present.clone();
    }
    if let Some(present) = schema.pointer("/type/0").cloned() {
        schema["type"] = present;
    }
    schema
}

pub(crate) struct Api {
    router: Router<Arc<Gateway>>,
    replies: SchemaGenerator,
    requests: SchemaGenerator,
    paths: Value,
}

impl Api {
    pub(crate) fn new() -> Self {
        let settings =
            SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
        let replies = settings.clone().for_serialize().into_generator();
        Self { router: Router::new(), replies, requests: settings.for_deserialize().into_generator(), paths: json!({}) }
    }

    /// The handler's name is the operation's id, and its module's name is the tag.
    pub(crate) fn route<H, T, A>(mut self, method: Method, path: &str, handler: H, summary: &str) -> Self
    where
        H: Handler<T, Arc<Gateway>> + Signature<A>,
        T: 'static,
    {
        let mut names = std::any::type_name::<H>().rsplit("::");
        let object = json!({ "operationId": names.next(), "tags": [names.next()], "summary": summary, "security": [] });
        let (replies, requests) = (&mut self.replies, &mut self.requests);
        let mut operation = Operation { replies, requests, object, parameters: Vec::new() };
        H::describe(&mut operation);
        operation.object["parameters"] = operation.parameters.into();
        self.paths[path][method.as_str().to_lowercase()] = operation.object;
        let filter = MethodFilter::try_from(method).expect("routes use standard methods");
        self.router = self.router.route(path, on(filter, handler));
        self
    }

    pub(crate) fn document(&self) -> Value {
        // A type that goes both ways is given as it is read, which holds for what is written too.
        let mut schemas = self.replies.definitions().clone();
        schemas.extend(self.requests.definitions().clone());
        json!({
            "openapi": "3.1.0",
            "info": {
                "title": "Chancery",
                "version": env!("CARGO_PKG_VERSION"),
                "license": { "name": "Apache 2.0", "identifier": env!("CARGO_PKG_LICENSE") },
            },
            "paths": self.paths,
            "components": {
                "schemas": schemas,
                "securitySchemes": { "key": { "type": "http", "scheme": "bearer" } },
            },
        })
    }

    /// The routes, and the document at [`PATH`].
    pub(crate) fn into_router(self) -> Router<Arc<Gateway>> {
        let document = Bytes::from(self.document().to_string());
        self.router.route(PATH, get(async move || ([(header::CONTENT_TYPE, "application/json")], document)))
    }
}
