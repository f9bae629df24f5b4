//! Provisioning, in the shapes that directories send.

use chancery_tests::{Account, Installation};
use serde_json::{Value, json};

use super::{audited, comes_to};

async fn start() -> (Installation, Account) {
    let chancery = Installation::builder().start().await;
    chancery.post("/v1/people", json!({"name": "Directory", "is_service": true, "role": "admin"})).await.ok();
    let key = chancery.issue(json!({"name": "scim", "holder": "directory", "scopes": ["scim"]})).await;
    let directory = chancery.with_key(&key.token);
    (chancery, directory)
}

fn patch(operation: Value) -> Value {
    json!({"schemas": ["urn:ietf:params:scim:api:messages:2.0:PatchOp"], "Operations": [operation]})
}

#[tokio::test]
async fn a_directory_adds_finds_changes_and_removes_a_person() {
    let (chancery, directory) = start().await;
    let user = json!({
        "schemas": ["urn:ietf:params:scim:schemas:core:2.0:User"], "userName": "Ada@example.com", "externalId": "00u1",
        "name": {"givenName": "Ada", "familyName": "King"}, "active": true,
        "emails": [{"primary": true, "type": "work", "value": "ada@example.com"}],
    });
    let added = directory.post("/scim/v2/Users", user.clone()).await;
    assert_eq!((added.status, added.header("content-type")), (201, Some("application/scim+json")));
    let path = format!("/scim/v2/Users/{}", added.json["id"].as_str().unwrap());
    let again = directory.post("/scim/v2/Users", user).await;
    assert_eq!((again.status, &again.json["scimType"]), (409, &json!("uniqueness")));
    assert_eq!(again.header("content-type"), Some("application/scim+json"));
    let names = async |query: &str| {
        let user = directory.get(&format!("{path}?{query}")).await.ok();
        ["id", "userName", "name", "emails"].map(|name| user.get(name).is_some())
    };
    let chosen = "attributes=urn:ietf:params:scim:schemas:core:2.0:User:username, name.givenName";
    assert_eq!(names(chosen).await, [true, true, true, false]);
    assert_eq!(names("excludedAttributes=id,emails,name.givenName").await, [true, true, true, false]);
    let find = async |filter: &str| directory.get(&format!("/scim/v2/Users?filter={filter}")).await;
    assert_eq!(find(r#"userName eq "ADA@example.com""#).await.ok()["Resources"][0], added.json);
    assert_eq!(find(r#"externalId eq "00u2""#).await.ok()["totalResults"], 0);
    assert_eq!(find(r#"userName co "a""#).await.json["scimType"], "invalidFilter");

    let address = json!({"op": "Replace", "path": "emails[type eq \"work\"].value", "value": "king@example.com"});
    assert_eq!(directory.patch(&path, patch(address)).await.ok()["emails"][0]["value"], "king@example.com");
    assert_eq!(directory.delete(&path).await.status, 204);
    assert_eq!(directory.get(&path).await.status, 404);
    assert_eq!(audited(&chancery, "action=person_removed").await.actor.as_str(), "directory");
    directory.get("/v1/tasks").await.problem(403, "forbidden");
}

#[tokio::test]
async fn deactivating_ends_a_persons_keys_however_it_is_spelled() {
    let (chancery, directory) = start().await;
    let spellings = [
        json!({"op": "replace", "value": {"active": false}}),
        json!({"op": "Replace", "path": "active", "value": "False"}),
    ];
    for (id, operation) in ["ada", "bob"].into_iter().zip(spellings) {
        let person = chancery.hire(id, "member").await;
        assert_eq!(directory.patch(&format!("/scim/v2/Users/{id}"), patch(operation)).await.ok()["active"], false);
        comes_to(&person, "/v1/me", 401).await;
    }
}

#[tokio::test]
async fn a_group_is_a_team() {
    let (chancery, directory) = start().await;
    let (ada, bob) = (chancery.hire("Ada", "member").await, chancery.hire("Bob", "member").await);
    directory.post("/scim/v2/Groups", json!({"displayName": "Ops", "members": [{"value": "ada"}]})).await.ok();
    comes_to(&ada, "/v1/teams/ops", 200).await;
    let changes = [
        json!({"op": "Add", "path": "members", "value": [{"value": "bob"}]}),
        json!({"op": "remove", "path": "members[value eq \"ada\"]"}),
    ];
    for change in changes {
        directory.patch("/scim/v2/Groups/ops", patch(change)).await.ok();
    }
    comes_to(&ada, "/v1/teams/ops", 404).await;
    comes_to(&bob, "/v1/teams/ops", 200).await;
}
