//! Teams and workspaces, whose routes differ only in name.

use axum::Json;
use schemas::{
    GroupId, Page, PageRequest,
    groups::{AddGroup, ChangeGroup, GetGroup, Group, GroupFields, GroupKind, ListGroups, RemoveGroup},
};

use crate::{
    body::JsonBody,
    caller::Caller,
    failure::Reply,
    params::{Id, Paging, Params},
};

/// A handler's name is its operation's id, so each kind has handlers of its own.
macro_rules! handlers {
    ($kind:expr, $list:ident, $add:ident, $get:ident, $change:ident, $remove:ident) => {
        pub(super) async fn $list(caller: Caller, Params(paging): Params<Paging>) -> Reply<Page<Group>> {
            let window = PageRequest::from(paging).window()?;
            Ok(Json(caller.ask(&ListGroups { kind: $kind, matching: None, window }).await?.into()))
        }

        pub(super) async fn $add(caller: Caller, JsonBody(fields): JsonBody<GroupFields>) -> Reply<Group> {
            caller.relay(&AddGroup { ticket: caller.gateway.ticket(), kind: $kind, fields }).await
        }

        pub(super) async fn $get(caller: Caller, Id(id): Id<GroupId>) -> Reply<Group> {
            caller.relay(&GetGroup { kind: $kind, id }).await
        }

        pub(super) async fn $change(
            caller: Caller,
            Id(id): Id<GroupId>,
            JsonBody(fields): JsonBody<GroupFields>,
        ) -> Reply<Group> {
            caller.relay(&ChangeGroup { kind: $kind, id, fields }).await
        }

        pub(super) async fn $remove(caller: Caller, Id(id): Id<GroupId>) -> Reply<Group> {
            caller.relay(&RemoveGroup { kind: $kind, id }).await
        }
    };
}

handlers!(GroupKind::Team, list_teams, add_team, get_team, change_team, remove_team);
handlers!(GroupKind::Workspace, list_workspaces, add_workspace, get_workspace, change_workspace, remove_workspace);
