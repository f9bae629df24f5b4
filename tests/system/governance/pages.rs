//! Governance in the dashboard.

use serde_json::{Value, json};

use super::{installation, read, rule, save, say_to};

const MARKUP: &str = "<img src=x onerror=window.ran=1>";

#[tokio::test]
#[ignore = "make test-full"]
async fn a_draft_is_replayed_and_saved_and_a_switch_is_thrown_and_every_page_fits_a_phone() {
    let chancery = installation().file("a.txt", "a").start().await;
    say_to(&chancery, &read(MARKUP)).await;
    let browser = chancery.browser().await;
    browser.click("nav a[href=policies]").await;
    browser.click("form[action=policy-editor] button").await;
    browser.type_in("[name=source]", &format!("\n{}", rule("fs_read", "*", "deny").repeat(2))).await;
    browser.type_in("[name=name]", "files").await;
    browser.click("button[value=simulate]").await;
    browser.shows("td code", MARKUP).await;
    assert!(chancery.items::<Value>("/v1/policies").await.is_empty());
    browser.click("button[value=save]").await;
    browser.shows(".notice.good", "Version 1 is in force").await;
    browser.shows(".notice.warn", "adds nothing").await;

    save(&chancery, "dlp", "org", "dlp", "rules = [{ detector = 'email', action = 'redact' }]").await;
    browser.open("/dlp").await;
    browser.type_in("[name=text]", &format!("{MARKUP} ann@example.org")).await;
    browser.click("main button.primary").await;
    browser.shows("mark", "ann@example.org").await;
    browser.shows(".policy-text", &format!("{MARKUP} [redacted: email]")).await;

    save(
        &chancery,
        "wire",
        "org",
        "breaker",
        "signal = 'denials'\nlimit = 1\nwindow_seconds = 60\ncontainment = 'notify'",
    )
    .await;
    say_to(&chancery, &read("a.txt")).await;
    let thrown = chancery.submit_form("/kill-switches", &[("scope", "org"), ("target", ""), ("reason", MARKUP)]).await;
    assert_eq!(thrown.status, 303, "{}", thrown.text);
    browser.resize(390, 800).await;
    for (path, words) in [
        ("/", "1 denied within 60 s"),
        ("/policies", "breaker"),
        ("/policies/files", "Version 1"),
        ("/policy-editor?name=files", "fs_read"),
        ("/policy-explainer?tool=fs_read&arguments={\"path\":\"a\"}", "policy:org/files@1#2"),
        ("/policy-suggestions", "No suggestions"),
        ("/incidents", "@default: denials"),
        ("/kill-switches", MARKUP),
    ] {
        browser.open(path).await;
        browser.shows("main", words).await;
        browser.shows("#outage", "A kill switch has stopped the organisation").await;
        let state = "[document.documentElement.scrollWidth > innerWidth, 'ran' in window]";
        assert_eq!(browser.evaluate(state).await, json!([false, false]), "{path}");
    }
    browser.click("#switches button").await;
    browser.shows("#switches", "No switch is on").await;
    browser.open("/incidents").await;
    browser.click("main form button").await;
    browser.shows("main", "Closed by owner").await;
    assert_eq!(browser.complaints().await, [""; 0]);

    let refused = chancery
        .submit_form(
            "/policy-editor",
            &[("name", "files"), ("source", "kind = 'rules'\nscope = 'org'\nrules = []"), ("intent", "save")],
        )
        .await;
    assert!(refused.status == 409 && refused.text.contains("rules = []"), "{}", refused.text);
    assert!(chancery.submit_form("/people/owner/erase", &[]).await.text.contains("Erased 2 of the 2 sessions"));
}
