//! Skills and evaluations, on the command line and in the dashboard.

use std::fs;

use super::*;

const CASES: &str =
    "[[cases]]\nname = 'steeps'\nprompt = '[\"skill_view\", {\"name\": \"tea\"}]'\nexpect = [{ contains = 'Steep' }]\n";

#[tokio::test]
async fn the_command_line_reviews_evaluates_promotes_and_rolls_back() {
    let chancery = installation().start().await;
    let cli = async |line: &str| chancery.cli(&Vec::from_iter(line.split(' '))).await;
    for body in ["Boil", "Steep"] {
        stage(&chancery, "tea", body).await;
        let review = cli("skills review tea").await.ok();
        assert!(review.contains(&format!("+{body}")), "{review}");
        cli(&format!("skills promote tea {} --visibility organisation", review.split_whitespace().last().unwrap()))
            .await
            .ok();
    }
    fs::write(chancery.home().join("cases.toml"), format!("\u{feff}{}", CASES.replace('\n', "\r\n"))).unwrap();
    assert!(cli("eval tea --set cases.toml --baseline 1").await.ok().contains("passed  steeps (better)"));
    let failed = cli("eval tea --version 1").await;
    assert!(failed.code == Some(1) && failed.stdout.contains("0 of 1 passed"), "{failed:#?}");
    let task = chancery.ask(&order("fs_list", json!({}))).await;
    cli(&format!("eval add tea {} --name lists", task.id)).await.ok();
    fs::write(chancery.home().join("all.toml"), cli("eval cases tea").await.ok()).unwrap();
    fs::write(chancery.home().join("poet.md"), "---\nhandle: poet\ndescription: Rhymes\n---\nRhyme.").unwrap();
    for (line, words) in [
        ("eval save tea all.toml", "tea has 2 cases"),
        ("eval", "failed"),
        ("skills rollback tea", "tea is at version 1"),
        ("skills show tea", "Boil"),
        ("skills versions tea", "owner"),
        ("skills", "office-files"),
        ("agents stage poet.md", "Staged version 1"),
        ("agents promote poet 1 --visibility organisation", "seen by organisation"),
        ("catalogue", "About tea"),
        ("skills retire tea", "Retired tea"),
    ] {
        let printed = cli(line).await.ok();
        assert!(printed.contains(words), "{line}: {printed}");
    }
}

#[tokio::test]
async fn the_pages_stage_review_evaluate_and_promote_and_keep_text_as_text() {
    let chancery = installation().start().await;
    let refused = chancery.submit_form("/skills", &[("source", "<b>No front matter")]).await;
    assert!(refused.status == 400 && refused.text.contains("&#60;b&#62;No front matter"), "{}", refused.text);
    chancery.submit_form("/skills", &[("source", &manifest("tea", "<b>Steep</b>\u{202e}"))]).await;
    let review = chancery.page("/skills/tea/review").await.text;
    assert!(
        review.contains("hidden character U+202E") && !review.contains("<b>") && !review.contains('\u{202e}'),
        "{review}"
    );
    chancery
        .submit_form("/evaluation-set", &[("subject", "tea"), ("source", CASES), ("version", ""), ("run", "now")])
        .await;
    eventually("a pass", async || chancery.page("/evaluations").await.text.contains("1 of 1 passed").then_some(()))
        .await;
    let digest = chancery.get("/v1/skills/tea/review").await.ok()["digest"].take();
    chancery
        .submit_form("/skills/tea/review", &[("digest", digest.as_str().unwrap()), ("visibility", "organisation")])
        .await;
    let evaluation =
        format!("/evaluations/{}", chancery.items::<Value>("/v1/evaluations").await[0]["id"].as_str().unwrap());
    for (page, words) in [
        ("/catalogue", "About tea"),
        ("/skills", "Version 1"),
        ("/skills/tea", "Steep"),
        ("/evaluation-set?subject=tea", "steeps"),
        (&evaluation, "steeps"),
    ] {
        let shown = chancery.page(page).await.text;
        assert!(shown.contains(words) && !shown.contains("<b>"), "{page}: {shown}");
    }
}
