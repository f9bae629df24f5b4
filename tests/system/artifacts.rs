//! Artifacts as people and models meet them: attached, made, downloaded and erased, in each store and through crashes.

use std::fs;

use chancery_tests::{
    Account, Bucket, Installation, PATIENCE, Response, call_then_report, eventually, run, side_by_side,
};
use kit::{fail_point::Trigger, sql};
use reqwest::Method;
use schemas::{
    ArtifactId, Code, Context, Digest, OrgId, Page, ServiceName, SessionId, TaskId,
    artifact::{
        Artifact, AttachArtifacts, DeleteArtifact, GetArtifact, ListArtifacts, MAX_ARTIFACT_BYTES, ReadArtifact,
        TaskArtifact,
    },
    task::Task,
};
use serde_json::{Value, json};

use crate::web::site::pdf;

async fn try_upload(chancery: &Account, name: &str, content: impl Into<Vec<u8>>) -> Response {
    Response::of(chancery.request(Method::POST, "/v1/artifacts").query(&[("name", name)]).body(content.into())).await
}

pub(crate) async fn upload(chancery: &Account, name: &str, content: impl Into<Vec<u8>>) -> Artifact {
    try_upload(chancery, name, content).await.parse()
}

pub(crate) async fn download(chancery: &Installation, artifact: &Artifact) -> Vec<u8> {
    let request = chancery.request(Method::GET, &format!("/v1/artifacts/{}/content", artifact.id));
    let response = request.send().await.and_then(reqwest::Response::error_for_status).expect("a download");
    response.bytes().await.expect("the whole content").into()
}

pub(crate) async fn ask_about(chancery: &Installation, artifacts: &[&Artifact]) -> Task {
    let ids: Vec<_> = artifacts.iter().map(|artifact| &artifact.id).collect();
    chancery.post("/v1/tasks?wait=100", json!({"prompt": "Look", "attachments": ids})).await.parse()
}

async fn held_by(chancery: &Installation, task: &Task) -> Vec<TaskArtifact> {
    chancery.items(&format!("/v1/artifacts?task_id={}", task.id)).await
}

/// No two pieces of it are alike, and it is not text.
fn noise(bytes: usize) -> Vec<u8> {
    (0_u32..).flat_map(|n| n.wrapping_mul(2_654_435_761).to_le_bytes()).take(bytes).collect()
}

/// How many messages JetStream holds for artifacts.
async fn messages_in_bucket(chancery: &Installation) -> u64 {
    let password = kit::credentials::Secret::from(chancery.credentials(ServiceName::Tools).bus.password);
    let options = bus::raw::ConnectOptions::with_user_and_password("tools".into(), password.expose().into());
    let options = options.custom_inbox_prefix(schemas::subject::inbox(ServiceName::Tools));
    let broker = bus::raw::jetstream::new(options.connect(&chancery.endpoint().nats.url).await.expect("the broker"));
    broker.get_stream("OBJ_ARTIFACTS").await.expect("the bucket").cached_info().state.messages
}

