//! The connection to one server, and its circuit breaker.
//!
//! A timeout or a broken socket takes the link down. While it is down callers are answered at once,
//! and only a background task talks to the server, until the script runs there again.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use limiter_core::Outage;
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::dial::{Dialer, within};
use crate::script::{Call, Moment};
use crate::{RedisError, telemetry};

/// Finds a dead connection before a caller does, and keeps an idle one from being closed.
const HEARTBEAT: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Link {
    shared: Arc<Shared>,
    keeper: AbortHandle,
    last_complaint: Mutex<Option<Instant>>,
}

struct Shared {
    address: String,
    state: watch::Sender<State>,
    /// Spares each decision the lock of `state`.
    is_down: AtomicBool,
    recheck_routes: Arc<Notify>,
}

enum State {
    Opening,
    Up(Arc<MultiplexedConnection>),
    Down(RedisError),
}

impl Link {
    pub(super) fn open(
        address: &str,
        dialer: Dialer,
        deadline: Duration,
        recheck_routes: Arc<Notify>,
    ) -> Self {
        let state = watch::Sender::new(State::Opening);
        let shared = Arc::new(Shared {
            address: address.into(),
            state,
            is_down: false.into(),
            recheck_routes,
        });
        let keeper = tokio::spawn(Arc::clone(&shared).keep_up(dialer, deadline)).abort_handle();
        Self { shared, keeper, last_complaint: Mutex::default() }
    }

    pub(super) fn address(&self) -> &str {
        &self.shared.address
    }

    pub(super) fn outage(&self) -> Option<Outage> {
        if !self.shared.is_down.load(Relaxed) {
            return None;
        }
        match &*self.shared.state.borrow() {
            State::Down(error) => Some(error.cause()),
            _ => None,
        }
    }

    /// Waits only while the link is being opened for the first time.
    pub(super) async fn connection(&self) -> Result<Arc<MultiplexedConnection>, RedisError> {
        let settled = |state: &State| match state {
            State::Opening => None,
            State::Up(connection) => Some(Ok(Arc::clone(connection))),
            State::Down(error) => Some(Err(error.clone())),
        };
        loop {
            if let Some(result) = settled(&self.shared.state.borrow()) {
                return result;
            }
            let mut state = self.shared.state.subscribe();
            let _ = state.wait_for(|state| !matches!(state, State::Opening)).await;
        }
    }

    /// Takes the link down, unless it has replaced `connection` already.
    pub(super) fn fail(&self, connection: &Arc<MultiplexedConnection>, error: &RedisError) {
        self.shared.go_down(Some(connection), error);
    }

    /// Reports an error that leaves the connection usable, but not once for every call.
    pub(super) fn complain(&self, error: &RedisError) {
        let is_due = |last: &mut Instant| last.elapsed() >= COMPLAINT_INTERVAL;
        let mut last = self.last_complaint.lock();
        if last.as_mut().is_none_or(is_due) {
            *last = Some(Instant::now());
            drop(last);
            telemetry::call_rejected(self.address(), error);
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.keeper.abort();
    }
}

impl Shared {
    async fn keep_up(self: Arc<Self>, dialer: Dialer, deadline: Duration) {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.reach(&dialer).await {
                Ok(connection) => {
                    let since = Instant::now();
                    self.stay_up(Arc::new(connection), deadline).await;
                    // A server that fails again at once, as a replica does, earns no quick retry.
                    if since.elapsed() >= LONGEST_PAUSE {
                        pause = FIRST_PAUSE;
                    }
                }
                Err(error) => self.go_down(None, &error),
            }
            // A fleet that lost the server together should not come back together.
            sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn reach(&self, dialer: &Dialer) -> Result<MultiplexedConnection, RedisError> {
        let mut connection = dialer.connect(&self.address).await?;
        // A server that wants a password hangs up on a command as long as the script, without a
        // word.
        within(dialer.timeout(), heartbeat().exec_async(&mut connection)).await?;
        let load = Call::default().with_source(Moment::default());
        within(dialer.timeout(), load.exec_async(&mut connection)).await?;
        Ok(connection)
    }

    async fn stay_up(&self, connection: Arc<MultiplexedConnection>, deadline: Duration) {
        if self.is_down.swap(false, Relaxed) {
            telemetry::server_back(&self.address);
        }
        self.state.send_replace(State::Up(Arc::clone(&connection)));
        let (mut state, mut sender) = (self.state.subscribe(), (*connection).clone());
        let is_down = |state: &State| matches!(state, State::Down(_));
        while timeout(HEARTBEAT, state.wait_for(is_down)).await.is_err() {
            if let Err(error) = within(deadline, heartbeat().exec_async(&mut sender)).await {
                self.go_down(Some(&connection), &error);
            }
        }
    }

    fn go_down(&self, failed: Option<&Arc<MultiplexedConnection>>, error: &RedisError) {
        let mut is_news = false;
        self.state.send_if_modified(|state| {
            is_news = match (&*state, failed) {
                (State::Up(current), Some(failed)) if Arc::ptr_eq(current, failed) => true,
                (_, Some(_)) => return false,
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
}

/// The script needs `TIME` anyway, so this asks for no further permission.
fn heartbeat() -> redis::Cmd {
    redis::cmd("TIME")
}
