//! These run on SQLite, or on the PostgreSQL database that `CHANCERY_TEST_DATABASE_URL` names.

use kit::{sql, sql::Database};
use schemas::{
    ActorId, PageRequest, SessionId, TaskId,
    call::Tier,
    page::PAGE_SIZE,
    permissions::{ApprovalStatus::*, Choice},
};

use super::*;
use crate::{policy::Question, store::MIGRATIONS};

const EXPIRY: Duration = Duration::from_secs(600);

struct Desk {
    database: Database,
    context: Context,
    session: SessionId,
    now: Timestamp,
    _dir: tempfile::TempDir,
}

impl Desk {
    async fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let database = match std::env::var("CHANCERY_TEST_DATABASE_URL") {
            Ok(url) => Database::postgres(&url).await.unwrap(),
            Err(_) => Database::sqlite(&dir.path().join("permissions.sqlite")).await.unwrap(),
        };
        database.migrate(MIGRATIONS).await.unwrap();
        let context = Context::new(OrgId::generate(), ActorId::owner());
        Self { database, context, session: SessionId::generate(), now: Timestamp::now(), _dir: dir }
    }

    fn store(&self) -> Store<'_> {
        Store::new(&self.database, &self.context.org)
    }

    async fn ask(&self, call: &CallId, text: &str) -> Option<ApprovalId> {
        let content = Content { arguments: json!({"content": text}), summary: "Write\0".into(), diff: None };
        let case = Case {
            question: Question {
                requester: ActorId::service_account(),
                routing: Default::default(),
                approved_by: Vec::new(),
                id: id_of(&self.context.org, call),
                session_id: self.session.clone(),
                tool: "fs_write".into(),
                fingerprint: Digest::of(text),
                tier: Tier::Write,
                status: Pending,
                decision: None,
                decided_by: None,
                expires_at: self.now + EXPIRY,
            },
            task_id: TaskId::generate(),
            call_id: call.clone(),
            root: None,
            reason: "It writes.".into(),
            audience: Default::default(),
            workspace: None,
            policy: Digest::of("policy"),
            content_bytes: content.bytes(),
            created_at: self.now,
            ticket: None,
            timers: 0,
            settled: false,
        };
        open(&self.store(), case, &content).await.unwrap().map(|case| case.question.id)
    }

    async fn ask_anew(&self, text: &str) -> ApprovalId {
        self.ask(&CallId::generate(), text).await.unwrap()
    }

    async fn resolve(&self, id: &ApprovalId, decision: Choice, ticket: &str) -> Result<(), Code> {
        let request = ResolveApproval { id: id.clone(), decision, ticket: ticket.into(), arguments: None };
        resolve(&self.store(), &self.context, &request, self.now).await.map_err(|problem| problem.code)
    }

    async fn pages(&self, status: ApprovalStatus) -> Vec<Vec<Approval>> {
        let (mut pages, mut cursor) = (Vec::new(), None);
        loop {
            let page = PageRequest { cursor };
            let filter = ListApprovals { status: Some(status), session_id: Some(self.session.clone()), page };
            let Page { items, next } = list(&self.store(), &filter, self.now).await.unwrap();
            pages.push(items);
            let Some(next) = next else { return pages };
            cursor = Some(next);
        }
    }

    async fn count(&self, status: ApprovalStatus) -> usize {
        self.pages(status).await.concat().len()
    }

    /// The kind of each unsent message, and how many milliseconds from now it is due.
    async fn outbox(&self) -> Vec<String> {
        let mine =
            sql!("SELECT * FROM outbox WHERE name LIKE $1 ORDER BY due_at, name", format!("{}:%", self.context.org));
        let describe = |row: &kit::sql::Row| {
            let wait = row.time("due_at").unwrap().since(self.now).as_millis();
            format!("{}+{wait}", row.text("name").unwrap().split(':').nth(1).unwrap())
        };
        self.database.fetch_all(mine).await.unwrap().iter().map(describe).collect()
    }
}

#[tokio::test]
async fn a_repeated_request_or_decision_changes_nothing() {
    let (desk, call) = (Desk::new().await, CallId::generate());
    let id = desk.ask(&call, "a").await.unwrap();
    assert_eq!(desk.ask(&call, "a").await.as_ref(), Some(&id));
    assert_eq!(desk.outbox().await, ["announce+0", "expiry+600000"]);

    assert_eq!(desk.resolve(&id, Choice::Always, "first").await, Ok(()));
    assert_eq!(desk.resolve(&id, Choice::Always, "first").await, Ok(()));
    assert_eq!(desk.resolve(&id, Choice::Always, "second").await, Err(Code::AlreadyDecided));
    assert_eq!(desk.resolve(&id, Choice::Deny, "first").await, Err(Code::AlreadyDecided));
    assert_eq!(desk.outbox().await, ["announce+0", "announce+0", "grant_created+0", "wake+0"]);
}

#[tokio::test]
async fn of_racing_decisions_exactly_one_stands() {
    let desk = Desk::new().await;
    let id = desk.ask_anew("a").await;
    let (yes, no) = tokio::join!(desk.resolve(&id, Choice::Once, "yes"), desk.resolve(&id, Choice::Deny, "no"));
    assert_eq!(yes.and(no), Err(Code::AlreadyDecided));
    assert_eq!((desk.count(Approved).await, desk.count(Denied).await), (yes.is_ok().into(), no.is_ok().into()));
    assert!(yes.or(no).is_ok());
}

