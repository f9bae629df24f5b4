//! Depth, shares, and the cost of a tree.

use chancery_tests::{Gate, Installation, Reply};
use schemas::{
    Code,
    delegation::Effort,
    timeline::{Timeline, Work},
};
use serde_json::{Value, json};

use super::{delegating, obedient, obey, obey_after, read, requests_for, tree};

async fn timeline(chancery: &Installation, id: impl std::fmt::Display) -> Timeline {
    chancery.get(&format!("/v1/tasks/{id}/timeline")).await.parse()
}

#[tokio::test]
async fn the_depth_is_configured() {
    let mut chancery = obedient().toml("[limits]\nsubagent_depth = 1").start().await;
    let task = chancery.ask(&delegating(&[&delegating(&["too deep"])])).await;
    assert!(chancery.output(&task).await.contains("There is no tool named \"delegate\""));
    assert_eq!(tree(&chancery, &task).await.tasks.len(), 2);

    chancery.configure("[limits]\nsubagent_depth = 0");
    chancery.restart().await;
    assert!(chancery.items::<Value>("/v1/tools").await.iter().all(|tool| tool["name"] != "delegate"));
    assert!(chancery.ask(&delegating(&["a"])).await.children.is_empty());
}

#[tokio::test]
async fn each_child_is_stopped_at_its_share_and_the_parent_is_charged() {
    let limits = "[limits]\nmodel_calls_per_task = 10\ntokens_per_task = 90010\nwork_seconds_per_task = 1200";
    let chancery = obedient().toml(limits).start().await;
    let toiling = |tokens| {
        move |request: &chancery_tests::ModelRequest| match (request.prompt().as_str(), request.tool_results().len()) {
            ("toil", done) => {
                let call = [("fs_glob", json!({"pattern": format!("*.{done}")}))];
                Reply::stream().calls(call).usage(10, tokens).finish("tool_calls")
            }
            (_, 0) => Reply::stream()
                .calls([("delegate", json!({"briefs": ["toil", "toil"]}))])
                .usage(9, 1)
                .finish("tool_calls"),
            _ => obey(request),
        }
    };
    for (tokens, code, calls) in [(1, Code::ModelCallLimit, 3), (20_000, Code::TokenLimit, 2)] {
        chancery.model.set_script(toiling(tokens));
        let parent = chancery.ask(&delegating(&[])).await;
        assert_eq!(chancery.output(&parent).await.matches(&format!("failed\n{code}: ")).count(), 2);
        assert_eq!(parent.spent.unwrap().model_calls, 2 + 2 * calls);
        for id in &parent.children {
            let Timeline { task, share, .. } = timeline(&chancery, id).await;
            assert!(matches!(share, Some(Effort { model_calls: 3, tokens: 30_000, work_ms: ..=400_000 })), "{share:?}");
            assert_eq!((task.usage.model_calls, task.error.unwrap().code), (calls, code));
        }
    }
    assert_eq!(requests_for(&chancery, "toil").len(), 2 * 3 + 2 * 2);

    chancery.model.set_script(obey);
    let starved = chancery.ask(&delegating(&[&delegating(&["a", "b", "c", "d"])])).await;
    assert!(chancery.output(&starved).await.contains("too little to share with 4"));
}

#[tokio::test]
async fn a_child_is_stopped_at_its_share_of_the_time() {
    let chancery = obedient().toml("[limits]\nwork_seconds_per_task = 12").start().await;
    chancery.model.set_script(obey_after(&Gate::new()));
    let parent = chancery.ask(&delegating(&["wait for ever", "a", "b", "c", "d"])).await;
    assert!(chancery.output(&parent).await.contains("## Subagent 1: failed\ntime_limit: "));
    let Timeline { task, share, .. } = timeline(&chancery, &parent.children[0]).await;
    let [share, child, parent] = [share, task.spent, parent.spent].map(|effort| effort.unwrap().work_ms);
    assert!(share <= 2000 && share <= child && child <= parent, "{share} {child} {parent}");
}

