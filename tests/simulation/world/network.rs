//! Messages between processes, which may be lost, repeated or late.

use std::time::Duration;

use futures::{StreamExt, channel::mpsc};

use super::{Node, Role};
use crate::witness::Sight;

/// How long a caller hears nothing before it asks again. There are no pulses here, so a slow request is repeated too.
const PATIENCE: Duration = Duration::from_millis(2500);

impl Node {
    /// Starts `handler` on one replica, at most once.
    pub(crate) fn send<F: Future<Output = ()>>(&self, to: Role, handler: impl FnOnce(Self) -> F + 'static) {
        let Some((server, transit)) = self.any(to).zip(self.transit()) else { return };
        server.spawn(async move |server| {
            server.sleep(transit).await;
            handler(server).await;
        });
    }

    /// Asks until a reply comes. Any number of copies may be handled, even after that.
    pub(crate) async fn call<Request: Clone + 'static, Reply: 'static, F: Future<Output = Reply> + 'static>(
        &self,
        to: Role,
        handler: fn(Self, Request) -> F,
        request: Request,
    ) -> Reply {
        let (inbox, mut replies) = mpsc::unbounded();
        loop {
            for _ in 0..self.copies() {
                let (request, inbox) = (request.clone(), inbox.clone());
                self.send(to, async move |server| {
                    let reply = handler(server.clone(), request).await;
                    server.send(Role::Outside, async move |_| drop(inbox.unbounded_send(reply)));
                });
            }
            if let Some(reply) = self.timeout(PATIENCE, replies.next()).await.flatten() {
                return reply;
            }
        }
    }

    pub(crate) fn copies(&self) -> usize {
        if !self.chance(self.weather.get().duplication) {
            return 1;
        }
        self.saw(Sight::MessageDuplicated);
        2
    }

    /// How long a message takes, if it arrives.
    fn transit(&self) -> Option<Duration> {
        if self.chance(self.weather.get().loss) {
            self.saw(Sight::MessageLost);
            None
        } else if self.chance(self.weather.get().delay) {
            self.saw(Sight::MessageDelayed);
            Some(self.millis(200..10_000))
        } else {
            Some(self.millis(1..10))
        }
    }
}
