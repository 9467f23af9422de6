//! Stands in for the rest of the application.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderMap;
use futures::{StreamExt, stream};
use limiters::{FixedWindow, Plan};
use tokio::time::sleep;

pub(crate) struct Account {
    pub(crate) user: &'static str,
    pub(crate) organisation: &'static str,
    pub(crate) plan: Plan,
}

/// Each user, their organisation, their rates and their monthly quota.
const ACCOUNTS: [[&str; 4]; 3] = [
    ["ann", "ann", "10/s, 20/min", "1000/month"],
    ["bob", "acme", "100/s, 600/min", "100_000/month"],
    ["cy", "acme", "100/s, 600/min", "100_000/month"],
];

/// The account whose key the request has. An unknown key earns nothing.
pub(crate) async fn account(headers: &HeaderMap) -> Option<Account> {
    let key = headers.get("x-api-key")?;
    let [user, organisation, rates, monthly] = ACCOUNTS.into_iter().find(|row| key == row[0])?;
    let plan = rates.parse::<Plan>().ok()?.and(FixedWindow::new(monthly.parse().ok()?).aligned());
    Some(Account { user, organisation, plan })
}

#[derive(serde::Deserialize)]
pub(crate) struct Login {
    pub(crate) user: String,
    password: String,
}

impl Login {
    /// As slow as a password's hash.
    pub(crate) async fn is_correct(&self) -> bool {
        sleep(Duration::from_millis(20)).await;
        (self.user.as_str(), self.password.as_str()) == ("ann", "wonderland")
    }
}

/// Ten rows a second, for a minute.
pub(crate) async fn export() -> Body {
    Body::from_stream(stream::iter(1..=600).then(async |row| {
        sleep(Duration::from_millis(100)).await;
        Ok::<_, Infallible>(format!("row {row}\n"))
    }))
}