#[tokio::test]
async fn the_api_the_command_and_the_page_show_the_tree_with_its_cost() {
    let priced = "[models.default]\nprice = { input = \"1000\", output = \"2000\" }\n[models.spare]\nprovider = 'demo'";
    let chancery = obedient().toml(priced).start().await;
    let root = chancery.ask(&delegating(&[&delegating(&["<b>leaf</b>"]), "beside"])).await;
    let tasks = tree(&chancery, &root).await.tasks;
    let shape = tasks.iter().map(|it| (it.task.depth, it.own.unwrap().calls, it.total.unwrap().calls));
    assert_eq!(Vec::from_iter(shape), [(0, 2, 6), (1, 2, 3), (2, 1, 1), (1, 1, 1)]);
    let total = tasks[0].total.unwrap();
    assert_eq!(json!(total), chancery.get("/v1/spend").await.ok()["total"]);
    assert!(total.known_cost > tasks[0].own.unwrap().known_cost);
    let (middle, leaf) = (&tasks[1].task.id, &tasks[2].task.id);
    let [row] = chancery.items::<Value>(&format!("/v1/usage/calls?task_id={leaf}")).await.try_into().unwrap();
    assert_eq!(row["parent_task_id"], middle.as_str());
    assert_eq!(tree(&chancery, &read(&chancery, middle).await).await.tasks.len(), 2);
    chancery.get("/v1/tasks/absent/tree").await.problem(404, "not_found");

    let steps = timeline(&chancery, &root.id).await.steps;
    assert_eq!(steps[1].work.routing().unwrap().model, "default");
    assert!(matches!(&steps[2].work, Work::Call(call) if call.children == root.children));

    let shown = chancery.cli(&["tasks", "show", root.id.as_str()]).await.ok();
    assert!(shown.contains(&format!("\n  └ {leaf} ")) && shown.contains(&format!("${}", total.known_cost)), "{shown}");
    assert_eq!(chancery.cli(&["tasks", "tree", root.id.as_str(), "--json"]).await.json()["tasks"], json!(tasks));

    let page = chancery.page(&format!("/tasks/{}", root.id)).await.text;
    assert!(page.contains(&format!("href=\"tasks/{leaf}\"")) && page.contains("Cost, with subagents"), "{page}");
    assert!(page.contains("Answered by <code>default</code>") && !page.contains("<b>leaf"), "{page}");
    let page = chancery.page(&format!("/tasks/{leaf}")).await.text;
    assert!(page.contains(&format!("href=\"tasks/{middle}\">Parent task")) && page.contains("Its share"), "{page}");
}

#[tokio::test]
async fn a_subagent_that_finds_the_queue_full_fails_and_holds_nothing_up() {
    let chancery = obedient().toml("[limits]\nconcurrent_tasks = 1\nqueued_tasks = 3").start().await;
    let output = chancery.output(&chancery.submit(&delegating(&["a", "b", "c", "d", "e"])).await).await;
    assert_eq!([": completed\ndid", ": failed\noverloaded"].map(|end| output.matches(end).count()), [2, 3], "{output}");
    chancery.queues_are_empty().await;
}

#[tokio::test]
async fn a_subtree_that_is_cut_off_is_charged_its_whole_share() {
    let gate = Gate::new();
    let chancery = Installation::builder().script(obey_after(&gate)).start().await;
    let root = chancery.submit(&delegating(&[&delegating(&["wait"])])).await;
    gate.reached().await;
    let middle = chancery_tests::eventually("a child", async || chancery.task(&root).await.children.pop()).await;
    chancery.cancel(&read(&chancery, &middle).await).await.ok();
    // Of the 24 calls left, the middle gets 12, makes one, and passes on 5.
    assert_eq!(chancery.finished(&root).await.spent.unwrap().model_calls, 2 + 1 + 5);
}
