//! An administrative change and its receipt, when their service dies half way.

use chancery_tests::{Installation, eventually, side_by_side};
use kit::fail_point::Trigger;
use schemas::{ServiceName, audit::AuditEntry};
use serde_json::{Value, json};

use super::{answer, audited};

const POINTS: [&str; 4] = ["sql.before_commit", "sql.after_commit", "outbox.before_send", "outbox.after_send"];

#[tokio::test]
#[ignore = "make test-full"]
async fn a_change_is_made_once_and_receipted_once() {
    side_by_side(POINTS, async |point| {
        let chancery = Installation::builder().start().await;
        // The pack is stored at first use, which would take the fault.
        chancery.get("/v1/agents").await.ok();
        let source = "---\nhandle: ada\ndescription: Ada\n---\nObey.";
        let changes = [
            (ServiceName::Identity, "/v1/people", json!({"name": "Ada"}), "person_added"),
            (ServiceName::Identity, "/v1/teams", json!({"name": "Ada"}), "team_added"),
            (ServiceName::Identity, "/v1/keys", json!({"name": "Ada"}), "key_added"),
            (ServiceName::Identity, "/v1/orgs", json!({"name": "Ada"}), "organisation_added"),
            (ServiceName::Registry, "/v1/agents", json!({"source": source}), "agent_pushed"),
        ];
        for (service, path, body, action) in &changes {
            let armed = chancery.arm_in(*service, point, Trigger { skip: 0, pause: false });
            let made = chancery.post(path, body.clone()).await.ok();
            armed.fired().await;
            audited(&chancery, &format!("action={action}")).await;
            let listed = eventually(path, async || chancery.get(path).await.json["items"].as_array().cloned()).await;
            let is_made = |item: &&Value| item["name"] == "Ada" || item["description"] == "Ada";
            assert_eq!(listed.iter().filter(is_made).count(), 1, "{path}");
            if let Some(token) = made["token"].as_str() {
                assert_eq!(answer(&chancery.with_key(token), json!({"prompt": "Hello"})).await, "Hello");
            }
        }
        for (.., action) in changes {
            assert_eq!(chancery.items::<AuditEntry>(&format!("/v1/audit?action={action}")).await.len(), 1, "{action}");
        }
    })
    .await;
}
