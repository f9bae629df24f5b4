//! The makers' own clients and servers.

use chancery_tests::{binary, npm_program, project, python, run};
use serde_json::json;
use tokio::process::Command;

use super::{export::EVERYTHING, installation, runner, servers::result_of, until_offered};
use crate::teams::{order, write};

#[tokio::test]
#[ignore = "make test-full"]
async fn each_official_python_client_has_a_file_written_with_leave() {
    let chancery = installation().toml(EVERYTHING).start().await;
    let (key, endpoint) = (runner(&chancery).await, chancery.endpoint());
    for client in ["mcp", "mcp-old", "mcp-stdio", "mcp-stdio-old", "a2a", "openai", "openai-stream", "synadia"] {
        let (mut command, url) =
            (Command::new(python()), if client == "synadia" { &endpoint.nats.url } else { &endpoint.http });
        command.arg(project().join("tests/interop/clients.py")).args([client, url, &write(client, "Written")]);
        let asked = async {
            run(command.env_clear().env("CHANCERY_TOKEN", key.key()).env("CHANCERY", binary()), b"").await.ok()
        };
        let approved = async {
            let [held] = chancery.pending().await;
            chancery.decide(&held, "once").await
        };
        let (answer, _) = tokio::join!(asked, approved);
        assert!(answer.contains(client) && chancery.read(client) == "Written", "{client}: {answer}");
    }
}

#[tokio::test]
#[ignore = "installs Node 22 and the reference servers"]
async fn the_reference_servers_tools_resources_and_prompts_are_used() {
    let server = |name: &str, argument: &str| {
        let script =
            npm_program(&format!("mcp-server-{name}"), &format!("@modelcontextprotocol/server-{name}@2026.8.31"));
        let (node, args) = (json!(super::conformance::node()), json!([script, argument]));
        format!("[[mcp_servers]]\nname = '{name}'\ncommand = {node}\nargs = {args}\ndirectory = 'work'\n")
    };
    let chancery = installation()
        .allow("mcp:*")
        .toml(&server("everything", "stdio"))
        .toml(&server("filesystem", "."))
        .start()
        .await;
    until_offered(&chancery, "mcp:everything:echo", true).await;
    until_offered(&chancery, "mcp:filesystem:write_file", true).await;
    for (tool, arguments, expected) in [
        ("get-sum", json!({"a": 2, "b": 3}), "5"),
        ("get-tiny-image", json!({}), "image-1.png"),
        ("resources/list", json!({}), "resourceTemplates"),
        ("resources/read", json!({"uri": "demo://resource/dynamic/text/1"}), "Resource 1"),
        ("prompts/list", json!({}), "args-prompt"),
        ("prompts/get", json!({"name": "args-prompt", "arguments": {"city": "Oslo"}}), "Oslo"),
    ] {
        let result = result_of(&chancery, &format!("mcp:everything:{tool}"), arguments).await;
        assert!(result.contains(expected), "{tool}: {result}");
    }
    let task = chancery.ask(&order("mcp:everything:trigger-elicitation-request", json!({}))).await;
    let [question] = chancery.asked().await;
    chancery.post(&format!("/v1/questions/{}", question.id), json!({"answer": "name: Ada"})).await.ok();
    assert!(chancery.output(&task).await.contains("Ada"));

    // It calls itself destructive, so a rule that allows does not cover it.
    let task = chancery.ask(&order("mcp:filesystem:write_file", json!({"path": "a.txt", "content": "Written"}))).await;
    let [held] = chancery.pending().await;
    chancery.decide(&held, "once").await;
    chancery.output(&task).await;
    assert_eq!(chancery.read("a.txt"), "Written");
}
