//! Tasks, approvals and questions, over HTTP.

use schemas::{
    SessionId,
    permissions::Approval,
    questions::Question,
    task::{Task, TaskStatus},
};
use serde_json::json;

use crate::{Account, Response, eventually};

impl Account {
    /// Starts a task in a new session, and returns once it is stored.
    pub async fn submit(&self, prompt: &str) -> Task {
        self.post("/v1/tasks", json!({"prompt": prompt})).await.parse()
    }

    pub async fn submit_in(&self, session: &SessionId, prompt: &str) -> Task {
        self.post("/v1/tasks", json!({"prompt": prompt, "session_id": session})).await.parse()
    }

    /// Starts a task in a new session, and returns once it has ended or needs a person.
    pub async fn ask(&self, prompt: &str) -> Task {
        self.settled(&self.submit(prompt).await).await
    }

    pub async fn ask_in(&self, session: &SessionId, prompt: &str) -> Task {
        self.settled(&self.submit_in(session, prompt).await).await
    }

    /// The task as it is now.
    pub async fn task(&self, task: &Task) -> Task {
        self.get(&format!("/v1/tasks/{}", task.id)).await.parse()
    }

    /// Waits until the task has ended or needs a person.
    pub async fn settled(&self, task: &Task) -> Task {
        self.watch(task, "end or need a person", TaskStatus::is_at_rest).await
    }

    /// Waits until the task has ended, in whichever way.
    pub async fn finished(&self, task: &Task) -> Task {
        self.watch(task, "end", TaskStatus::has_ended).await
    }

    /// Waits until the task has ended, requires that it completed, and returns its answer.
    pub async fn output(&self, task: &Task) -> String {
        let task = self.finished(task).await;
        assert_eq!(task.status, TaskStatus::Completed, "{task:?}");
        task.output.expect("a completed task has an output")
    }

    /// Waits for a status, and fails at once if the task ends with another.
    pub async fn reaches(&self, task: &Task, wanted: TaskStatus) -> Task {
        let task = self.watch(task, &format!("be {wanted}"), |status| status == wanted || status.has_ended()).await;
        assert_eq!(task.status, wanted, "{task:?}");
        task
    }

    /// The sum of a metric's series that have `label`, such as `scope="org"`.
    pub async fn metric(&self, name: &str, label: &str) -> f64 {
        let text = self.get("/metrics").await.text;
        let series = text.lines().filter(|line| line.starts_with(name) && line.contains(label));
        series.filter_map(|line| line.rsplit(' ').next()).map(|value| value.parse::<f64>().expect("a number")).sum()
    }

    pub async fn cancel(&self, task: &Task) -> Response {
        self.post(&format!("/v1/tasks/{}/cancel", task.id), json!({})).await
    }

    /// Waits until exactly `N` approvals are pending: `let [first, second] = chancery.pending().await`.
    pub async fn pending<const N: usize>(&self) -> [Approval; N] {
        let probe = async || self.items("/v1/approvals?status=pending").await.try_into().ok();
        eventually(&format!("{N} pending approvals"), probe).await
    }

    /// Waits until exactly `N` questions are pending.
    pub async fn asked<const N: usize>(&self) -> [Question; N] {
        let probe = async || self.items("/v1/questions?status=pending").await.try_into().ok();
        eventually(&format!("{N} pending questions"), probe).await
    }

    /// Decides `once`, `session`, `always` or `deny`, and requires that the decision is taken.
    pub async fn decide(&self, approval: &Approval, decision: &str) -> Approval {
        self.post(&format!("/v1/approvals/{}", approval.id), json!({"decision": decision})).await.parse()
    }

    async fn watch(&self, task: &Task, goal: &str, reached: impl Fn(TaskStatus) -> bool) -> Task {
        let probe = async || {
            let response = self.get(&format!("/v1/tasks/{}", task.id)).await;
            // 503 means that a service is restarting, which a client waits out.
            (response.status != 503).then(|| response.parse::<Task>()).filter(|task| reached(task.status))
        };
        eventually(&format!("task {} to {goal}", task.id), probe).await
    }
}
