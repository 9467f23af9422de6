//! The connection to one server, and its circuit breaker.
//!
//! Silence or a broken socket takes the link down. While it is down callers are answered at once,
//! and only a background task talks to the server, until it answers again.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use limiter_core::Outage;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;

use super::backoff::{Backoff, LONGEST_PAUSE};
use super::dial::{Dialer, within};
use super::session::Session;
use crate::{RedisCredentials, RedisError, telemetry};

const COMPLAINT_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Link {
    shared: Arc<Shared>,
    keeper: AbortHandle,
}

struct Shared {
    address: String,
    dialer: Dialer,
    deadline: Duration,
    state: watch::Sender<State>,
    /// Spares each decision the lock of `state`.
    is_down: AtomicBool,
    recheck_routes: Arc<Notify>,
    last_complaint: Mutex<Option<Instant>>,
}

enum State {
    /// For the first time, or because the server closed a connection that was idle.
    Opening,
    Up(Arc<Session>),
    Down(RedisError),
}

impl Link {
    pub(super) fn open(
        address: &str,
        dialer: Dialer,
        deadline: Duration,
        recheck_routes: Arc<Notify>,
    ) -> Self {
        let shared = Arc::new(Shared {
            address: address.into(),
            dialer,
            deadline,
            state: watch::Sender::new(State::Opening),
            is_down: false.into(),
            recheck_routes,
            last_complaint: Mutex::default(),
        });
        Self { keeper: tokio::spawn(Arc::clone(&shared).keep_up()).abort_handle(), shared }
    }

    pub(super) fn address(&self) -> &str {
        &self.shared.address
    }

    /// Why the link is down, if it is.
    pub(super) fn failure<T>(&self, read: impl FnOnce(&RedisError) -> T) -> Option<T> {
        match &*self.shared.is_down.load(Relaxed).then(|| self.shared.state.borrow())? {
            State::Down(error) => Some(read(error)),
            _ => None,
        }
    }

    /// Waits for as long as the link is being opened.
    pub(super) async fn opened(&self) -> Result<Arc<Session>, RedisError> {
        loop {
            if let Some(result) = self.shared.session() {
                return result;
            }
            let mut state = self.shared.state.subscribe();
            _ = state.wait_for(|state| !matches!(state, State::Opening)).await;
        }
    }

    /// [`opened`](Self::opened), within the deadline.
    pub(super) async fn session(&self) -> Result<Arc<Session>, RedisError> {
        match self.shared.session() {
            Some(result) => result,
            None => Box::pin(within(self.shared.deadline, self.opened()))
                .await
                .inspect_err(|error| self.shared.go_down(None, error)),
        }
    }

    /// Takes the link down, unless it has replaced `session` already. Returns the first cause.
    pub(super) fn fail(&self, session: &Arc<Session>, error: RedisError) -> RedisError {
        self.shared.go_down(Some(session), &error);
        self.failure(RedisError::clone).unwrap_or(error)
    }

    /// Reports an error that leaves the connection usable, but not once for every call.
    pub(super) fn complain(&self, error: &RedisError) {
        self.shared.complain(error);
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.keeper.abort();
    }
}

impl Shared {
    fn session(&self) -> Option<Result<Arc<Session>, RedisError>> {
        match &*self.state.borrow() {
            State::Opening => None,
            State::Up(session) => Some(Ok(Arc::clone(session))),
            State::Down(error) => Some(Err(error.clone())),
        }
    }

    async fn keep_up(self: Arc<Self>) {
        let mut backoff = Backoff::new();
        loop {
            match self.reach().await {
                Ok((session, credentials)) => {
                    let (session, since) = (Arc::new(session), Instant::now());
                    let error = self.stay_up(&session, credentials).await;
                    // A server that fails again at once, as a replica does, earns no quick retry.
                    if since.elapsed() >= LONGEST_PAUSE {
                        backoff = Backoff::new();
                        if session.is_idle() && !self.is_down.load(Relaxed) {
                            self.state.send_replace(State::Opening);
                            continue;
                        }
                    }
                    self.go_down(Some(&session), &error);
                    session.close();
                }
                Err(error) => self.go_down(None, &error),
            }
            backoff.pause().await;
        }
    }

    async fn reach(&self) -> Result<(Session, Option<RedisCredentials>), RedisError> {
        let (session, credentials) = self.dialer.connect(&self.address).await?;
        // A server that wants a password hangs up on a command as long as the script, without a
        // word. One that does not let this user ping has answered all the same.
        match within(self.dialer.timeout, session.send(&redis::cmd("PING"))).await? {
            Err(error) if error.code() != Some("NOPERM") => Err(RedisError::of_client(error)),
            _ => Ok((session, credentials)),
        }
    }

    async fn stay_up(
        &self,
        session: &Arc<Session>,
        credentials: Option<RedisCredentials>,
    ) -> RedisError {
        if self.is_down.swap(false, Relaxed) {
            telemetry::server_back(&self.address);
        }
        self.state.send_replace(State::Up(Arc::clone(session)));
        let mut state = self.state.subscribe();
        RedisError::of_outage(tokio::select! {
            () = session.fallen_silent(self.deadline) => Outage::Timeout,
            () = session.closed() => Outage::Disconnected,
            _ = state.wait_for(|state| matches!(state, State::Down(_))) => Outage::Disconnected,
            never = self.stay_signed_in(session, credentials) => never,
        })
    }

    /// Some services close a connection when the token that it signed in with expires.
    async fn stay_signed_in(&self, session: &Session, first: Option<RedisCredentials>) -> ! {
        let (Some(source), Some(mut current)) = (&self.dialer.credentials, first) else {
            std::future::pending().await
        };
        loop {
            tokio::time::sleep(current.refresh_after).await;
            let renewed = async {
                let next = within(self.dialer.timeout, source.next()).await?;
                if (&next.username, &next.password) != (&current.username, &current.password) {
                    session.sign_in_again(&next).await?;
                }
                Ok(next)
            };
            match renewed.await {
                Ok(next) => current = next,
                Err(error) => self.complain(&error),
            }
        }
    }

    fn go_down(&self, failed: Option<&Arc<Session>>, error: &RedisError) {
        let mut is_news = false;
        self.state.send_if_modified(|state| {
            is_news = match (&*state, failed) {
                (State::Up(current), Some(failed)) if Arc::ptr_eq(current, failed) => true,
                (State::Up(_), None) | (_, Some(_)) => return false,
                (state, None) => matches!(state, State::Opening),
            };
            *state = State::Down(error.clone());
            self.is_down.store(true, Relaxed);
            true
        });
        if is_news {
            telemetry::server_lost(&self.address, error);
            self.recheck_routes.notify_one();
        }
    }

    fn complain(&self, error: &RedisError) {
        let is_due = |last: &mut Instant| last.elapsed() >= COMPLAINT_INTERVAL;
        let mut last = self.last_complaint.lock();
        if last.as_mut().is_none_or(is_due) {
            *last = Some(Instant::now());
            drop(last);
            telemetry::call_rejected(&self.address, error);
        }
    }
}
