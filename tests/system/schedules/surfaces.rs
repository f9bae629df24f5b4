//! Schedules and the inbox, on the command line and in a browser.

use super::*;

#[tokio::test]
async fn the_command_line_adds_runs_edits_and_removes_a_schedule() {
    let chancery = installation().env("TZ", "Europe/Berlin").start().await;
    let cli = async |line: &str| chancery.cli(&Vec::from_iter(line.split('|'))).await;
    chancery.model.set_script(|_| say(r#"{"cron": "0 8 1 1 *"}"#));
    let added = cli("schedules|add|Say All well|--when|New Year's Day at 8").await.ok();
    assert!(
        added.contains("0 8 1 1 * (Europe/Berlin)") && added.matches("-01-01T08:00:00+01:00").count() == 3,
        "{added}"
    );
    chancery.model.set_script(script);
    let id = cli("schedules|--json").await.json()[0]["id"].as_str().unwrap().to_owned();
    for (line, words) in [
        ("schedules|edit|ID|--every|2 Days|--name|Rounds", "every 48h"),
        ("schedules|grant|ID|fs_write", "grants revoke grt_"),
        ("grants", "the runs of sch_"),
        ("schedules|pause|ID", "paused"),
        ("schedules|run|ID|--wait", "\nAll well\n"),
        ("schedules|runs|ID", "completed"),
        ("inbox", "Rounds\n"),
        ("inbox|read", "Marked 1 notice"),
        ("schedules|edit|ID|--webhook|GitHub", "POST /hooks/sch_"),
        ("schedules|secrets|ID", "whsec_"),
        ("schedules|resume|ID", "active"),
        ("schedules|remove|ID", "Removed"),
    ] {
        let printed = cli(&line.replace("ID", &id)).await.ok();
        assert!(printed.contains(words), "{line}: {printed}");
    }
    assert_eq!([cli("schedules|--json").await.json(), cli("grants|--json").await.json()], [json!([]), json!([])]);
    assert!(cli("schedules|add|Hi|--every|1 month").await.stderr.contains("\"1 month\" is no interval"));
}

#[tokio::test]
async fn a_person_sees_a_phrases_times_before_it_is_saved_and_reads_the_result_in_the_inbox() {
    let chancery = installation().start().await;
    let browser = chancery.browser().await;
    chancery.model.set_script(|_| say(r#"{"cron": "0 8 1 1 *"}"#));
    browser.open("/schedule-editor").await;
    browser.type_in("[name=prompt]", "Say <b>All</b> well").await;
    browser.type_in("[name=when]", "New Year's Day at 8").await;
    browser.click("button.primary").await;
    browser.shows("[role=status] li", "-01-01 08:00:00").await;
    assert_eq!(chancery.items::<Schedule>("/v1/schedules").await, []);
    chancery.model.set_script(script);
    browser.click("button.primary").await;
    browser.shows(".facts", "0 8 1 1 *").await;
    browser.click("[name=run]").await;
    browser.shows("#runs .prose", "<b>All</b> well").await;
    browser.open("/inbox").await;
    browser.shows("#inbox .attention h2", "Say <b>All</b> well").await;
    browser.click("#inbox [name=id]").await;
    browser.until("document.querySelector('#inbox article:not(.attention)') !== null").await;
    assert_eq!(browser.complaints().await, Vec::<String>::new());
}

#[tokio::test]
async fn the_form_comes_back_as_it_was_filled_in_and_keeps_what_it_is_not_asked_to_change() {
    let chancery = installation().start().await;
    let mut form =
        vec![("prompt", "Look"), ("kind", "folder"), ("when", "."), ("every", "1 week?"), ("deliver", "Inbox; inbox")];
    let refused = chancery.submit_form("/schedule-editor", &form).await;
    assert!(
        refused.status == 400 && refused.text.contains("is no interval") && refused.text.contains("value=\"1 week?\""),
        "{}",
        refused.text
    );
    form[3].1 = "2h";
    chancery.submit_form("/schedule-editor", &form).await;
    let schedule = chancery.items::<Schedule>("/v1/schedules").await.remove(0);
    assert!(chancery.page(&format!("/schedule-editor?id={}", schedule.id)).await.text.contains("value=\"7200s\""));
    let page = format!("/schedules/{}", schedule.id);
    for field in [("status", "paused"), ("tool", "fs_write")] {
        chancery.submit_form(&page, &[field]).await;
    }
    let shown = chancery.page(&page).await.text;
    assert!(["Resume", "<code>fs_write</code>", "when . changes"].iter().all(|words| shown.contains(words)), "{shown}");
    assert!(chancery.submit_form(&(page + "/secrets"), &[]).await.text.contains("whsec_"));
    assert!(chancery.page("/schedules").await.text.contains("paused"));
}
