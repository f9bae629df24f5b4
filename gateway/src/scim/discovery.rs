//! What this server says of itself.

use schemas::{Problem, access::Role, page::Listing};
use serde_json::{Value, json};

use super::{
    Answer, Directory, Resource, ResourceId,
    groups::GROUP,
    users::{ENTERPRISE, NAME_PARTS, USER},
};

const CORE: &str = "urn:ietf:params:scim:schemas:core:2.0";

pub(crate) async fn get_features(_: Directory) -> Answer {
    let (yes, no) = (json!({"supported": true}), json!({"supported": false}));
    Ok(Resource::Found(json!({
        "schemas": [format!("{CORE}:ServiceProviderConfig")],
        "patch": yes,
        "filter": {"supported": true, "maxResults": 500},
        "bulk": {"supported": false, "maxOperations": 0, "maxPayloadSize": 0},
        "changePassword": no,
        "sort": no,
        "etag": no,
        "authenticationSchemes": [
            {"type": "oauthbearertoken", "name": "API key", "description": "An admin's key with the scope `scim`"},
        ],
    })))
}

pub(crate) async fn list_resource_types(_: Directory) -> Answer {
    Ok(all(resource_types()))
}

pub(crate) async fn get_resource_type(_: Directory, ResourceId(id): ResourceId<String>) -> Answer {
    one(resource_types(), &id)
}

pub(crate) async fn list_schemas(_: Directory) -> Answer {
    Ok(all(schemas()))
}

pub(crate) async fn get_schema(_: Directory, ResourceId(id): ResourceId<String>) -> Answer {
    one(schemas(), &id)
}

fn resource_types() -> [Value; 2] {
    let kind = |name: &str, schema, extensions: Value| {
        let (own, endpoint) = (format!("{CORE}:ResourceType"), format!("/{name}s"));
        json!({"schemas": [own], "id": name, "name": name, "endpoint": endpoint, "schema": schema, "schemaExtensions": extensions})
    };
    [kind("User", USER, json!([{"schema": ENTERPRISE, "required": false}])), kind("Group", GROUP, json!([]))]
}

fn schemas() -> [Value; 3] {
    let schema = |id, name, attributes: Value| json!({"schemas": [format!("{CORE}:Schema")], "id": id, "name": name, "attributes": attributes});
    let (text, flag) = (|name| attribute(name, "string"), |name| attribute(name, "boolean"));
    let unique = |name| with(text(name), json!({"required": true, "uniqueness": "server"}));
    let complex = |name, parts: &[Value]| with(attribute(name, "complex"), json!({"subAttributes": parts}));
    let many = |name, parts: &[Value]| with(complex(name, parts), json!({"multiValued": true}));
    let user = json!([
        unique("userName"),
        text("displayName"),
        complex("name", &NAME_PARTS.map(text)),
        flag("active"),
        many("emails", &[text("value"), with(text("type"), json!({"canonicalValues": ["work"]})), flag("primary")]),
        many("roles", &[with(text("value"), json!({"canonicalValues": Role::NAMES})), flag("primary")]),
        with(many("groups", &[text("value")]), json!({"mutability": "readOnly"})),
    ]);
    let kind = with(text("type"), json!({"canonicalValues": ["User"]}));
    let reference = with(attribute("$ref", "reference"), json!({"referenceTypes": ["User"]}));
    [
        schema(USER, "User", user),
        schema(ENTERPRISE, "EnterpriseUser", json!([complex("manager", &[text("value")])])),
        schema(GROUP, "Group", json!([unique("displayName"), many("members", &[text("value"), kind, reference])])),
    ]
}

fn attribute(name: &str, kind: &str) -> Value {
    json!({"name": name, "type": kind, "multiValued": false, "required": false, "mutability": "readWrite", "returned": "default"})
}

fn with(mut attribute: Value, more: Value) -> Value {
    for (name, value) in more.as_object().into_iter().flatten() {
        attribute[name] = value.clone();
    }
    attribute
}

fn all<const N: usize>(items: [Value; N]) -> Resource {
    Resource::list(Listing { items: items.into(), offset: 0, total: N as u64 }, |item| item)
}

fn one<const N: usize>(items: [Value; N], id: &str) -> Answer {
    let found = items.into_iter().find(|item| item["id"] == id);
    Ok(Resource::Found(found.ok_or_else(|| Problem::not_found("resource", "with that id"))?))
}
