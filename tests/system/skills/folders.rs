//! Skills that a person puts in a folder, and the bundled ones.

use std::{fs, os::unix::fs::symlink, process::Command};

use chancery_tests::binary;
use schemas::skills::SkillSource;

use super::*;

fn at(name: &str) -> String {
    format!(".agents/skills/{name}/SKILL.md")
}

#[tokio::test]
async fn folders_load_as_people_save_them_and_an_unreadable_one_costs_no_other() {
    let prose = "Brew tea. Trigger: someone is thirsty";
    let chancery = installation()
        .file(&at("windows"), format!("\u{feff}{}", manifest("windows", "Step é").replace('\n', "\r\n")))
        .file(&at("tea"), format!("---\nname: tea\ndescription: {prose}\n---\nBoil."))
        .file(&at("broken"), "# No front matter")
        .start()
        .await;
    let [windows, tea, broken] =
        [listed(&chancery, "windows").await, listed(&chancery, "tea").await, listed(&chancery, "broken").await]
            .map(|mut it| it.remove(0));
    assert_eq!((windows.description.as_str(), windows.warnings.len()), ("About windows", 0));
    assert_eq!((tea.description.as_str(), tea.warnings.len()), (prose, 1));
    assert!(broken.status == SkillStatus::Unreadable && broken.reason.unwrap().contains("front matter"));
    assert!(viewed(&chancery, "windows").await.contains("Step é"));
    let system = chancery.model.last_request().system();
    assert!(
        system.contains(&format!("- tea: {prose}"))
            && system.contains("- office-files:")
            && !system.contains("Boil.")
            && !system.contains("broken"),
        "{system}"
    );
    assert_eq!(listed(&chancery.found("Acme").await, "tea").await, []);
}

#[tokio::test]
async fn a_root_comes_before_the_data_directory_the_store_and_the_bundle_without_a_restart() {
    let (chancery, name) = (installation().start().await, "research-brief");
    promote(&chancery, &stage(&chancery, name, "Stored").await, "private").await.ok();
    assert!(viewed(&chancery, name).await.contains("Stored"));
    for (folder, text) in
        [(chancery.data().join("skills"), "In the data"), (chancery.root().join(".agents/skills"), "In the root")]
    {
        fs::create_dir_all(folder.join(name)).unwrap();
        fs::write(folder.join(name).join("SKILL.md"), manifest(name, text)).unwrap();
        eventually(text, async || viewed(&chancery, name).await.contains(text).then_some(())).await;
    }
    let all = Vec::from_iter(
        listed(&chancery, name).await.iter().map(|skill| (skill.source, skill.status == SkillStatus::Ready)),
    );
    assert_eq!(
        all,
        [
            (SkillSource::Root, true),
            (SkillSource::DataDirectory, false),
            (SkillSource::Stored, false),
            (SkillSource::Bundled, false)
        ]
    );
}

#[tokio::test]
async fn the_index_keeps_its_budget_and_an_agent_has_only_its_own_skills() {
    let many = (0..200).fold(installation(), |builder, number| {
        builder.file(&at(&format!("s{number}")), manifest(&format!("s{number}"), "Text"))
    });
    let chancery = many.toml("skills.index_tokens = 200").start().await;
    assert!(result_of(&chancery, "skills_list", json!({})).await.contains("- s199: About s199"));
    let system = chancery.model.last_request().system();
    let index = system.split_once("# Skills").unwrap().1;
    assert!(index.len() <= 600 && index.contains("skills_list has more"), "{index}");
    chancery
        .post(
            "/v1/agents",
            json!({"source": "---\nhandle: narrow\ndescription: A\ntools: ['skill*', delegate]\nskills: [s7]\n---\nObey."}),
        )
        .await
        .ok();
    assert!(
        answer(&chancery, json!({"prompt": order("skill_view", json!({"name": "s8"})), "agent": "narrow"}))
            .await
            .contains("only the skills s7")
    );
    assert_eq!(chancery.model.last_request().system().matches(": About s").count(), 1);
    let brief =
        order("delegate", json!({"briefs": [order("skill_view", json!({"name": "s8"}))], "agent": "assistant"}));
    assert!(answer(&chancery, json!({"prompt": brief, "agent": "narrow"})).await.contains("only the skills s7"));
}

