//! The System pages: instances, tools, dead letters and the configuration.

use std::fs;

use chancery_tests::{Gate, Installation, ModelRequest, echo, eventually};
use schemas::{
    letters::{DeadLetter, LetterStatus},
    service::Instance,
    task::Task,
    tools::ToolSpec,
};
use serde_json::json;

const SECRETS: &str = r#"
[models.default.options]
temperature = 0.5
user = "hunter2-in-an-option"

[models.spare]
provider = "openai"
base_url = "https://me:hunter2-in-a-password@models.invalid/v1?key=hunter2-in-a-query"
api_key_env = "sk-hunter2-pasted"

[connections.crm]
base_url = "https://crm.invalid/api"
description = "<b>Customers</b>"
secret_env = "CRM_KEY"
headers = { X-Tenant = "hunter2-in-a-header" }
"#;

#[tokio::test]
async fn the_system_pages_show_the_installation_and_no_secret() {
    let chancery = Installation::builder().toml(SECRETS).env("CRM_KEY", "hunter2-in-a-variable").start().await;
    let page = chancery.page("/system").await.text;
    let instances: Vec<Instance> = chancery.items("/v1/status").await;
    assert!(instances.len() >= 7 && instances.iter().all(|process| page.contains(process.instance.as_str())), "{page}");

    let tools = chancery.page("/system/tools").await.text;
    for tool in chancery.items::<ToolSpec>("/v1/tools").await {
        let (_, card) = tools.split_once(&format!("<h2><code>{}</code>", tool.name)).expect(&tool.name);
        assert!(card.split_once("</span>").unwrap().0.ends_with(&tool.tier.to_string()), "{card}");
    }

    let configuration = chancery.get("/v1/configuration").await.ok();
    assert_eq!(configuration["limits"]["tasks_per_minute"], 6000);
    assert_eq!(configuration["models"]["spare"]["retries"], 3);
    assert_eq!(configuration["models"]["default"]["options"], json!({"temperature": 0.5, "user": "(hidden)"}));
    assert_eq!(chancery.cli(&["config", "--json"]).await.json(), configuration);
    let printed = chancery.cli(&["config"]).await.ok();
    assert_eq!(toml::from_str::<kit::config::Config>(&printed).unwrap().connections["crm"].headers.len(), 1);
    let page = chancery.page("/system/configuration").await.text;
    assert!(!page.contains("<b>") && !tools.contains("<b>") && !tools.contains("hunter2"));
    for text in [configuration.to_string(), printed, page] {
        assert!(!text.contains("hunter2"), "{text}");
        assert!(
            ["models.invalid/v1", "CRM_KEY", "X-Tenant", "tasks_per_minute"].iter().all(|kept| text.contains(kept))
        );
    }
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_dead_letter_is_replayed_or_discarded_from_its_page() {
    let gate = Gate::new();
    let held = gate.clone();
    let chancery =
        Installation::builder().script(move |request: &ModelRequest| echo(request).after(&held)).start().await;
    assert!(chancery.page("/system/dead-letters").await.text.contains("No pending dead letters"));
    for prompt in ["<script>one</script>", "two"] {
        let task = chancery.submit(prompt).await;
        fs::write(chancery.home().join(format!("fail-points/poison.{}", task.id)), "panic").unwrap();
    }
    gate.release();
    let pending = async || chancery.items::<DeadLetter>("/v1/dead-letters").await.try_into().ok();
    let [kept, dropped]: [DeadLetter; 2] = eventually("two dead letters", pending).await;

    let page = chancery.page("/system/dead-letters").await.text;
    assert!(page.contains("a panic: poisoned") && page.contains("one") && !page.contains("<script>one"), "{page}");
    let press = async |letter: &DeadLetter, verb: &str| {
        let action = format!("system/dead-letters/{}/{verb}", letter.id);
        assert!(page.contains(&format!(r#"action="{action}""#)), "{page}");
        chancery.submit_form(&format!("/{action}"), &[]).await
    };
    let sent = press(&kept, "replay").await;
    assert!(sent.header("location").unwrap().ends_with(&format!("/system/dead-letters/{}", kept.id)));
    assert_eq!(press(&dropped, "discard").await.status, 303);
    assert_eq!(press(&dropped, "replay").await.status, 409);

    let replayed: DeadLetter = chancery.get(&format!("/v1/dead-letters/{}", kept.id)).await.parse();
    assert_eq!(replayed.status, LetterStatus::Replayed);
    let successor: Task = chancery.get(&format!("/v1/tasks/{}", replayed.replay_task_id.unwrap())).await.parse();
    assert_eq!(chancery.output(&successor).await, kept.message);
    let page = chancery.page(&format!("/system/dead-letters/{}", kept.id)).await.text;
    assert!(page.contains(&format!(r#"href="tasks/{}""#, successor.id)) && !page.contains("/discard"));
    let page = chancery.page("/system/dead-letters?status=discarded").await.text;
    assert!(page.contains(dropped.id.as_str()) && !page.contains(kept.id.as_str()));
}
