use schemas::tools::{InstructionFile, Instructions, MAX_INSTRUCTION_BYTES};
use serde_json::json;

use super::*;
use crate::instructions::load;

fn whole(name: &str, text: &str) -> Option<InstructionFile> {
    Some(InstructionFile { name: name.into(), text: text.into(), cut_from_bytes: None })
}

#[test]
fn a_schema_holds_only_what_a_model_needs() {
    let properties = json!({"path": {"type": "string"}, "content": {"type": "string"}});
    assert_eq!(
        Bench::new().toolbox.find("fs_write").unwrap().spec.parameters,
        json!({"type": "object", "properties": properties, "required": ["path", "content"], "additionalProperties": false})
    );
}

#[tokio::test]
async fn instructions_come_from_the_first_root_or_the_named_file() {
    let bench = Bench::new();
    assert_eq!(load(&bench.files, None).await.unwrap(), Instructions::default());
    bench.put("SOUL.md", "\u{feff}Be brief.\r\n");
    bench.put("AGENTS.md", "Use tabs.");
    bench.put("../../voice.txt", "Be kind.");
    let expected = Instructions {
        workspace: None,
        persona: whole("SOUL.md", "Be brief.\n"),
        project: whole("AGENTS.md", "Use tabs."),
    };
    assert_eq!(load(&bench.files, None).await.unwrap(), expected);
    let named = load(&bench.files, Some(&bench.home.path().join("voice.txt"))).await.unwrap();
    assert_eq!(named.persona, whole("voice.txt", "Be kind."));
}

#[tokio::test]
async fn long_instructions_are_cut_between_characters() {
    let bench = Bench::new();
    for (lead, length) in [("", 6000), ("a", 50_000), ("ab", 50_000)] {
        let text = format!("{lead}{}", "€".repeat(length));
        bench.put("AGENTS.md", &text);
        let file = load(&bench.files, None).await.unwrap().project.unwrap();
        assert_eq!(file.text, schemas::text::prefix(&text, MAX_INSTRUCTION_BYTES));
        assert_eq!(file.cut_from_bytes, Some(text.len() as u64));
    }
    bench.put("AGENTS.md", "\r\n".repeat(MAX_INSTRUCTION_BYTES));
    assert_eq!(
        load(&bench.files, None).await.unwrap().project,
        whole("AGENTS.md", &"\n".repeat(MAX_INSTRUCTION_BYTES))
    );
}

#[tokio::test]
async fn unreadable_instructions_are_explained() {
    let bench = Bench::new();
    bench.put("SOUL.md", b"\xff\xfeh\0i\0");
    nix::unistd::mkfifo(&bench.path("AGENTS.md"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let Instructions { persona, project, .. } = load(&bench.files, None).await.unwrap();
    assert!(persona.unwrap().text.contains("SOUL.md was not loaded, so tell the user: it is not UTF-8 text"));
    assert!(project.unwrap().text.contains("not a regular file"));
}
