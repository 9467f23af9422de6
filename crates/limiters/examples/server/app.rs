//! The service, and all of its rate limiting.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, request::Parts};
use axum::routing::{get, post};
use axum::{Form, Router};
use limiters::*;

use super::database::{self, Login};

#[derive(Clone)]
struct Limits {
    anonymous: PolicyLimiter<ClientKey>,
    users: PolicyLimiter<str>,
    organisations: PolicyLimiter<str>,
    exports: StoreInFlight<str>,
    logins: StoreLockout<str>,
}

pub(crate) fn build(store: &Store, proxies: Proxies) -> Result<Router, ConfigError> {
    let bans = BanRule::new("5/10min".parse()?, Duration::from_secs(900))?;
    let limits = Limits {
        anonymous: store.limiter("anonymous", SlidingLog::new("5/min".parse()?))?,
        users: store.limiter("user", Plan::zero())?,
        organisations: store.limiter("organisation", "150/min".parse::<Plan>()?)?,
        exports: store.in_flight("exports", 3)?,
        logins: store.lockout("login", bans)?,
    };
    // The lockout guards each account, and this stops one address from trying them all.
    let visitors = store.limiter::<IpKey>("visitors", "100/min".parse::<Plan>()?)?;
    let unmetered = Router::new().route("/login", post(login)).route("/usage", get(usage));
    let for_rules = limits.clone();
    let rules = RateLimitLayer::new_async(move |request| rule(for_rules.clone(), request));
    let app = Router::new()
        .route("/", get(async |ClientAddress(client)| format!("Hello, {client}\n")))
        .route("/export", get(database::export))
        .layer(rules.behind(proxies.clone()))
        .merge(unmetered.layer(RateLimitLayer::per_address_with(visitors).behind(proxies)));
    Ok(app.with_state(limits))
}

async fn rule(limits: Limits, request: Arc<Parts>) -> Rule {
    let Some(account) = database::account(&request.headers).await else {
        return Rule::by_address(&limits.anonymous);
    };
    let user = limits.users.key_with(account.user, &account.plan);
    let claim = user.claim(1).and(limits.organisations.key(account.organisation).claim(1));
    match request.uri.path() {
        "/export" => Rule::claim(claim.and(limits.exports.key(account.user).claim(1))),
        _ => Rule::claim(claim),
    }
}

async fn login(
    State(limits): State<Limits>,
    Form(login): Form<Login>,
) -> Result<StatusCode, Refusal> {
    let attempt = limits.logins.attempt(&login.user).await?;
    if !login.is_correct().await {
        return Ok(StatusCode::UNAUTHORIZED);
    }
    attempt.succeed();
    Ok(StatusCode::OK)
}

async fn usage(State(limits): State<Limits>, headers: HeaderMap) -> Result<String, StatusCode> {
    let account = database::account(&headers).await.ok_or(StatusCode::UNAUTHORIZED)?;
    let usage = limits.users.key_with(account.user, &account.plan).usage().await;
    let limits = usage.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?.limits;
    Ok(limits.iter().map(|it| format!("{} left of {}\n", it.remaining, it.quota)).collect())
}