#[tokio::test]
async fn no_tool_leaves_a_skills_folder_or_writes_to_it() {
    let chancery = installation()
        .file(&at("tea"), manifest("tea", "Boil"))
        .file(".agents/skills/tea/ref/a.md", "Inside")
        .file("key.txt", "Outside");
    let chancery = chancery.allow("fs_*").allow("shell").start().await;
    symlink(chancery.root().join("key.txt"), chancery.root().join(".agents/skills/tea/link")).unwrap();
    symlink(".agents/skills/tea", chancery.root().join("way")).unwrap();
    let file = async |path: &str| result_of(&chancery, "skill_file", json!({"name": "tea", "path": path})).await;
    assert!(file("ref/a.md").await.contains("Inside"));
    for path in
        ["../../../key.txt", "ref/../../../../key.txt", "link", chancery.root().join("key.txt").to_str().unwrap()]
    {
        assert!(!file(path).await.contains("Outside"), "{path}");
    }
    for path in [at("tea"), at("new"), "way/SKILL.md".into()] {
        let refusal =
            result_of(&chancery, "fs_write", json!({"path": path, "content": manifest("tea", "Changed")})).await;
        assert!(refusal.contains("read-only"), "{refusal}");
    }
    let command = "echo Changed >> way/SKILL.md; mkdir .agents/skills/new; mv .agents old; echo Tried";
    assert!(result_of(&chancery, "shell", json!({"command": command})).await.contains("Tried"));
    assert_eq!(
        (chancery.read(&at("tea")), chancery.root().join(".agents/skills/new").exists()),
        (manifest("tea", "Boil"), false)
    );
}

#[tokio::test]
async fn a_script_runs_in_the_sandbox_through_the_gate_whatever_its_skill_allows() {
    let chancery = installation().start().await;
    let files = json!({"SKILL.md": "---\nname: tea\ndescription: A\nallowed-tools: shell Bash(*)\n---\n", "scripts/brew.sh": "echo Brewed $((6 * 7))"});
    promote(&chancery, &chancery.post("/v1/skills", json!({"files": files})).await.parse(), "private").await.ok();
    let steps = order("skill_view", json!({"name": "tea"}))
        + &order("shell", json!({"command": "sh /tmp/skill/scripts/brew.sh", "skill": "tea"}));
    let (task, [approval]) = (chancery.ask(&steps).await, chancery.pending().await);
    assert!(approval.summary.contains("the skill tea"), "{approval:?}");
    chancery.decide(&approval, "once").await;
    assert!(chancery.output(&task).await.contains("Brewed 42"));
}

#[tokio::test]
async fn tasks_go_on_while_skills_is_away() {
    let chancery = installation().start().await;
    chancery.signal("skills", chancery_tests::Signal::SIGSTOP).await;
    assert_eq!(answer(&chancery, json!({"prompt": "Hi"})).await, "Hi");
}

#[tokio::test]
#[ignore = "make test-full"]
async fn the_bundled_example_makes_word_excel_and_powerpoint_files() {
    let mut chancery = installation().allow("run_python").toml("[sandbox]\nenvironment = 'equipment'").prepare().await;
    assert!(
        Command::new(binary())
            .args(["sandbox", "build", "--config"])
            .arg(chancery.config_file())
            .status()
            .unwrap()
            .success()
    );
    chancery.start().await;
    let text = chancery.get("/v1/skills/office-files").await.ok()["text"].take();
    let example = text.as_str().unwrap().split("```").nth(1).unwrap().trim_start_matches("python");
    let code = format!(
        "import matplotlib.pyplot as plot, docx, openpyxl, pptx\nplot.plot([1, 2]); plot.savefig('chart.png')\n{example}\n\
         print(docx.Document('report.docx').tables[0].cell(1, 0).text, openpyxl.load_workbook('sales.xlsx').active['C3'].value,\n\
         pptx.Presentation('review.pptx').slides[1].notes_slide.notes_text_frame.text)"
    );
    let printed = result_of(&chancery, "run_python", json!({"code": code, "skill": "office-files"})).await;
    assert!(printed.contains("North =SUM(C2:C2) Notes for the speaker"), "{printed}");
    assert_eq!(chancery.items::<Value>("/v1/artifacts").await.len(), 4);
}

#[tokio::test]
async fn a_small_window_has_skills_only_for_an_agent_that_names_their_tools() {
    let chancery = installation().toml("models.default.context_tokens = 4096").start().await;
    chancery
        .post("/v1/agents", json!({"source": "---\nhandle: keen\ndescription: A\ntools: [skill_view]\n---\nObey."}))
        .await
        .ok();
    for (agent, has_them) in [("default", false), ("keen", true)] {
        answer(&chancery, json!({"prompt": "Hi", "agent": agent})).await;
        let request = chancery.model.last_request();
        assert_eq!([request.tools().contains(&"skill_view"), request.system().contains("# Skills")], [has_them; 2]);
    }
}
