//! The dashboard, for people with different roles.

use chancery_tests::Installation;
use serde_json::json;

use super::walk::world::World;

#[tokio::test]
async fn no_page_shows_anyone_what_is_not_theirs() {
    let world = World::new().await;
    let lists = "/ /tasks /tasks?search=och /chat /approvals /approvals/leave /approvals/history /receipts /usage /agents \
        /agent-editor /teams /workspaces /keys /secrets /sign-ins /system/tools /system/models";
    let details = [("tasks", "tasks"), ("chat", "sessions"), ("approvals", "approvals"), ("agents", "agents")];
    let details = details.map(|(page, kind)| format!("/{page}/{}", world.ids[kind]));
    for (who, account) in &world.others[..3] {
        for path in lists.split_whitespace() {
            let page = account.page(path).await;
            assert!(page.status == 200 && !world.is_told_in(&page.text), "{path} as {who}: {}", page.text);
        }
        for path in &details {
            assert_eq!(account.page(path).await.status, 404, "{path} as {who}");
        }
        for path in ["/organisations", "/system/configuration"] {
            assert_eq!(account.page(path).await.status, 403, "{path} as {who}");
        }
    }
    for path in &details {
        assert!(world.is_told_in(&world.ada.page(path).await.text), "{path}");
    }
    let fellow = &world.others[1].1;
    assert_eq!(fellow.submit_form("/people", &[("name", "Eve"), ("role", "admin")]).await.status, 403);
}

#[tokio::test]
#[ignore = "make test-full"]
async fn an_admin_adds_a_person_and_an_agent_and_chats_with_it() {
    let chancery = Installation::builder().start().await;
    let browser = chancery.browser().await;
    let name = "Ada <b>King</b>";
    browser.open("/people").await;
    browser.type_in("main form [name=name]", &format!("{name}\n")).await;
    browser.shows("main", name).await;
    assert_eq!(chancery.get("/v1/people/ada-b-king-b").await.ok()["name"], name);

    browser.open("/agent-editor").await;
    let push = async |source: &str| {
        browser.evaluate(&format!("document.querySelector('[name=source]').value = {}", json!(source))).await;
        browser.click("main form button.primary").await;
    };
    push("---\nhandle: poet\ndescription: Rhymes\ntool: []\n---\nRhyme.").await;
    browser.shows("main", "`tools`").await;
    push("---\nhandle: poet\ndescription: Rhymes\n---\nRhyme always.").await;
    browser.shows("h1", "@poet").await;
    browser.open("/chat?agent=poet").await;
    browser.type_in("main textarea", "Hello\n").await;
    assert!(chancery.model.requested(1).await[0].system().contains("Rhyme always."));
    browser.open("/audit?search=poet").await;
    browser.shows("main table", "poet").await;
}
