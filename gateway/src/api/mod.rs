//! The route table. Each module's name is its operations' tag in OpenAPI, and each handler's name is an operation's id.

mod agents;
mod approvals;
mod artifacts;
mod audit;
mod budgets;
mod configuration;
mod containment;
mod dead_letters;
mod effects;
mod embeddings;
mod evaluations;
mod forks;
mod gateways;
mod graph;
mod groups;
mod inbox;
mod keys;
mod knowledge;
mod memories;
mod metrics;
mod models;
mod orgs;
mod outside;
mod people;
mod policies;
mod questions;
mod receipts;
mod schedules;
mod secrets;
mod sessions;
mod sign_in;
mod skills;
mod system;
mod tasks;
mod usage;

use axum::http::Method;

use crate::{openapi::Api, scim};

#[rustfmt::skip]
pub(crate) fn routes() -> Api {
    use {approvals::*, artifacts::*, budgets::*, configuration::*, dead_letters::*, effects::*, metrics::*, questions::*};
    use {embeddings::*, forks::*, models::*, receipts::*, sessions::*, sign_in::*, system::*, tasks::*, usage::*};
    use {agents::*, audit::*, containment::*, groups::*, keys::*, orgs::*, people::*, policies::*, secrets::*};
    use {evaluations::*, gateways::*, graph::*, inbox::*, knowledge::*, memories::*, schedules::*, skills::*};
    use outside::*;

    Api::new()
        .route(Method::POST,   "/v1/tasks",                submit_task,      "Submit a task")
        .route(Method::GET,    "/v1/tasks",                list_tasks,       "List tasks, newest first")
        .route(Method::GET,    "/v1/tasks/{id}",           get_task,         "Read a task, or wait for it")
        .route(Method::POST,   "/v1/tasks/{id}/cancel",    cancel_task,      "Cancel a task")
        .route(Method::GET,    "/v1/tasks/{id}/timeline",  get_timeline,     "Replay a task's steps, with their times")
        .route(Method::GET,    "/v1/tasks/{id}/tree",      get_tree,         "List a task's subagents, with their cost")
        .route(Method::GET,    "/v1/activity",             get_activity,     "Count tasks and their latency over time")
        .route(Method::GET,    "/v1/spend",                get_spend,        "Total tokens and their cost over time")
        .route(Method::GET,    "/v1/usage",                get_usage,        "Total spend by day, model, agent and person")
        .route(Method::GET,    "/v1/usage/calls",          list_model_calls, "List the ledger's model calls, newest first")
        .route(Method::GET,    "/v1/usage/export",         export_usage,     "Export model calls, or their sums, as CSV")
        .route(Method::GET,    "/v1/budgets",              list_budgets,     "List budgets, with what is spent")
        .route(Method::GET,    "/v1/budgets/{id}",         get_budget,       "Read a budget")
        .route(Method::PUT,    "/v1/budgets/{id}",         set_budget,       "Make a budget, or replace its terms")
        .route(Method::DELETE, "/v1/budgets/{id}",         remove_budget,    "Remove a budget")
        .route(Method::GET,    "/v1/sessions",             list_sessions,    "List sessions, most recently used first")
        .route(Method::GET,    "/v1/sessions/{id}",        get_session,      "Read a session with its messages")
        .route(Method::GET,    "/v1/sessions/{id}/events", follow_session,   "Replay a session's events, then follow it")
        .route(Method::POST,   "/v1/sessions/{id}/fork",   fork_session,     "Start a session from another's messages")
        .route(Method::POST,   "/v1/sessions/{id}/retry",  retry_answer,     "Have a prompt answered again")
        .route(Method::GET,    "/v1/sessions/{id}/export", export_session,   "Export a whole conversation")
        .route(Method::POST,   "/v1/artifacts",            upload_artifact,  "Upload a file, for a task to attach")
        .route(Method::GET,    "/v1/artifacts",            list_artifacts,   "List what tasks hold, newest first")
        .route(Method::GET,    "/v1/artifacts/{id}",       get_artifact,     "Read an artifact's name, type and size")
        .route(Method::GET,    "/v1/artifacts/{id}/content", get_content,    "Download an artifact")
        .route(Method::DELETE, "/v1/artifacts/{id}",       delete_artifact,  "Erase an artifact")
        .route(Method::GET,    "/v1/approvals",            list_approvals,   "List approvals, newest first")
        .route(Method::GET,    "/v1/approvals/{id}",       get_approval,     "Read an approval")
        .route(Method::POST,   "/v1/approvals/{id}",       resolve_approval, "Allow or deny a held call")
        .route(Method::POST,   "/v1/approvals/{id}/preview", preview_edit,     "Check an edit of a held call's arguments")
        .route(Method::GET,    "/v1/grants",               list_grants,      "List the grants in force")
        .route(Method::DELETE, "/v1/grants/{id}",          revoke_grant,     "Revoke a grant")
        .route(Method::GET,    "/v1/rules",                list_rules,       "List the configuration's rules")
        .route(Method::POST,   "/v1/rules/{id}/revoke",    revoke_rule,      "Revoke a rule that allows")
        .route(Method::POST,   "/v1/rules/{id}/restore",   restore_rule,     "Put a revoked rule back in force")
        .route(Method::GET,    "/v1/policies",             list_policies,    "List the policies in force")
        .route(Method::GET,    "/v1/policies/{id}",        get_policy,       "Read a policy")
        .route(Method::PUT,    "/v1/policies/{id}",        save_policy,      "Make a policy, or add a version")
        .route(Method::DELETE, "/v1/policies/{id}",        remove_policy,    "Take a policy out of force")
        .route(Method::GET,    "/v1/policies/{id}/versions", list_policy_versions, "List its versions, newest first")
        .route(Method::POST,   "/v1/policy/explain",       explain_call,     "Say which rules decide a call")
        .route(Method::POST,   "/v1/policy/simulate",      simulate_policy,  "Replay past calls under a draft")
        .route(Method::GET,    "/v1/policy/suggestions",   suggest_rules,    "Suggest rules for what is always approved")
        .route(Method::POST,   "/v1/dlp/simulate",         simulate_dlp,     "Pass a text through the DLP rules")
        .route(Method::GET,    "/v1/kill-switches",        list_switches,    "List the kill switches that are on")
        .route(Method::POST,   "/v1/kill-switches",        throw_switch,     "Stop all work in a scope")
        .route(Method::DELETE, "/v1/kill-switches/{id}",   lift_switch,      "Lift a kill switch")
        .route(Method::GET,    "/v1/incidents",            list_incidents,   "List incidents, newest first")
        .route(Method::GET,    "/v1/incidents/{id}",       get_incident,     "Read an incident")
        .route(Method::POST,   "/v1/incidents/{id}/close", close_incident,   "Close an incident, and end its containment")
        .route(Method::POST,   "/v1/erasures",             erase_person,     "Erase a person's content")
        .route(Method::GET,    "/v1/questions",            list_questions,   "List questions, newest first")
        .route(Method::GET,    "/v1/questions/{id}",       get_question,     "Read a question")
        .route(Method::POST,   "/v1/questions/{id}",       answer_question,  "Answer a question")
        .route(Method::GET,    "/v1/effects",              list_effects,     "List effects, newest first")
        .route(Method::GET,    "/v1/effects/{id}",         get_effect,       "Read an effect")
        .route(Method::POST,   "/v1/effects/{id}",         resolve_effect,   "Say what became of an unknown effect")
        .route(Method::GET,    "/v1/dead-letters",         list_letters,     "List dead letters, newest first")
        .route(Method::GET,    "/v1/dead-letters/{id}",    get_letter,       "Read a dead letter")
        .route(Method::POST,   "/v1/dead-letters/{id}/replay",  replay_letter,  "Try a dead letter's work again")
        .route(Method::POST,   "/v1/dead-letters/{id}/discard", discard_letter, "Give a dead letter's work up")
        .route(Method::GET,    "/v1/receipts",             list_receipts,    "List receipts, newest first")
        .route(Method::GET,    "/v1/receipts/verify",      verify_receipts,  "Verify the stored receipts")
        .route(Method::GET,    "/v1/receipts/export",      export_receipts,  "Export receipts and checkpoints")
        .route(Method::GET,    "/v1/receipts/keys",        get_keys,         "Read the keys that verify receipts")
        .route(Method::POST,   "/v1/receipts/keys/{name}/compromise", compromise_key, "Mark a signing key as compromised")
        .route(Method::GET,    "/v1/receipts/checkpoint",  get_checkpoint,   "Sign the heads of all the installation's chains")
        .route(Method::GET,    "/v1/receipts/alarm",       get_alarm,        "Say whether the stored receipts are broken")
        .route(Method::DELETE, "/v1/receipts/alarm",       clear_alarm,      "Clear the alarm, and let calls run again")
        .route(Method::GET,    "/v1/tasks/{id}/proof",     prove_task,       "Export a task's receipts with their content")
        .route(Method::GET,    "/v1/tools",                list_tools,       "List the tools")
        .route(Method::GET,    "/v1/mcp-servers",          list_mcp_servers, "List the MCP servers, and how each is doing")
        .route(Method::PUT,    "/v1/mcp-servers/{id}",     save_mcp_server,  "Add an MCP server, or replace its settings")
        .route(Method::DELETE, "/v1/mcp-servers/{id}",     remove_mcp_server, "Remove an MCP server")
        .route(Method::PUT,    "/v1/mcp-servers/{id}/token", set_mcp_token,    "Store one's own token for it")
        .route(Method::DELETE, "/v1/mcp-servers/{id}/token", erase_mcp_token,  "Erase one's own token, of either kind")
        .route(Method::POST,   "/v1/mcp-servers/{id}/sign-in", begin_mcp_sign_in, "Begin to sign in to it with OAuth")
        .route(Method::PUT,    "/v1/mcp-servers/{id}/sign-in", finish_mcp_sign_in, "Finish that sign-in")
        .route(Method::GET,    "/v1/tool-changes",         list_tool_changes, "List the tools that are held, with their diffs")
        .route(Method::POST,   "/v1/tool-changes/{name}/accept", accept_tool_change, "Offer a held tool as it is now defined")
        .route(Method::GET,    "/v1/workers",              list_workers,     "List the accounts that serve tools")
        .route(Method::POST,   "/v1/workers",              register_worker,  "Say which tools one's account serves")
        .route(Method::DELETE, "/v1/workers/{id}",         remove_worker,    "Forget an account's tools")
        .route(Method::GET,    "/v1/llm/models",           list_named_models, "List the models, with tiers and health")
        .route(Method::POST,   "/v1/embeddings",           embed,            "Turn texts into vectors")
        .route(Method::GET,    "/v1/status",               list_instances,   "List the live service processes")
        .route(Method::GET,    "/v1/queues",               list_queues,      "List the queues, with their depths")
        .route(Method::GET,    "/v1/configuration",        get_configuration, "Read the configuration, without secrets")
        .route(Method::POST,   "/v1/sign-in-links",        issue_link,       "Make a one-time link to the dashboard")
        .route(Method::GET,    "/v1/agents",               list_agents,      "List agents")
        .route(Method::POST,   "/v1/agents",               push_agent,       "Make a file an agent's current version")
        .route(Method::POST,   "/v1/agent-checks",         validate_agent,   "Check an agent's file")
        .route(Method::GET,    "/v1/agents/{name}",        get_agent,        "Read an agent")
        .route(Method::DELETE, "/v1/agents/{name}",        retire_agent,     "Retire an agent")
        .route(Method::GET,    "/v1/agents/{name}/file",   get_agent_file,   "Read one version of an agent")
        .route(Method::GET,    "/v1/agents/{name}/versions", list_versions,    "List an agent's versions, newest first")
        .route(Method::GET,    "/v1/agents/{name}/diff",   diff_agent,       "Compare two versions")
        .route(Method::POST,   "/v1/agents/{name}/rollback", roll_back_agent,  "Make another version the current one")
        .route(Method::POST,   "/v1/agent-versions",       stage_agent,      "Store a version without making it current")
        .route(Method::POST,   "/v1/agents/{name}/promote", promote_agent,    "Make a version current, in a ring")
        .route(Method::GET,    "/v1/skills",               list_skills,      "List the skills from every source")
        .route(Method::POST,   "/v1/skills",               stage_skill,      "Stage a version, from its files")
        .route(Method::POST,   "/v1/skill-archives",       stage_skill_archive, "Stage a version, from a zip or a tar")
        .route(Method::POST,   "/v1/skill-drafts",         learn_skill,      "Have a model draft a version from a session")
        .route(Method::GET,    "/v1/skills/{name}",        get_skill,        "Read a file of the skill that agents use")
        .route(Method::DELETE, "/v1/skills/{name}",        retire_skill,     "Retire a stored skill")
        .route(Method::GET,    "/v1/skills/{name}/versions", list_skill_versions, "List its versions, newest first")
        .route(Method::GET,    "/v1/skills/{name}/review", review_skill,     "Read a version's diff and findings")
        .route(Method::POST,   "/v1/skills/{name}/promote", promote_skill,    "Have agents use the version with a digest")
        .route(Method::POST,   "/v1/skills/{name}/rollback", roll_back_skill,  "Have them use one that was promoted before")
        .route(Method::GET,    "/v1/catalogue",            get_catalogue,    "List what the whole organisation shares")
        .route(Method::GET,    "/v1/evaluation-sets/{name}", get_evaluation_set, "Read an agent's or a skill's cases")
        .route(Method::PUT,    "/v1/evaluation-sets/{name}", save_evaluation_set, "Replace them")
        .route(Method::POST,   "/v1/evaluation-sets/{name}/cases", add_evaluation_case, "Make a case of a past task")
        .route(Method::GET,    "/v1/evaluations",          list_evaluations, "List evaluations, newest first")
        .route(Method::POST,   "/v1/evaluations",          start_evaluation, "Run a set on one version, or on two")
        .route(Method::GET,    "/v1/evaluations/{id}",     get_evaluation,   "Read an evaluation")
        .route(Method::GET,    "/v1/schedules",            list_schedules,   "List schedules, newest first")
        .route(Method::POST,   "/v1/schedules",            add_schedule,     "Make a schedule")
        .route(Method::POST,   "/v1/schedule-previews",    preview_schedule, "Say when a phrase or a timing would fire")
        .route(Method::GET,    "/v1/schedules/{id}",       get_schedule,     "Read a schedule")
        .route(Method::PATCH,  "/v1/schedules/{id}",       change_schedule,  "Change a schedule")
        .route(Method::DELETE, "/v1/schedules/{id}",       remove_schedule,  "Remove a schedule")
        .route(Method::POST,   "/v1/schedules/{id}/pause", pause_schedule,   "Pause a schedule")
        .route(Method::POST,   "/v1/schedules/{id}/resume", resume_schedule,  "Resume a schedule")
        .route(Method::POST,   "/v1/schedules/{id}/secrets", set_hook_secrets, "Read or replace its webhooks' secrets")
        .route(Method::GET,    "/v1/schedules/{id}/grants", list_schedule_grants, "List its grants")
        .route(Method::POST,   "/v1/schedules/{id}/grants", grant_to_schedule, "Let its runs call a tool unasked")
        .route(Method::GET,    "/v1/schedules/{id}/runs",  list_runs,        "List its runs, newest first")
        .route(Method::POST,   "/v1/schedules/{id}/runs",  run_schedule,     "Run it now")
        .route(Method::GET,    "/v1/runs/{id}",            get_run,          "Read a run")
        .route(Method::POST,   "/v1/runs/{id}/retry",      retry_run,        "Have a failed run go on")
        .route(Method::POST,   "/hooks/{id}",              receive_hook,     "Trigger a schedule, with a signature and no key")
        .route(Method::GET,    "/v1/inbox",                list_inbox,       "List one's notices")
        .route(Method::POST,   "/v1/inbox/read",           mark_read,        "Mark one of them, or all, as read")
        .route(Method::GET,    "/v1/gateways",             list_gateways,    "List the chat bots, and how each is doing")
        .route(Method::POST,   "/v1/gateways/{id}/pause",  pause_gateway,    "Have a bot keep what arrives, and do nothing")
        .route(Method::POST,   "/v1/gateways/{id}/resume", resume_gateway,   "Let a paused bot go on")
        .route(Method::POST,   "/v1/pairing-codes",        issue_pairing_code, "Make a code that links one's chat account")
        .route(Method::GET,    "/v1/chat-links",           list_chat_links,  "List the linked chat accounts, newest first")
        .route(Method::PATCH,  "/v1/chat-links/{id}",      change_chat_link, "Have one's inbox sent on to it, or not")
        .route(Method::DELETE, "/v1/chat-links/{id}",      remove_chat_link, "Unlink a chat account")
        .route(Method::POST,   "/hooks/gateways/{id}",     receive_chat_hook, "Take a chat platform's signed webhook")
        .route(Method::GET,    "/v1/memories",             list_memories,    "List one's memories, newest first")
        .route(Method::POST,   "/v1/memories",             add_memory,       "Remember something")
        .route(Method::DELETE, "/v1/memories",             forget_all,       "Forget all of one's private memories")
        .route(Method::GET,    "/v1/memories/search",      search_memories,  "Search memories, and follow the graph")
        .route(Method::GET,    "/v1/memories/export",      export_memories,  "Export one's memories and graph")
        .route(Method::GET,    "/v1/memories/{id}",        get_memory,       "Read a memory")
        .route(Method::PATCH,  "/v1/memories/{id}",        change_memory,    "Edit, accept, archive or restore a memory")
        .route(Method::DELETE, "/v1/memories/{id}",        forget_memory,    "Forget a memory and its earlier versions")
        .route(Method::GET,    "/v1/memory",               get_memory_state, "Say whether one is learned from, and how search stands")
        .route(Method::PUT,    "/v1/memory",               set_learning,     "Turn learning on or off for oneself")
        .route(Method::POST,   "/v1/memory/reindex",       reindex,          "Fill the outside indexes afresh")
        .route(Method::GET,    "/v1/sessions/search",      search_sessions,  "Search the text of conversations")
        .route(Method::GET,    "/v1/graph/edges",          list_edges,       "List the graph's edges, newest first")
        .route(Method::POST,   "/v1/graph/edges",          add_edge,         "Relate two things")
        .route(Method::PATCH,  "/v1/graph/edges/{id}",     change_edge,      "Change an edge's relation")
        .route(Method::DELETE, "/v1/graph/edges/{id}",     remove_edge,      "Remove an edge")
        .route(Method::PATCH,  "/v1/graph/nodes/{id}",     change_node,      "Rename, merge or retype a node")
        .route(Method::GET,    "/v1/collections",          list_collections, "List collections of documents")
        .route(Method::GET,    "/v1/collections/{id}",     get_collection,   "Read a collection")
        .route(Method::PUT,    "/v1/collections/{id}",     save_collection,  "Make a collection, or change its access or label")
        .route(Method::DELETE, "/v1/collections/{id}",     remove_collection, "Erase a collection and its documents")
        .route(Method::GET,    "/v1/collections/{id}/documents", list_documents,   "List its documents, with their status")
        .route(Method::POST,   "/v1/collections/{id}/documents", upload_document,  "Queue a file to be read")
        .route(Method::POST,   "/v1/collections/{id}/urls", add_url,          "Queue a URL to be fetched and read")
        .route(Method::GET,    "/v1/documents/{id}",       get_document,     "Read a document's status")
        .route(Method::DELETE, "/v1/documents/{id}",       remove_document,  "Erase a document")
        .route(Method::GET,    "/v1/documents/{id}/passages", list_passages,    "List its passages, in order")
        .route(Method::GET,    "/v1/passages/{id}",        get_passage,      "Read a cited passage")
        .route(Method::GET,    "/v1/knowledge/search",     search_knowledge, "Search the documents")
        .route(Method::GET,    "/v1/me",                   get_caller,       "Say whose key this is, and what it allows")
        .route(Method::GET,    "/v1/orgs",                 list_orgs,        "List organisations")
        .route(Method::POST,   "/v1/orgs",                 add_org,          "Found an organisation")
        .route(Method::PUT,    "/v1/orgs/{id}/quotas",     set_quotas,       "Replace an organisation's quotas")
        .route(Method::POST,   "/v1/orgs/{id}/owner-key",  reset_org_key,    "Replace an organisation's first key")
        .route(Method::GET,    "/v1/people",               list_people,      "List people and service accounts")
        .route(Method::POST,   "/v1/people",               add_person,       "Add a person or a service account")
        .route(Method::GET,    "/v1/people/{id}",          get_person,       "Read an account")
        .route(Method::PATCH,  "/v1/people/{id}",          change_person,    "Change, disable or enable an account")
        .route(Method::DELETE, "/v1/people/{id}",          remove_person,    "Remove an account")
        .route(Method::POST,   "/v1/people/{id}/invitation", invite_person,    "Make a link that signs a person in")
        .route(Method::GET,    "/v1/teams",                list_teams,       "List teams")
        .route(Method::POST,   "/v1/teams",                add_team,         "Add a team")
        .route(Method::GET,    "/v1/teams/{id}",           get_team,         "Read a team")
        .route(Method::PATCH,  "/v1/teams/{id}",           change_team,      "Change a team or its members")
        .route(Method::DELETE, "/v1/teams/{id}",           remove_team,      "Remove a team")
        .route(Method::GET,    "/v1/workspaces",           list_workspaces,  "List workspaces")
        .route(Method::POST,   "/v1/workspaces",           add_workspace,    "Add a workspace")
        .route(Method::GET,    "/v1/workspaces/{id}",      get_workspace,    "Read a workspace")
        .route(Method::PATCH,  "/v1/workspaces/{id}",      change_workspace, "Change a workspace or its members")
        .route(Method::DELETE, "/v1/workspaces/{id}",      remove_workspace, "Remove a workspace")
        .route(Method::GET,    "/v1/keys",                 list_keys,        "List the API keys in force")
        .route(Method::POST,   "/v1/keys",                 add_key,          "Make an API key")
        .route(Method::DELETE, "/v1/keys/{id}",            revoke_key,       "Revoke an API key")
        .route(Method::GET,    "/v1/provider-keys",        list_provider_keys, "List the models that take an own key")
        .route(Method::PUT,    "/v1/provider-keys/{name}", set_provider_key, "Store the organisation's key for a model")
        .route(Method::DELETE, "/v1/provider-keys/{name}", erase_provider_key, "Erase that key")
        .route(Method::GET,    "/v1/secrets",              list_secrets,     "List the connections that take an own secret")
        .route(Method::PUT,    "/v1/secrets/{name}",       set_secret,       "Store one's own secret for a connection")
        .route(Method::DELETE, "/v1/secrets/{name}",       erase_secret,     "Erase that secret")
        .route(Method::GET,    "/v1/audit",                search_audit,     "Search the audit log, newest first")
        .route(Method::GET,    "/v1/sign-ins",             list_sign_ins,    "List sign-ins and failures, newest first")
        .route(Method::GET,    "/scim/v2/ServiceProviderConfig", scim::get_features, "SCIM: what is supported")
        .route(Method::GET,    "/scim/v2/ResourceTypes",   scim::list_resource_types, "SCIM: the kinds of resource")
        .route(Method::GET,    "/scim/v2/ResourceTypes/{id}", scim::get_resource_type, "SCIM: one kind")
        .route(Method::GET,    "/scim/v2/Schemas/{id}",    scim::get_schema, "SCIM: one kind's attributes")
        .route(Method::GET,    "/scim/v2/Schemas",         scim::list_schemas, "SCIM: their attributes")
        .route(Method::GET,    "/scim/v2/Users",           scim::list_users, "SCIM: list or find people")
        .route(Method::POST,   "/scim/v2/Users",           scim::add_user,   "SCIM: add a person")
        .route(Method::GET,    "/scim/v2/Users/{id}",      scim::get_user,   "SCIM: read a person")
        .route(Method::PUT,    "/scim/v2/Users/{id}",      scim::replace_user, "SCIM: replace a person")
        .route(Method::PATCH,  "/scim/v2/Users/{id}",      scim::patch_user, "SCIM: change or deactivate a person")
        .route(Method::DELETE, "/scim/v2/Users/{id}",      scim::remove_user, "SCIM: remove a person")
        .route(Method::GET,    "/scim/v2/Groups",          scim::list_groups, "SCIM: list or find teams")
        .route(Method::POST,   "/scim/v2/Groups",          scim::add_group,  "SCIM: add a team")
        .route(Method::GET,    "/scim/v2/Groups/{id}",     scim::get_group,  "SCIM: read a team")
        .route(Method::PUT,    "/scim/v2/Groups/{id}",     scim::replace_group, "SCIM: replace a team")
        .route(Method::PATCH,  "/scim/v2/Groups/{id}",     scim::patch_group, "SCIM: change a team or its members")
        .route(Method::DELETE, "/scim/v2/Groups/{id}",     scim::remove_group, "SCIM: remove a team")
        .route(Method::GET,    "/metrics",                 get_metrics,      "Read every service's metrics, or one's")
        .route(Method::GET,    "/healthz",                 check_health,     "Succeeds while the gateway runs")
        .route(Method::GET,    "/readyz",                  check_readiness,  "Succeeds while every service that tasks need answers")
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::json;

    use super::*;

    #[test]
    fn every_versioned_route_needs_a_key_and_names_its_path_parameter() {
        let document = routes().document();
        let mut ids = HashSet::new();
        for (path, methods) in document["paths"].as_object().unwrap() {
            for operation in methods.as_object().unwrap().values() {
                assert_eq!(
                    operation["security"][0]["key"].is_array(),
                    !matches!(path.as_str(), "/healthz" | "/readyz" | "/hooks/{id}" | "/hooks/gateways/{id}"),
                    "{path}"
                );
                let takes_id = operation["parameters"].as_array().unwrap().iter().any(|p| p["in"] == "path");
                assert_eq!(takes_id, path.contains('{'), "{path}");
                assert!(ids.insert(operation["operationId"].as_str().unwrap()), "{path}");
            }
        }
        assert!(ids.contains("submit_task"));
    }

    #[test]
    fn every_reference_resolves() {
        let document = routes().document();
        let text = document.to_string();
        let targets: Vec<_> = text.split(r##""$ref":"#"##).skip(1).filter_map(|rest| rest.split('"').next()).collect();
        assert!(targets.contains(&"/components/schemas/Task"));
        for target in targets {
            assert!(document.pointer(target).is_some(), "{target}");
        }
    }

    #[test]
    fn a_request_requires_just_what_its_handler_does() {
        let document = routes().document();
        let required = |name: &str| &document["components"]["schemas"][name]["required"];
        assert_eq!(required("NewUrl"), &json!(["url"]));
        assert_eq!(required("NewTask"), &json!(["prompt"]));
        for (path, names) in [("/v1/memories/search", ["q"]), ("/v1/tasks/{id}", ["id"])] {
            let parameters = document["paths"][path]["get"]["parameters"].as_array().unwrap().iter();
            let found: Vec<_> = parameters.filter(|it| it["required"] == true).map(|it| &it["name"]).collect();
            assert_eq!(json!(found), json!(names), "{path}");
        }
    }

    #[test]
    fn the_manual_lists_every_route() {
        let manual = include_str!("../../../docs/api.md");
        for (path, methods) in routes().document()["paths"].as_object().unwrap() {
            for method in methods.as_object().unwrap().keys() {
                let route = format!("`{} {path}`", method.to_uppercase());
                assert!(manual.contains(&route), "docs/api.md lacks {route}");
            }
        }
    }
}