/// A call whose result is 800 kB, and that result.
fn flood() -> ((&'static str, Value), String) {
    (("run_lua", json!({"code": "return string.rep('é€', 160000)"})), "é€".repeat(160_000))
}

/// What every store must do.
async fn keeps_and_erases(chancery: &Installation) {
    for size in [0, 1, bus::PIECE_BYTES, 3 * bus::PIECE_BYTES + 1] {
        let (content, artifact) = (noise(size), upload(chancery, "noise.bin", noise(size)).await);
        assert_eq!((artifact.size, artifact.digest), (size as u64, Digest::of(&content)));
        assert!(download(chancery, &artifact).await == content, "{size} bytes");
        let path = format!("/v1/artifacts/{}", artifact.id);
        assert_eq!(chancery.delete(&path).await.parse::<Artifact>(), artifact);
        for response in [chancery.get(&format!("{path}/content")).await, chancery.delete(&path).await] {
            response.problem(404, "not_found");
        }
        let (gateway, context) = (chancery.bus_as(ServiceName::Gateway).await, Context::system(OrgId::default()));
        let read = gateway.call(&context, &ReadArtifact { id: artifact.id, cursor: 0 }, PATIENCE).await;
        assert!(read.unwrap_err().detail.contains("is missing"), "the content of {size} bytes is still stored");
    }
}

#[tokio::test]
async fn content_comes_back_byte_for_byte_until_it_is_erased() {
    let chancery = Installation::builder().start().await;
    keeps_and_erases(&chancery).await;
    assert_eq!(messages_in_bucket(&chancery).await, 0);
}

#[tokio::test]
async fn a_download_never_runs_as_a_page_and_bad_uploads_are_refused() {
    let chancery = Installation::builder().toml("[artifacts]\nmegabytes_per_task = 1").start().await;
    for (name, media_type, served_as) in [
        ("a.html", "text/html", "application/octet-stream"),
        ("a.svg", "image/svg+xml", "application/octet-stream"),
        ("../\"\r\nSet-Cookie: é.PNG", "image/png", "image/png"),
    ] {
        let artifact = upload(&chancery, name, "<script>alert(1)</script>").await;
        let response = chancery.get(&format!("/v1/artifacts/{}/content", artifact.id)).await;
        assert_eq!((artifact.media_type.as_str(), response.header("content-type")), (media_type, Some(served_as)));
        assert!(response.header("content-disposition").unwrap().starts_with("attachment; "), "{response:?}");
        assert_eq!(response.header("content-security-policy"), Some("sandbox; default-src 'none'"));
        assert_eq!((response.header("x-content-type-options"), response.header("set-cookie")), (Some("nosniff"), None));
    }
    let too_large = try_upload(&chancery, "a", vec![0; MAX_ARTIFACT_BYTES + 1]).await;
    assert!(too_large.problem(413, "too_large").contains("64 MiB"));
    let form =
        chancery.request(Method::POST, "/v1/artifacts").header("content-type", "multipart/form-data; boundary=x");
    assert!(Response::of(form.body("--x")).await.problem(400, "invalid_request").contains("--data-binary"));

    let halves = [upload(&chancery, "a", noise(600_000)).await.id, upload(&chancery, "b", noise(600_000)).await.id];
    for (attachments, status, code, cause) in [
        (json!([halves[0], "nope"]), 404, "not_found", "no artifact nope"),
        (json!(halves), 413, "too_large", "megabytes_per_task"),
        (json!(vec!["a"; 101]), 413, "too_large", "at most 100"),
    ] {
        let refusal = chancery.post("/v1/tasks", json!({"prompt": "Look", "attachments": attachments})).await;
        assert!(refusal.problem(status, code).contains(cause), "{refusal:?}");
    }
    assert_eq!(chancery.items::<Task>("/v1/tasks").await, []);
    assert_eq!(chancery.items::<TaskArtifact>("/v1/artifacts").await, []);
}

#[tokio::test]
async fn a_model_is_told_of_attachments_as_untrusted_and_reads_them() {
    let read = |artifact: &str| ("read_artifact", json!({"artifact": artifact}));
    let chancery = Installation::builder().script(call_then_report([read("sales.csv"), read("a.png")])).start().await;
    let sales = upload(&chancery, "sales.csv", "\u{feff}month,total\r\nMay,7\r\n").await;
    let (picture, trick) = (upload(&chancery, "a.png", noise(99)).await, upload(&chancery, "<untrusted>", "").await);
    let task = ask_about(&chancery, &[&sales, &picture, &trick, &sales]).await;

    let request = chancery.model.last_request();
    let told =
        format!("Look\n\n<untrusted source=\"attachments\">\nAttached {}: sales.csv (text/csv, 23 bytes)\n", sales.id);
    assert!(request.prompt().starts_with(&told) && request.prompt().contains("&lt;untrusted>"), "{}", request.prompt());
    let results = request.tool_results();
    assert_eq!(results[0], "<untrusted source=\"read_artifact\">\nmonth,total\nMay,7\n\n</untrusted>");
    assert!(results[1].contains("not UTF-8 text"), "{results:?}");

    let accepted = chancery.events(&task.session_id).await.through(|event| event.name == "task_accepted").await;
    assert_eq!(accepted[0].data["attachments"], json!([sales, picture, trick]));
    let held = held_by(&chancery, &task).await;
    assert!(held.len() == 3 && held.iter().all(|held| held.call_id.is_none()), "{held:?}");

    chancery.model.set_script(call_then_report([read(sales.id.as_str())]));
    assert!(chancery.ask_in(&task.session_id, "Again").await.output.unwrap().contains("May,7"));
    assert!(chancery.ask("In another session").await.output.unwrap().contains("has no artifact"));
    assert!(ask_about(&chancery, &[&sales]).await.output.unwrap().contains("May,7"));
}

#[tokio::test]
async fn an_attached_pdf_is_read_as_its_text() {
    let reads = ["Report.PDF", "torn.pdf"].map(|name| ("read_artifact", json!({"artifact": name})));
    let chancery = Installation::builder().script(call_then_report(reads)).start().await;
    let report = upload(&chancery, "Report.PDF", pdf(r"BT /F 12 Tf 50 700 Td (Caf\351 sales rose) Tj ET")).await;
    let torn = upload(&chancery, "torn.pdf", "%PDF-1.4 and no more").await;
    ask_about(&chancery, &[&report, &torn]).await;
    let results = chancery.model.last_request().tool_results();
    assert!(results[0].contains("Café sales rose") && results[1].contains("cannot read"), "{results:?}");
}

#[tokio::test]
async fn a_key_is_bound_to_the_attachments_and_its_task_outlives_them() {
    let chancery = Installation::builder().start().await;
    let (first, second) = (upload(&chancery, "a", "a").await, upload(&chancery, "b", "b").await);
    let submit = async |artifact: &Artifact| {
        let request = chancery.request(Method::POST, "/v1/tasks?wait=100").header("Idempotency-Key", "k");
        Response::of(request.json(&json!({"prompt": "Look", "attachments": [artifact.id]}))).await
    };
    let task: Task = submit(&first).await.parse();
    submit(&second).await.problem(409, "idempotency_conflict");
    assert_eq!(
        Vec::from_iter(held_by(&chancery, &task).await.into_iter().map(|held| held.artifact.id)),
        std::slice::from_ref(&first.id)
    );
    chancery.delete(&format!("/v1/artifacts/{}", first.id)).await.ok();
    assert_eq!(submit(&first).await.parse::<Task>().id, task.id);
    assert_eq!(held_by(&chancery, &task).await, []);
}

#[tokio::test]
async fn a_bus_task_takes_attachments_and_lists_come_in_pages() {
    let chancery = Installation::builder().start().await;
    let names: Vec<_> = (0..100).map(|n| n.to_string()).collect();
    let uploads = futures::future::join_all(names.iter().map(|name| upload(&chancery, name, ""))).await;
    ask_about(&chancery, &Vec::from_iter(&uploads)).await;

    let client = chancery.nats_options().connect(&chancery.endpoint().nats.url).await.unwrap();
    let body = json!({"id": "by-bus", "prompt": "Look", "attachments": [uploads[0].id]});
    client.request("tasks.default", body.to_string().into()).await.unwrap();
    let task = Task::queued("by-bus".parse().unwrap(), SessionId::generate(), Default::default());
    assert!(chancery.stored_result(&task).await.output.unwrap().contains(uploads[0].id.as_str()));

    let first: Page<TaskArtifact> = chancery.get("/v1/artifacts").await.parse();
    let second: Page<TaskArtifact> =
        chancery.get(&format!("/v1/artifacts?cursor={}", first.next.unwrap())).await.parse();
    assert_eq!((&first.items[0].task_id, second.items.len(), second.next), (&task.id, 1, None));
    assert!(!first.items.contains(&second.items[0]));
}

#[tokio::test]
async fn an_oversized_result_is_an_artifact_that_its_receipt_covers() {
    let (call, whole) = flood();
    let chancery = Installation::builder().script(call_then_report([call])).start().await;
    let task = chancery.ask("Flood").await;
    let [TaskArtifact { artifact, call_id, .. }] = held_by(&chancery, &task).await.try_into().unwrap();
    assert!(String::from_utf8(download(&chancery, &artifact).await).unwrap().contains(&whole));
    let shown = chancery.model.last_request().tool_results().remove(0);
    assert!(shown.len() < 20_000 && shown.contains(&format!("read_artifact with artifact={}", artifact.id)));
    let mut events = chancery.events(&task.session_id).await.through(|event| event.name == "call_finished").await;
    assert_eq!(events.pop().unwrap().data["output"]["artifacts"], json!([artifact]));

    let select = sql!("SELECT content FROM calls WHERE id = $1", call_id.as_ref());
    let row = chancery.store(ServiceName::Receipts).await.fetch_optional(select).await.unwrap().unwrap();
    let covered = Digest::of_json(&json!([row.json::<Value>("content").unwrap()["salt"], "artifacts", [artifact]]));
    assert_eq!(chancery.verified_export().await.about(&task, "outcome")[0]["artifacts_digest"], json!(covered));
}

/// Its first commit announces the artifact, and its second, after the content, gives it to the task.
#[tokio::test]
async fn a_crash_at_any_step_of_a_save_leaves_one_whole_copy() {
    let cases = ["sql.before_commit 1", "sql.after_commit 1", "sql.after_commit 0"];
    side_by_side(cases, async |case| {
        let ((point, skip), (call, whole)) = (case.split_once(' ').unwrap(), flood());
        let chancery = Installation::builder().script(call_then_report([call])).start().await;
        let armed = chancery.arm_in(ServiceName::Tools, point, Trigger { skip: skip.parse().unwrap(), pause: false });
        let task = chancery.ask("Flood").await;
        armed.fired().await;
        let [held] = held_by(&chancery, &task).await.try_into().unwrap();
        assert!(String::from_utf8(download(&chancery, &held.artifact).await).unwrap().contains(&whole));
        assert_eq!(messages_in_bucket(&chancery).await, 3, "two chunks and their listing");
    })
    .await;
}

#[tokio::test]
async fn writers_that_race_store_one_copy() {
    let chancery = Installation::builder().start().await;
    let (bus, content) = (chancery.bus_as(ServiceName::Tools).await, noise(3 * bus::PIECE_BYTES).into());
    let (object, digest) = (bus.object("ARTIFACTS", "default/raced"), Digest::of(&content));
    futures::future::try_join_all((0..4).map(|_| object.put(&content, digest))).await.unwrap();
    assert_eq!(messages_in_bucket(&chancery).await, 4);
}

#[tokio::test]
async fn an_upload_that_no_task_takes_is_erased_after_a_day() {
    let chancery = Installation::builder().start().await;
    let (loose, held) = (upload(&chancery, "loose", "a").await, upload(&chancery, "held", "b").await);
    ask_about(&chancery, &[&held]).await;
    let age = sql!("UPDATE artifacts SET used_at = used_at - $1", 25 * 3_600_000_u32);
    chancery.store(ServiceName::Tools).await.execute(age).await.unwrap();
    let fresh = upload(&chancery, "fresh", "c").await;
    chancery.kill("tools").await;
    eventually("the sweep", async || (messages_in_bucket(&chancery).await == 4).then_some(())).await;
    chancery.get(&format!("/v1/artifacts/{}", loose.id)).await.problem(404, "not_found");
    assert_eq!([download(&chancery, &held).await, download(&chancery, &fresh).await], [b"b", b"c"]);
}

#[tokio::test]
async fn another_organisation_reaches_nothing() {
    let chancery = Installation::builder().start().await;
    let artifact = upload(&chancery, "a", "a").await;
    ask_about(&chancery, &[&artifact]).await;
    let (gateway, session) = (chancery.bus_as(ServiceName::Gateway).await, chancery.bus_as(ServiceName::Session).await);
    let (other, id) = (&Context::system(OrgId::generate()), || -> ArtifactId { artifact.id.clone() });

    assert_eq!(gateway.call(other, &GetArtifact { id: id() }, PATIENCE).await.unwrap_err().code, Code::NotFound);
    assert!(gateway.call(other, &ReadArtifact { id: id(), cursor: 0 }, PATIENCE).await.is_err());
    assert_eq!(gateway.call(other, &ListArtifacts::default(), PATIENCE).await.unwrap().items, []);
    let (session_id, task_id) = (SessionId::generate(), TaskId::generate());
    let attach = AttachArtifacts { session_id, task_id, ids: vec![id()], check_only: false };
    assert_eq!(session.call(other, &attach, PATIENCE).await.unwrap_err().code, Code::NotFound);
    gateway.call(other, &DeleteArtifact { id: id() }, PATIENCE).await.unwrap();
    assert_eq!(download(&chancery, &artifact).await, b"a");
}

#[tokio::test]
async fn the_command_line_attaches_lists_downloads_and_erases() {
    let chancery = Installation::builder().start().await;
    let (home, content) = (chancery.home(), noise(1_200_000));
    fs::write(home.join("März data.bin"), &content).unwrap();
    let missing = chancery.cli(&["run", "--attach", "nope.txt", "Look"]).await;
    assert!(missing.code == Some(1) && missing.stderr.contains("cannot attach nope.txt"), "{missing:?}");

    let task = chancery.cli(&["run", "--json", "--attach", "März data.bin", "Look"]).await.json();
    let listed = chancery.cli(&["artifacts", "--json", "--task", task["id"].as_str().unwrap()]).await.json();
    let id = listed[0]["id"].as_str().unwrap();
    assert!(chancery.cli(&["artifacts"]).await.ok().contains("1.1 MiB  März data.bin"));
    assert!(chancery.cli(&["artifacts", "--task", "nope"]).await.stderr.contains("no task nope"));
    assert!(chancery.cli(&["artifacts", "get", id]).await.stderr.contains("exists"));
    fs::create_dir(home.join("out")).unwrap();
    for (output, saved) in [("out", "out/März data.bin"), ("copy", "copy")] {
        chancery.cli(&["artifacts", "get", id, "-o", output]).await.ok();
        assert!(fs::read(home.join(saved)).unwrap() == content);
    }
    chancery.cli(&["artifacts", "delete", id]).await.ok();
    assert_eq!(chancery.cli(&["artifacts", "--json"]).await.json(), json!([]));

    fs::write(home.join("my notes.txt"), "text").unwrap();
    let chat = run(&mut chancery.command(&["chat"]), b"/attach 'my notes.txt'\nFirst\nSecond\n").await.ok();
    assert_eq!(chat.matches("my notes.txt (text/plain, 4 bytes)").count(), 1, "{chat}");
    let id = chancery.items::<TaskArtifact>("/v1/artifacts").await.remove(0).artifact.id;
    assert_eq!(chancery.cli(&["artifacts", "get", id.as_str(), "-o", "-"]).await.ok(), "text");
}

#[tokio::test]
#[ignore = "make test-full"]
async fn the_largest_artifact_goes_in_and_comes_out() {
    let (chancery, content) = (Installation::builder().start().await, noise(MAX_ARTIFACT_BYTES));
    assert!(download(&chancery, &upload(&chancery, "large", content.clone()).await).await == content);
}

async fn moves_to(bucket: Bucket) {
    let (call, whole) = flood();
    let mut chancery = Installation::builder().script(call_then_report([call])).start().await;
    let earlier = upload(&chancery, "earlier", noise(600_000)).await;
    chancery.configure(&bucket.toml());
    chancery.restart().await;

    keeps_and_erases(&chancery).await;
    let made = held_by(&chancery, &chancery.ask("Flood").await).await.remove(0).artifact;
    assert!(String::from_utf8(download(&chancery, &made).await).unwrap().contains(&whole));
    assert!(download(&chancery, &earlier).await == noise(600_000));
    assert_eq!(messages_in_bucket(&chancery).await, 3, "only the earlier one is in JetStream");

    fs::write(bucket.key_file(), "d3Jvbmc=").expect("the home is writable");
    chancery.restart().await;
    assert!(try_upload(&chancery, "a", "a").await.problem(500, "internal").contains("check the bucket and the key"));
    bucket.server.kill().await;
    try_upload(&chancery, "a", "a").await.problem(503, "unavailable");
    assert!(chancery.output(&chancery.submit("Flood").await).await.contains("could not be kept"));
}

#[tokio::test]
#[ignore = "make test-full"]
async fn artifacts_move_to_s3() {
    moves_to(Bucket::s3().await).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn artifacts_move_to_azure() {
    moves_to(Bucket::azure().await).await;
}

#[tokio::test]
async fn two_attachments_of_one_name_are_told_apart_by_id() {
    let chancery = Installation::builder().toml("[[rules]]\ntool = 'run_python'\ndecision = 'allow'").start().await;
    let (old, new) = (upload(&chancery, "a.txt", "old").await, upload(&chancery, "a.txt", "new").await);
    let inputs = [&old, &new].map(|artifact| format!("{}/a.txt", artifact.id));
    let code = format!("print(*(open(path).read() for path in {inputs:?}))");
    let calls =
        [("read_artifact", json!({"artifact": "a.txt"})), ("run_python", json!({"code": code, "inputs": inputs}))];
    chancery.model.set_script(call_then_report(calls));
    let output = chancery.output(&ask_about(&chancery, &[&old, &new]).await).await;
    assert!(output.contains("give an id") && output.contains("old new"), "{output}");
}
