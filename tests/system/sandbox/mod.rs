//! The sandbox, through the `shell` tool of a real installation. Each case aims only at what its test has made.
//! Root runs them as itself and as an ordinary user, with and without a delegated cgroup. Anyone else can only be
//! themselves.

mod caps;
mod endings;
mod hosts;
mod walls;
mod work;

use chancery_tests::{Delegation, Installation, ModelRequest, NOBODY, Process, Reply, call, say, until};
use nix::unistd::Uid;
use schemas::task::Task;
use serde_json::json;

const SMALL_CAPS: &str = "[sandbox]\nenvironment = 'unbuilt'\nmemory_megabytes = 192\nprocesses = 24\n\
    scratch_megabytes = 8\noutput_megabytes = 1\ncpu_percent = 50\n[tools]\ntimeout_seconds = 100";
const ALLOW_SHELL: &str = "[[rules]]\ntool = 'shell'\ndecision = 'allow'\nup_to = 'destructive'";

#[derive(Debug, Clone, Copy, PartialEq)]
enum User {
    Own,
    Ordinary,
    OrdinaryWithCgroup,
}

/// An installation whose model runs each prompt as a command, and answers with the result.
struct Shell {
    chancery: Installation,
    user: User,
    delegation: Option<Delegation>,
}

fn run_the_prompt(request: &ModelRequest) -> Reply {
    match request.tool_results().pop() {
        Some(result) => say(&result),
        None => call("shell", json!({"command": request.prompt()})),
    }
}

fn is_root() -> bool {
    Uid::effective().is_root()
}

impl Shell {
    async fn prepare(user: User) -> Self {
        let builder = Installation::builder().sqlite().script(run_the_prompt).toml(SMALL_CAPS).toml(ALLOW_SHELL);
        let mut chancery = builder.env("OPERATORS_SECRET", "in-the-environment").prepare().await;
        if user != User::Own {
            chancery.hand_to(NOBODY);
        }
        Self { chancery, user, delegation: None }
    }

    async fn start(&mut self) {
        self.chancery.start().await;
        if self.user == User::OrdinaryWithCgroup {
            self.delegation = Some(Delegation::of(self.chancery.supervisor(), NOBODY));
        }
    }

    /// Starts again with `toml` in place of the small caps.
    async fn reconfigure(&mut self, toml: &str) {
        self.chancery.stop().await;
        self.chancery.configure(&format!("{toml}\n{ALLOW_SHELL}"));
        self.start().await;
    }

    async fn run(&self, command: &str) -> String {
        self.chancery.output(&self.chancery.submit(command).await).await
    }

    /// Requires that the model reads each of `expected`.
    async fn check(&self, command: &str, expected: &[&str]) -> String {
        let result = self.run(command).await;
        for text in expected {
            assert!(result.contains(text), "as {:?}, `{command}` lacks {text:?}:\n{result}", self.user);
        }
        result
    }

    /// The layers in the outcome receipt of a new command.
    async fn layers(&self) -> Vec<String> {
        let task = self.chancery.ask("true").await;
        let outcome = self.chancery.verified_export().await.about(&task, "outcome").remove(0);
        serde_json::from_value(outcome["confinement"].clone()).expect("the receipt lists the layers")
    }

    /// Starts a command that goes on with `rest`, and returns its processes: the launcher, init and the others.
    async fn begin(&self, first: &str, rest: &str) -> (Task, Vec<Process>) {
        let mark = self.chancery.root().join("begun");
        let task = self.chancery.submit(&format!("{first}\n: > begun\n{rest}")).await;
        until("the command to begin", || std::fs::remove_file(&mark).is_ok()).await;
        (task, self.chancery.process("tools").await.family().split_off(1))
    }
}

async fn confines(user: User) {
    let mut shell = Shell::prepare(user).await;
    shell.start().await;
    let layers = shell.layers().await;
    let has_cgroup = if is_root() { user != User::Ordinary } else { layers.contains(&"cgroup".into()) };
    let caps = if has_cgroup { "cgroup" } else { "rlimits" };
    assert_eq!(layers, ["namespaces", "network_namespace", caps, "landlock", "seccomp"]);

    work::ordinary_work_succeeds(&shell).await;
    walls::it_has_no_privileges(&shell).await;
    walls::private_files_are_out_of_sight(&shell).await;
    walls::writes_stay_in_the_roots(&shell).await;
    walls::listeners_are_out_of_reach(&shell).await;
    walls::processes_are_out_of_reach(&shell).await;
    walls::system_calls_are_blocked(&shell).await;
    caps::each_cap_is_named(&shell).await;
    caps::cpu_is_capped(&shell, has_cgroup).await;
    endings::nothing_is_left(&shell, has_cgroup).await;
    endings::a_time_out_ends_the_tree(&mut shell).await;
    shell.chancery.stop().await;
}

#[tokio::test]
async fn commands_are_confined_for_whoever_runs_the_tests() {
    confines(User::Own).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn commands_are_confined_for_an_ordinary_user() {
    confines(if is_root() { User::Ordinary } else { User::Own }).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn commands_are_confined_for_an_ordinary_user_with_a_cgroup() {
    confines(if is_root() { User::OrdinaryWithCgroup } else { User::Own }).await;
}
