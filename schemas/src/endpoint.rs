//! The table of requests: who serves each, who may send it, and what it asks of the person behind it.
//! The broker's permissions are generated from it.

use serde::{Serialize, de::DeserializeOwned};

pub use crate::context::Context;
use crate::{
    Page, ServiceName,
    access::Right,
    agents::*,
    artifact::*,
    audit::*,
    budgets::*,
    containment::*,
    dlp::*,
    embeddings::*,
    erasure::*,
    errand::*,
    evaluations::*,
    evidence::*,
    fork::*,
    gateways::*,
    graph::*,
    groups::*,
    identity::*,
    inbox::*,
    keys::*,
    knowledge::*,
    letters::*,
    llm::*,
    mcp::*,
    memory::*,
    models::*,
    orgs::*,
    outside::*,
    page::Listing,
    people::*,
    permissions::*,
    policy::*,
    questions::*,
    receipts::*,
    schedules::*,
    seat::{ListSeats, Seated},
    secrets::*,
    session::*,
    skills::*,
    task::Task,
    timeline::*,
    tools::*,
    tree::*,
    usage::*,
};

#[derive(Debug, Clone, Copy)]
pub struct Route {
    pub name: &'static str,
    pub server: ServiceName,
    pub callers: &'static [ServiceName],
    /// Checked before the handler runs.
    pub right: Right,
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
    ($($server:ident { $([$right:ident] $name:literal: $request:ty => $reply:ty, from $($caller:ident),+;)* })*) => {
        $($(impl Endpoint for $request {
            type Reply = $reply;
            const ROUTE: Route = Route {
                name: $name,
                server: ServiceName::$server,
                callers: &[$(ServiceName::$caller),+],
                right: Right::$right,
            };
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
        [Any] "authenticate": Authenticate => Principal, from Gateway;
        [Any] "reset_owner": ResetOwner => (), from Identity;
        [Read] "issue_link": IssueLink => IssuedLink, from Gateway;
        [Any] "sign_in": SignIn => SignedIn, from Gateway;
        [Any] "sign_out": SignOut => (), from Gateway;
        [Any] "authenticate_token": AuthenticateToken => Principal, from Gateway;
        [Any] "authenticate_mcp_token": AuthenticateMcpToken => Principal, from Gateway;
        [Any] "list_seats": ListSeats => Vec<Seated>, from Gateway, Tools;
        [Any] "begin_oidc": BeginOidc => String, from Gateway;
        [Any] "finish_oidc": FinishOidc => SignedIn, from Gateway;
        [Any] "get_clearance": GetClearance => Clearance, from Session, Permissions, Memory, Skills, Scheduler, Gateways;
        [Read] "list_sign_ins": ListSignIns => Page<SignInRecord>, from Gateway;
        [Read] "list_orgs": ListOrgs => Page<Org>, from Gateway, Session;
        [Installation] "add_org": AddOrg => Org, from Gateway;
        [Installation] "set_quotas": SetQuotas => Org, from Gateway;
        [Installation] "reset_org_key": ResetOrgKey => Org, from Gateway;
        [Directory] "list_people": ListPeople => Listing<Person>, from Gateway;
        [Directory] "get_person": GetPerson => Person, from Gateway, Session;
        [Provision] "add_person": AddPerson => Person, from Gateway;
        [Provision] "change_person": ChangePerson => Person, from Gateway;
        [Provision] "remove_person": RemovePerson => Person, from Gateway;
        [Any] "enrol_chat_member": EnrolChatMember => crate::ActorId, from Gateways;
        [Admin] "invite": Invite => IssuedLink, from Gateway;
        [Directory] "list_groups": ListGroups => Listing<Group>, from Gateway;
        [Directory] "get_group": GetGroup => Group, from Gateway, Permissions;
        [Provision] "add_group": AddGroup => Group, from Gateway;
        [Provision] "change_group": ChangeGroup => Group, from Gateway;
        [Provision] "remove_group": RemoveGroup => Group, from Gateway;
        [Read] "list_keys": ListKeys => Page<ApiKey>, from Gateway;
        [Account] "add_key": AddKey => ApiKey, from Gateway;
        [Account] "revoke_key": RevokeKey => ApiKey, from Gateway;
    }
    Registry {
        [Read] "validate_agent": ValidateAgent => Validation, from Gateway;
        [Run] "push_agent": PushAgent => Agent, from Gateway;
        [Run] "stage_agent": StageAgent => Agent, from Gateway;
        [Run] "promote_agent": PromoteAgent => Agent, from Gateway;
        [Read] "list_agents": ListAgents => Page<Agent>, from Gateway, Gateways;
        [Read] "get_agent": GetAgent => Agent, from Gateway, Permissions, Skills, Scheduler, Gateways;
        [Read] "list_agent_versions": ListAgentVersions => Page<AgentVersion>, from Gateway;
        [Read] "get_agent_version": GetAgentVersion => AgentVersion, from Gateway, Session;
        [Read] "diff_agent": DiffAgent => AgentDiff, from Gateway;
        [Run] "roll_back_agent": RollBackAgent => Agent, from Gateway;
        [Run] "retire_agent": RetireAgent => Agent, from Gateway;
    }
    Session {
        [Run] "submit_task": SubmitTask => Task, from Gateway, Gateways;
        [Run] "submit_errand": SubmitErrand => Task, from Skills, Scheduler;
        [Run] "submit_call": SubmitCall => Task, from Gateway;
        [Read] "get_task": GetTask => Task, from Gateway, Gateways;
        [Read] "get_tasks": GetTasks => Vec<Task>, from Scheduler;
        [Read] "list_tasks": ListTasks => Page<Task>, from Gateway, Gateways;
        [Read] "browse_tasks": BrowseTasks => Page<TaskRow>, from Gateway;
        [Read] "get_timeline": GetTimeline => Timeline, from Gateway;
        [Read] "get_branches": GetBranches => Vec<Branch>, from Gateway;
        [Read] "get_activity": GetActivity => Activity, from Gateway;
        [Run] "cancel_task": CancelTask => Task, from Gateway, Gateways;
        [Read] "get_session": GetSession => SessionSummary, from Gateway, Gateways;
        [Read] "get_transcript": GetTranscript => Transcript, from Gateway, Skills;
        [Read] "get_task_record": GetTaskRecord => TaskRecord, from Skills;
        [Read] "list_sessions": ListSessions => Page<SessionSummary>, from Gateway, Gateways;
        [Run] "fork_session": ForkSession => SessionSummary, from Gateway;
        [Run] "retry_answer": RetryAnswer => Task, from Gateway, Scheduler;
        [Admin] "erase_person": ErasePerson => Erasure, from Gateway;
        [Audit] "list_dead_letters": ListDeadLetters => Page<DeadLetter>, from Gateway;
        [Audit] "get_dead_letter": GetDeadLetter => DeadLetter, from Gateway;
        [Admin] "replay_dead_letter": ReplayDeadLetter => DeadLetter, from Gateway;
        [Admin] "discard_dead_letter": DiscardDeadLetter => DeadLetter, from Gateway;
        [Any] "report_unsent": ReportUnsent => LetterStatus,
            from Session, Permissions, Receipts, Identity, Registry, Llm, Tools, Memory, Skills, Scheduler, Gateways, Mcp;
    }
    Llm {
        [Any] "complete": Complete => Completion, from Session, Memory, Skills, Scheduler;
        [Any] "get_traits": GetTraits => Traits, from Session, Registry, Scheduler;
        [Run] "embed": Embed => Embeddings, from Gateway, Memory;
        [Read] "list_models": ListModels => Page<NamedModel>, from Gateway;
        [Read] "get_spend": GetSpend => Spend, from Gateway;
        [Read] "list_budgets": ListBudgets => Page<Budget>, from Gateway, Scheduler;
        [Read] "get_budget": GetBudget => Budget, from Gateway;
        [Admin] "set_budget": SetBudget => Budget, from Gateway;
        [Admin] "remove_budget": RemoveBudget => Budget, from Gateway;
        [Read] "get_task_spend": GetTaskSpend => TaskSpend, from Gateway, Skills;
        [Read] "get_usage": GetUsage => UsageReport, from Gateway;
        [Read] "list_model_calls": ListModelCalls => Page<ModelCall>, from Gateway;
        [Audit] "list_provider_keys": ListProviderKeys => Page<SecretSlot>, from Gateway;
        [Admin] "set_provider_key": SetProviderKey => SecretSlot, from Gateway;
    }
    Memory {
        [Run] "add_memory": NewMemory => Memory, from Gateway;
        [Read] "list_memories": ListMemories => Page<Memory>, from Gateway;
        [Read] "get_memory": GetMemory => Memory, from Gateway;
        [Run] "change_memory": ChangeMemory => Memory, from Gateway;
        [Run] "forget": Forget => Forgotten, from Gateway;
        [Read] "search_memories": SearchMemories => Recalled, from Gateway, Tools;
        [Read] "search_turns": SearchTurns => Found<TurnExcerpt>, from Gateway, Tools;
        [Any] "remember": Remember => String, from Tools;
        [Any] "recollect": Recollect => Vec<Memory>, from Session;
        [Any] "read_memories": ReadMemories => Vec<Memory>, from Session;
        [Any] "record_turns": RecordTurns => (), from Session;
        [Any] "count_memories": CountMemories => u64, from Session;
        [Any] "erase_memories": EraseMemories => (), from Session;
        [Read] "get_memory_state": GetMemoryState => MemoryState, from Gateway;
        [Run] "set_learning": SetLearning => MemoryState, from Gateway;
        [Installation] "reindex": Reindex => MemoryState, from Gateway;
        [Run] "add_edge": NewEdge => Edge, from Gateway;
        [Read] "list_edges": ListEdges => Page<Edge>, from Gateway;
        [Run] "change_edge": ChangeEdge => Edge, from Gateway;
        [Run] "remove_edge": RemoveEdge => Edge, from Gateway;
        [Run] "change_node": ChangeNode => Node, from Gateway;
        [Run] "save_collection": SaveCollection => Collection, from Gateway;
        [Read] "list_collections": ListCollections => Page<Collection>, from Gateway;
        [Read] "get_collection": GetCollection => Collection, from Gateway;
        [Run] "remove_collection": RemoveCollection => Collection, from Gateway;
        [Run] "add_document": AddDocument => Document, from Gateway;
        [Read] "list_documents": ListDocuments => Page<Document>, from Gateway;
        [Read] "get_document": GetDocument => Document, from Gateway;
        [Run] "remove_document": RemoveDocument => Document, from Gateway;
        [Read] "list_passages": ListPassages => Page<Passage>, from Gateway;
        [Read] "get_passage": GetPassage => Passage, from Gateway;
        [Read] "search_knowledge": SearchKnowledge => Found<Passage>, from Gateway, Tools;
    }
    Skills {
        [Read] "list_skills": ListSkills => Page<Skill>, from Gateway, Tools;
        [Any] "get_skill_index": GetSkillIndex => String, from Session;
        [Read] "open_skill": OpenSkill => OpenedSkill, from Gateway, Tools;
        [Run] "stage_skill": StageSkill => SkillVersion, from Gateway, Tools;
        [Read] "list_skill_versions": ListSkillVersions => Page<SkillVersion>, from Gateway;
        [Read] "review_skill": ReviewSkill => SkillReview, from Gateway;
        [Approve] "promote_skill": PromoteSkill => Skill, from Gateway;
        [Approve] "roll_back_skill": RollBackSkill => Skill, from Gateway;
        [Run] "retire_skill": RetireSkill => Skill, from Gateway;
        [Read] "get_evaluation_set": GetEvaluationSet => EvaluationSet, from Gateway;
        [Run] "save_evaluation_set": SaveEvaluationSet => EvaluationSet, from Gateway;
        [Run] "add_evaluation_case": AddEvaluationCase => EvaluationCase, from Gateway;
        [Run] "start_evaluation": StartEvaluation => Evaluation, from Gateway;
        [Read] "get_evaluation": GetEvaluation => Evaluation, from Gateway;
        [Read] "list_evaluations": ListEvaluations => Page<Evaluation>, from Gateway;
        [Any] "find_recording": FindRecording => Option<Recording>, from Tools;
        [Any] "has_passed": HasPassed => bool, from Registry;
    }
    Scheduler {
        [Run] "add_schedule": AddSchedule => Schedule, from Gateway, Tools;
        [Read] "list_schedules": ListSchedules => Page<Schedule>, from Gateway;
        [Read] "get_schedule": GetSchedule => Schedule, from Gateway;
        [Run] "change_schedule": ChangeSchedule => Schedule, from Gateway;
        [Run] "set_schedule_status": SetScheduleStatus => Schedule, from Gateway;
        [Run] "preview_schedule": PreviewSchedule => SchedulePreview, from Gateway;
        [Run] "set_schedule_secrets": SetScheduleSecrets => ScheduleSecrets, from Gateway;
        [Approve] "grant_to_schedule": GrantToSchedule => Grant, from Gateway;
        [Run] "run_schedule": RunSchedule => Run, from Gateway;
        [Run] "retry_run": RetryRun => Run, from Gateway;
        [Read] "list_runs": ListRuns => Page<Run>, from Gateway;
        [Read] "get_run": GetRun => Run, from Gateway;
        [Any] "receive_hook": ReceiveHook => HookReceipt, from Gateway;
        [Any] "receive_event": ReceiveEvent => (), from Session;
        [Read] "list_inbox": ListInbox => Page<Notice>, from Gateway, Gateways;
        [Read] "mark_read": MarkRead => Marked, from Gateway;
        [Any] "erase_runs": EraseRuns => (), from Session;
    }
    Gateways {
        [Read] "list_bots": ListBots => Page<Bot>, from Gateway;
        [Admin] "set_bot_paused": SetBotPaused => Bot, from Gateway;
        [Account] "issue_pairing_code": IssuePairingCode => PairingCode, from Gateway;
        [Read] "list_chat_links": ListChatLinks => Page<ChatLink>, from Gateway;
        [Account] "forward_inbox": ForwardInbox => ChatLink, from Gateway;
        [Account] "remove_chat_link": RemoveChatLink => ChatLink, from Gateway;
        [Any] "receive_chat_hook": ReceiveChatHook => ChatHookReply, from Gateway;
        [Any] "check_chat_place": CheckChatPlace => (), from Scheduler;
        [Any] "deliver_to_chat": DeliverToChat => (), from Scheduler;
        [Any] "erase_chats": EraseChats => (), from Session;
    }
    Mcp {
        [Read] "list_mcp_servers": ListMcpServers => Page<McpServer>, from Gateway;
        [Admin] "save_mcp_server": SaveMcpServer => McpServer, from Gateway;
        [Admin] "remove_mcp_server": RemoveMcpServer => McpServer, from Gateway;
        [Run] "set_mcp_token": SetMcpToken => McpServer, from Gateway;
        [Run] "begin_mcp_sign_in": BeginMcpSignIn => McpSignIn, from Gateway;
        [Run] "finish_mcp_sign_in": FinishMcpSignIn => McpServer, from Gateway;
        [Any] "reach_mcp_tool": ReachMcpTool => (), from Tools;
        [Any] "call_mcp_tool": CallMcpTool => McpStep, from Tools;
        [Run] "seal_request_state": SealRequestState => String, from Gateway;
        [Run] "open_request_state": OpenRequestState => HeldCall, from Gateway;
        [Any] "record_mcp_refusal": RecordMcpRefusal => (), from Gateway;
    }
    Permissions {
        [Read] "get_offer": GetOffer => Offer, from Session, Gateway;
        [Any] "decide": Decide => Verdict, from Session;
        [Any] "withdraw": Withdraw => (), from Session;
        [Read] "get_approval": GetApproval => Approval, from Gateway, Gateways;
        [Read] "list_approvals": ListApprovals => Page<Approval>, from Gateway, Scheduler, Gateways;
        [Approve] "resolve_approval": ResolveApproval => Approval, from Gateway;
        [Approve] "resolve_in_chat": ResolveInChat => Approval, from Gateways;
        [Approve] "preview_edit": PreviewEdit => EditPreview, from Gateway;
        [Read] "list_grants": ListGrants => Page<Grant>, from Gateway;
        [Approve] "revoke_grant": RevokeGrant => Grant, from Gateway;
        [Approve] "add_schedule_grant": AddScheduleGrant => Grant, from Scheduler;
        [Read] "schedule_grants": ScheduleGrants => Vec<Grant>, from Scheduler, Gateway;
        [Read] "list_rules": ListRules => Page<Rule>, from Gateway;
        [Admin] "revoke_rule": RevokeRule => Rule, from Gateway;
        [Admin] "restore_rule": RestoreRule => Rule, from Gateway;
        [Audit] "list_policies": ListPolicies => Page<PolicyRow>, from Gateway;
        [Audit] "get_policy": GetPolicy => PolicyRow, from Gateway;
        [Audit] "list_policy_versions": ListPolicyVersions => Page<PolicyRow>, from Gateway;
        [Admin] "save_policy": SavePolicy => SavedPolicy, from Gateway;
        [Admin] "remove_policy": RemovePolicy => PolicyRow, from Gateway;
        [Audit] "explain_call": ExplainCall => Explanation, from Gateway, Scheduler;
        [Audit] "simulate_policy": SimulatePolicy => Simulation, from Gateway;
        [Audit] "suggest_rules": SuggestRules => Page<Suggestion>, from Gateway;
        [Audit] "simulate_dlp": SimulateDlp => DlpTrial, from Gateway;
        [Read] "list_switches": ListSwitches => Page<KillSwitch>, from Gateway;
        [Admin] "throw_switch": ThrowSwitch => KillSwitch, from Gateway;
        [Admin] "lift_switch": LiftSwitch => KillSwitch, from Gateway;
        [Audit] "list_incidents": ListIncidents => Page<Incident>, from Gateway, Scheduler;
        [Audit] "get_incident": GetIncident => Incident, from Gateway;
        [Admin] "close_incident": CloseIncident => Incident, from Gateway;
        [Any] "report_signal": ReportSignal => (), from Session, Llm, Tools;
        [Any] "get_safeguards": GetSafeguards => Option<Safeguards>,
            from Session, Llm, Tools, Memory, Registry, Skills, Scheduler, Gateways;
        [Any] "erase_approvals": EraseApprovals => (), from Session;
    }
    Tools {
        [Read] "get_catalogue": GetCatalogue => Catalogue, from Session, Permissions, Registry, Gateway;
        [Any] "get_instructions": GetInstructions => Instructions, from Session;
        [Any] "survey_folder": SurveyFolder => FolderSurvey, from Scheduler;
        [Any] "preview_call": PreviewCall => Preview, from Permissions;
        [Any] "execute": Execute => Execution, from Session;
        [Run] "upload_artifact": UploadArtifact => Artifact, from Gateway, Gateways;
        [Any] "attach_artifacts": AttachArtifacts => Vec<Artifact>, from Session;
        [Any] "inherit_artifacts": InheritArtifacts => (), from Session;
        [Read] "list_artifacts": ListArtifacts => Page<TaskArtifact>, from Gateway, Gateways;
        [Read] "get_artifact": GetArtifact => Artifact, from Gateway, Gateways;
        [Read] "read_artifact": ReadArtifact => Piece, from Gateway, Session, Gateways;
        [Run] "delete_artifact": DeleteArtifact => (), from Gateway;
        [Any] "erase_artifacts": EraseArtifacts => (), from Session;
        [Read] "list_secrets": ListSecrets => Page<SecretSlot>, from Gateway;
        [Run] "set_secret": SetSecret => SecretSlot, from Gateway;
        [Any] "offer_tools": OfferTools => (), from Mcp;
        [Any] "get_outside_tool": GetOutsideTool => Option<ToolSpec>, from Permissions;
        [Audit] "list_tool_changes": ListToolChanges => Page<ToolChange>, from Gateway;
        [Admin] "accept_tool_change": AcceptToolChange => ToolChange, from Gateway;
        [Run] "register_worker": RegisterWorker => WorkerTerms, from Gateway;
        [Read] "list_workers": ListWorkers => Page<Worker>, from Gateway;
        [Run] "remove_worker": RemoveWorker => Worker, from Gateway;
    }
    Receipts {
        [Any] "record_decision": RecordDecision => Decision, from Permissions;
        [Any] "admit": Admit => Admission, from Tools;
        [Any] "renew_lease": RenewLease => bool, from Tools;
        [Any] "record_outcome": RecordOutcome => (), from Tools;
        [Any] "park_call": ParkCall => (), from Tools;
        [Any] "record_note": RecordNote => (),
            from Session, Permissions, Identity, Registry, Llm, Tools, Memory, Skills, Scheduler, Gateways, Mcp;
        [Read] "list_effects": ListEffects => Page<Effect>, from Gateway;
        [Read] "get_effect": GetEffect => Effect, from Gateway;
        [Approve] "resolve_effect": ResolveEffect => Effect, from Gateway;
        [Read] "list_questions": ListQuestions => Page<Question>, from Gateway, Gateways;
        [Read] "get_question": GetQuestion => Question, from Gateway, Gateways;
        [Run] "answer_question": AnswerQuestion => Question, from Gateway, Gateways;
        [Read] "export_receipts": ExportReceipts => ExportPage, from Gateway;
        [Read] "list_receipts": ListReceipts => Page<ReceiptRow>, from Gateway;
        [Read] "verify_receipts": VerifyReceipts => Verification, from Gateway;
        [Audit] "search_audit": SearchAudit => Page<AuditEntry>, from Gateway;
        [Read] "get_keys": GetKeys => PublicKeys, from Gateway;
        [Installation] "compromise_key": CompromiseKey => PublicKeys, from Gateway;
        [Read] "prove_task": ProveTask => ExportPage, from Gateway;
        [Observe] "checkpoint_installation": CheckpointInstallation => ExportPage, from Gateway;
        [Read] "get_alarm": GetAlarm => AlarmState, from Gateway;
        [Owner] "clear_alarm": ClearAlarm => AlarmState, from Gateway;
        [Any] "raise_epoch": RaiseEpoch => (), from Permissions;
        [Any] "list_past_calls": ListPastCalls => Page<PastCall>, from Permissions;
        [Any] "erase_calls": EraseCalls => (), from Session;
    }
}