#[tokio::test]
async fn a_request_expires_by_the_clock_alone_and_then_for_good() {
    let (mut desk, call) = (Desk::new().await, CallId::generate());
    let (id, began) = (desk.ask(&call, "a").await.unwrap(), desk.now);
    desk.now = began + EXPIRY;
    assert_eq!((desk.count(Pending).await, desk.count(Expired).await), (0, 1));
    assert_eq!(get(&desk.store(), &id, desk.now).await.unwrap().status, Expired);
    assert_eq!(desk.resolve(&id, Choice::Once, "late").await, Err(Code::AlreadyDecided));

    revisit(&desk.store(), &call, desk.now).await.unwrap();
    desk.now = began;
    assert_eq!(desk.resolve(&id, Choice::Once, "slow clock").await, Err(Code::AlreadyDecided));
}

#[tokio::test]
async fn a_timer_that_fired_early_is_set_again() {
    let (desk, call) = (Desk::new().await, CallId::generate());
    desk.ask(&call, "a").await.unwrap();
    desk.database
        .execute(sql!("DELETE FROM outbox WHERE name LIKE $1", format!("{}:%", desk.context.org)))
        .await
        .unwrap();
    assert_eq!(revisit(&desk.store(), &call, desk.now).await.unwrap().unwrap().question.status, Pending);
    assert_eq!(desk.outbox().await, ["expiry+600001"]);
}

#[tokio::test]
async fn a_withdrawal_leaves_nothing_pending_whichever_comes_first() {
    let desk = Desk::new().await;
    let [early, late, racing] = [(); 3].map(|()| CallId::generate());
    let id = desk.ask(&early, "a").await.unwrap();
    let (store, calls) = (desk.store(), [early, late.clone(), racing.clone()]);
    tokio::join!(withdraw(&store, &calls, desk.now), desk.ask(&racing, "b")).0.unwrap();
    assert_eq!(desk.ask(&late, "c").await, None);
    assert_eq!(desk.count(Pending).await, 0);
    assert_eq!(desk.resolve(&id, Choice::Once, "late").await, Err(Code::AlreadyDecided));
    assert!(desk.outbox().await.iter().all(|message| message == "announce+0"));
}

#[tokio::test]
async fn another_policy_learns_of_a_request_until_it_is_settled() {
    let (desk, call) = (Desk::new().await, CallId::generate());
    let (id, store) = (desk.ask(&call, "a").await.unwrap(), desk.store());
    desk.resolve(&id, Choice::Deny, "no").await.unwrap();
    assert!(store.held_by_another(&Digest::of("policy")).await.unwrap().is_empty());
    assert!(store.held_by_another(&Digest::of("newer")).await.unwrap().contains(&call));
    settle(&store, &id, Denied, desk.now).await.unwrap();
    assert!(store.held_by_another(&Digest::of("newer")).await.unwrap().is_empty());
}

#[tokio::test]
async fn pages_end_by_count_or_by_size_and_lose_nothing() {
    let desk = Desk::new().await;
    for _ in 0..=PAGE_SIZE {
        desk.ask_anew("a").await;
    }
    assert_eq!(desk.pages(Pending).await.iter().map(Vec::len).collect::<Vec<_>>(), [PAGE_SIZE, 1]);

    let (desk, large) = (Desk::new().await, "x".repeat(PAGE_BYTES + 1));
    for _ in 0..2 {
        desk.ask_anew(&large).await;
    }
    let pages = desk.pages(Pending).await;
    assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), [1, 1]);
    assert!(pages[0][0].id != pages[1][0].id && pages[1][0].arguments["content"] == large);
}

#[tokio::test]
async fn one_revocation_ends_leave_that_was_given_twice() {
    let desk = Desk::new().await;
    for choice in [Choice::Always, Choice::Always, Choice::Session, Choice::Session] {
        desk.resolve(&desk.ask_anew("a").await, choice, "yes").await.unwrap();
    }
    let store = desk.store();
    let covering = async |text| {
        store.grants_for(&desk.context, "fs_write", &desk.session, &Digest::of(text), desk.now).await.unwrap()
    };
    assert_eq!((covering("a").await.len(), covering("b").await.len()), (2, 1));

    let always = covering("b").await.remove(0).grant;
    for _ in 0..2 {
        assert_eq!(grants::revoke(&store, &desk.context, &always.id, desk.now).await.as_ref(), Ok(&always));
    }
    assert_eq!(covering("b").await, []);
    assert_eq!(grants::list(&store, &PageRequest::default(), desk.now).await.unwrap().items.len(), 1);
    assert_eq!(desk.outbox().await.iter().filter(|message| *message == "grant_revoked+0").count(), 1);
}

#[tokio::test]
async fn another_organisation_finds_nothing() {
    let mut desk = Desk::new().await;
    let (granted, pending) = (desk.ask_anew("a").await, desk.ask_anew("b").await);
    desk.resolve(&granted, Choice::Always, "yes").await.unwrap();
    let grant = grants::list(&desk.store(), &PageRequest::default(), desk.now).await.unwrap().items.remove(0);

    desk.context.org = OrgId::generate();
    let store = desk.store();
    assert_eq!(desk.count(Pending).await, 0);
    assert_eq!(get(&store, &pending, desk.now).await.unwrap_err().code, Code::NotFound);
    assert_eq!(desk.resolve(&pending, Choice::Once, "yes").await, Err(Code::NotFound));
    assert_eq!(grants::revoke(&store, &desk.context, &grant.id, desk.now).await.unwrap_err().code, Code::NotFound);
    assert_eq!(
        store.grants_for(&desk.context, "fs_write", &desk.session, &Digest::of("a"), desk.now).await,
        Ok(vec![])
    );
}
