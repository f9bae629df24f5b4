//! The scripted servers are ours, so their makers' own clients say whether they speak the formats rightly.

use chancery_tests::{
    Installation, Reply, project, python,
    wires::{self, CACHED_TOKENS, Ending, Format, INPUT_TOKENS, OUTPUT_TOKENS, Said},
    within,
};
use serde_json::{Value, json};

use super::{Bench, embeddings::table, list, signed, text, turns::says_then_done, write};
use crate::artifacts::upload;

#[tokio::test]
#[ignore = "make test-full"]
async fn the_makers_clients_read_every_scripted_server_and_their_types_take_our_requests() {
    let embedder = wires::embeddings::serve().await;
    let builder = Installation::builder().toml(&table("scripted", "openai", &format!("{}/v1", embedder.origin())));
    let bench = Bench::start(builder, "reasoning_effort = 'high'").await;
    let picture = upload(&bench.chancery, "a.png", &b"\x89PNG\r\n\x1a\n"[..]).await;
    let paper = upload(&bench.chancery, "b.pdf", "%PDF-1.7\n").await;
    for format in Format::ALL {
        bench.server(format).set_script(says_then_done(format, &[signed("b25l"), text("So"), signed("dHdv"), list()]));
        let task = bench.ask(format, json!({"prompt": "Look", "attachments": [picture.id, paper.id]})).await;
        assert_eq!(task.output.unwrap(), "Done");
        bench.server(format).set_script(move |request| {
            let said = [signed("b25l"), text("Writing €"), signed("dHdv"), write("a"), list()];
            let asks_for = |ending: &str| request.body.to_string().contains(&format!("{ending:?}"));
            let endings = [("cut", Ending::Cut), ("overloaded", Ending::Overloaded)];
            format.reply(&said, endings.into_iter().find(|(name, _)| asks_for(name)).map_or(Ending::Whole, |it| it.1))
        });
    }
    let Said::Call(_, arguments) = write("a") else { unreachable!() };
    let calls = [("fs_write", arguments), ("fs_list", json!({}))];
    let said = Reply::stream().thinking("Hm").redacted_thinking().text("Writing ").text("€").calls(calls.clone());
    let said = said.cached_usage(INPUT_TOKENS, OUTPUT_TOKENS, CACHED_TOKENS, 0);
    let reason = |prompt| if prompt == "cut" { "length" } else { "tool_calls" };
    bench.chancery.model.set_script(move |request| said.clone().finish(reason(request.prompt())));

    let found = read_with_sdks(&bench, embedder.origin()).await;
    for (name, signed) in
        [("chat completions", false), ("azure", false), ("anthropic", true), ("responses", true), ("gemini", true)]
    {
        let tokens = [INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS];
        let reading =
            |cut| json!({"text": "Writing €", "calls": calls, "signed": signed, "tokens": tokens, "cut": cut});
        assert_eq!(found["replies"][name], json!({"whole": reading(false), "cut": reading(true)}), "{name}");
    }
    assert_eq!(found["overloaded"], json!([null, null]));
    for name in ["openai", "azure", "gemini", "chancery", "chancery in base64"] {
        assert_eq!(
            found["embeddings"][name],
            json!(["a", "four"].map(|it| wires::embeddings::vector(it, 4))),
            "{name}"
        );
    }
}

async fn read_with_sdks(Bench { chancery, gemini, responses }: &Bench, embedder: &str) -> Value {
    let given = json!({
        "model": chancery.model.origin(),
        "gemini": gemini.origin(),
        "gemini request": gemini.last_request().body,
        "responses": responses.origin(),
        "responses request": responses.last_request().body,
        "embeddings": embedder,
        "gateway": chancery.endpoint().http,
        "token": chancery.endpoint().token,
    });
    let file = chancery.home().join("given.json");
    std::fs::write(&file, given.to_string()).unwrap();
    let mut command = tokio::process::Command::new(python());
    // A proxy or a maker's variable in the developer's shell would send the clients elsewhere.
    command.arg(project().join("tests/sdks/read.py")).arg(file).env_clear().kill_on_drop(true);
    let output = within("the makers' clients", command.output()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}
