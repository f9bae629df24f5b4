//! The table of requests: who serves each, and who may send it. The broker's permissions are generated from it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    ActorId, OrgId, Page, ServiceName, artifact::*, budgets::*, embeddings::*, fork::*, identity::*, letters::*,
    llm::*, models::*, permissions::*, questions::*, receipts::*, session::*, task::Task, timeline::*, tools::*,
    tree::*, usage::*,
};

/// On whose behalf a message is sent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Context {
    pub org: OrgId,
    pub actor: ActorId,
    /// The W3C `traceparent` of the request that began the work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

impl Context {
    pub fn new(org: OrgId, actor: ActorId) -> Self {
        Self { org, actor, traceparent: None }
    }

    /// For work that Chancery does unasked.
    pub fn system(org: OrgId) -> Self {
        Self::new(org, ActorId::system())
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Route {
    pub name: &'static str,
    pub server: ServiceName,
    pub callers: &'static [ServiceName],
}

/// A request. It can arrive more than once, so its handler must be safe to repeat.
pub trait Endpoint: Serialize + DeserializeOwned + Send + Sync + 'static {
    type Reply: Serialize + DeserializeOwned + Send + 'static;
    const ROUTE: Route;
}

/// Something to do for each request's type.
pub trait Visitor {
    fn visit<E: Endpoint>(&mut self);
}

macro_rules! endpoints {
    ($($server:ident { $($name:literal: $request:ty => $reply:ty, from $($caller:ident),+;)* })*) => {
        $($(impl Endpoint for $request {
            type Reply = $reply;
            const ROUTE: Route =
                Route { name: $name, server: ServiceName::$server, callers: &[$(ServiceName::$caller),+] };
        })*)*

        pub const ROUTES: &[Route] = &[$($(<$request>::ROUTE,)*)*];

        pub fn visit_all(visitor: &mut impl Visitor) {
            $($(visitor.visit::<$request>();)*)*
        }

        /// Adds every request and reply to a JSON Schema generator's definitions.
        pub fn define_all(generator: &mut schemars::SchemaGenerator) {
            $($(generator.subschema_for::<$request>(); generator.subschema_for::<$reply>();)*)*
        }
    };
}

endpoints! {
    Identity {
        "authenticate": Authenticate => Principal, from Gateway;
        "reset_owner": ResetOwner => (), from Identity;
        "issue_link": IssueLink => IssuedLink, from Gateway;
        "sign_in": SignIn => SignedIn, from Gateway;
        "sign_out": SignOut => (), from Gateway;
    }
    Session {
        "submit_task": SubmitTask => Task, from Gateway;
        "get_task": GetTask => Task, from Gateway;
        "list_tasks": ListTasks => Page<Task>, from Gateway;
        "browse_tasks": BrowseTasks => Page<TaskRow>, from Gateway;
        "get_timeline": GetTimeline => Timeline, from Gateway;
        "get_branches": GetBranches => Vec<Branch>, from Gateway;
        "get_activity": GetActivity => Activity, from Gateway;
        "cancel_task": CancelTask => Task, from Gateway;
        "get_session": GetSession => SessionSummary, from Gateway;
        "get_transcript": GetTranscript => Transcript, from Gateway;
        "list_sessions": ListSessions => Page<SessionSummary>, from Gateway;
        "fork_session": ForkSession => SessionSummary, from Gateway;
        "retry_answer": RetryAnswer => Task, from Gateway;
        "list_dead_letters": ListDeadLetters => Page<DeadLetter>, from Gateway;
        "get_dead_letter": GetDeadLetter => DeadLetter, from Gateway;
        "replay_dead_letter": ReplayDeadLetter => DeadLetter, from Gateway;
        "discard_dead_letter": DiscardDeadLetter => DeadLetter, from Gateway;
        "report_unsent": ReportUnsent => LetterStatus, from Session, Permissions, Receipts, Identity;
    }
    Llm {
        "complete": Complete => Completion, from Session;
        "get_traits": GetTraits => Traits, from Session;
        "embed": Embed => Embeddings, from Gateway;
        "list_models": ListModels => Page<NamedModel>, from Gateway;
        "get_spend": GetSpend => Spend, from Gateway;
        "list_budgets": ListBudgets => Page<Budget>, from Gateway;
        "get_budget": GetBudget => Budget, from Gateway;
        "set_budget": SetBudget => Budget, from Gateway;
        "remove_budget": RemoveBudget => Budget, from Gateway;
        "get_task_spend": GetTaskSpend => TaskSpend, from Gateway;
        "get_usage": GetUsage => UsageReport, from Gateway;
        "list_model_calls": ListModelCalls => Page<ModelCall>, from Gateway;
    }
    Permissions {
        "decide": Decide => Verdict, from Session;
        "withdraw": Withdraw => (), from Session;
        "get_approval": GetApproval => Approval, from Gateway;
        "list_approvals": ListApprovals => Page<Approval>, from Gateway;
        "resolve_approval": ResolveApproval => Approval, from Gateway;
        "preview_edit": PreviewEdit => EditPreview, from Gateway;
        "list_grants": ListGrants => Page<Grant>, from Gateway;
        "revoke_grant": RevokeGrant => Grant, from Gateway;
        "list_rules": ListRules => Page<Rule>, from Gateway;
        "revoke_rule": RevokeRule => Rule, from Gateway;
        "restore_rule": RestoreRule => Rule, from Gateway;
    }
    Tools {
        "get_catalogue": GetCatalogue => Catalogue, from Session, Permissions, Gateway;
        "get_instructions": GetInstructions => Instructions, from Session;
        "preview_call": PreviewCall => Preview, from Permissions;
        "execute": Execute => Execution, from Session;
        "upload_artifact": UploadArtifact => Artifact, from Gateway;
        "attach_artifacts": AttachArtifacts => Vec<Artifact>, from Session;
        "inherit_artifacts": InheritArtifacts => (), from Session;
        "list_artifacts": ListArtifacts => Page<TaskArtifact>, from Gateway;
        "get_artifact": GetArtifact => Artifact, from Gateway;
        "read_artifact": ReadArtifact => Piece, from Gateway, Session;
        "delete_artifact": DeleteArtifact => (), from Gateway;
    }
    Receipts {
        "record_decision": RecordDecision => Decision, from Permissions;
        "admit": Admit => Admission, from Tools;
        "renew_lease": RenewLease => bool, from Tools;
        "record_outcome": RecordOutcome => (), from Tools;
        "park_call": ParkCall => (), from Tools;
        "record_note": RecordNote => (), from Session, Permissions, Identity;
        "list_effects": ListEffects => Page<Effect>, from Gateway;
        "get_effect": GetEffect => Effect, from Gateway;
        "resolve_effect": ResolveEffect => Effect, from Gateway;
        "list_questions": ListQuestions => Page<Question>, from Gateway;
        "get_question": GetQuestion => Question, from Gateway;
        "answer_question": AnswerQuestion => Question, from Gateway;
        "export_receipts": ExportReceipts => ExportPage, from Gateway;
        "list_receipts": ListReceipts => Page<ReceiptRow>, from Gateway;
        "verify_receipts": VerifyReceipts => Verification, from Gateway;
        "get_keys": GetKeys => PublicKeys, from Gateway;
    }
}
