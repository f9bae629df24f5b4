//! Watched pages and folders.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use axum::{Router, http::StatusCode, response::Html, routing::get};

use super::*;
use crate::{governance::save, web::site::Site};

#[tokio::test]
#[ignore = "make test-full"]
async fn a_page_fires_when_its_text_changes_and_an_outage_is_told_once() {
    let page = Arc::new(Mutex::new((StatusCode::OK, Html("<p>Price: 5</p><script>1</script>"))));
    let served = page.clone();
    let site = Site::start(Router::new().route("/", get(async move || *served.lock().unwrap()))).await;
    let (chancery, serve) = (installation().start().await, |status, html| *page.lock().unwrap() = (status, Html(html)));
    let watch = json!({"prompt": "Compare", "trigger": {"type": "url", "url": format!("http://{}/", site.address)}, "every_seconds": 1});
    let schedule = add(&chancery, watch.clone()).await;
    looked(&chancery, &schedule).await;
    serve(StatusCode::OK, "<p class='new'>Price: 5</p><script>2</script>");
    looked(&chancery, &schedule).await;
    assert_eq!(runs(&chancery, &schedule).await, []);

    serve(StatusCode::BAD_GATEWAY, "Down");
    assert!(looked(&chancery, &schedule).await.trouble.unwrap().contains("502"));
    assert_eq!(reread(&chancery, &schedule).await.failures_in_a_row, 0);
    serve(StatusCode::OK, "<p>Price: 6</p>");
    let [failed, changed] = ended(&chancery, &schedule).await;
    assert_eq!((failed.status, notices(&chancery, NoticeKind::Failure).await.len()), (RunStatus::Failed, 1));
    assert!(output(&changed).contains("-Price: 5") && output(&changed).contains("+Price: 6"), "{changed:#?}");

    // `web.allow` is for the host's own organisation.
    let acme = chancery.found("Acme").await;
    let [refused] = ended(&acme, &add(&acme, watch.clone()).await).await;
    assert!(refused.reason.unwrap().contains("out of reach"));
    save(&chancery, "hosts", "org", "hosts", "allow = ['example.org']").await;
    chancery.post("/v1/schedules", watch).await.problem(403, "forbidden");
}

#[tokio::test]
async fn a_folder_fires_with_what_changed_even_while_nothing_ran() {
    let mut chancery = installation().file("in/old.txt", "1").file("in/gone.txt", "1").start().await;
    save(&chancery, "edge", "org", "perimeter", "folders.in = 'confidential'").await;
    let watch = |path| json!({"prompt": "File", "trigger": {"type": "folder", "path": path}, "every_seconds": 1});
    let (schedule, folder) = (add(&chancery, watch("in")).await, chancery.root().join("in"));
    looked(&chancery, &schedule).await;
    chancery.stop().await;
    fs::remove_file(folder.join("gone.txt")).unwrap();
    for name in ["old.txt", "new é.txt", ".hidden", "~$lock.docx"] {
        fs::write(folder.join(name), "22").unwrap();
    }
    chancery.start().await;
    let [run] = ended(&chancery, &schedule).await;
    assert!(output(&run).contains("added: in/new é.txt\nchanged: in/old.txt\nremoved: in/gone.txt"), "{run:#?}");
    assert!(run.labels.contains("confidential"));

    let [outside] = ended(&chancery, &add(&chancery, watch("..")).await).await;
    assert!(outside.reason.unwrap().contains("outside"));
}
