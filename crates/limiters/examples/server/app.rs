//! The service: anonymous callers, two plans and a login route.

use std::error::Error;
use std::time::Duration;

use axum::extract::State;
use axum::http::{StatusCode, header::RETRY_AFTER};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use limiters::*;
use serde::Deserialize;

pub(crate) const DEFAULT_POLICY: &str = include_str!("policy.toml");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    #[serde(default)]
    proxies: Vec<String>,
    anonymous: Policy,
    free: Policy,
    pro: Policy,
}

#[derive(Clone)]
pub(crate) struct Limits {
    anonymous: PolicyLimiter<ClientKey>,
    free: PolicyLimiter<ClientKey>,
    pro: PolicyLimiter<ClientKey>,
}

impl Limits {
    pub(crate) async fn apply(&self, config: &Config) -> Result<(), PolicyError> {
        self.anonymous.apply(&config.anonymous).await?;
        self.free.apply(&config.free).await?;
        self.pro.apply(&config.pro).await
    }
}

pub(crate) async fn build(config: &Config) -> Result<(Router, Limits), Box<dyn Error>> {
    let limits = Limits {
        anonymous: config.anonymous.build("anonymous").await?,
        free: config.free.build("free").await?,
        pro: config.pro.build("pro").await?,
    };
    let Limits { anonymous, free, pro } = limits.clone();
    let layer = RateLimitLayer::new(move |request| {
        // Stands in for a look-up of the account. An unknown key earns nothing.
        match request.headers.get("x-api-key").and_then(|key| key.to_str().ok()) {
            Some(key @ "demo-free") => Rule::by_key(&free, key),
            Some(key @ "demo-pro") => Rule::by_key(&pro, key).wait(Duration::from_secs(1)),
            _ => Rule::by_address(&anonymous),
        }
    });
    let proxies = Proxies::trusted(ProxyHeader::XForwardedFor, &config.proxies)?;
    let bans = BanRule::new("5/10min".parse()?, Duration::from_secs(900))?
        .growing(2, Duration::from_secs(86_400))?;
    let logins = Router::new().route("/login", post(login)).with_state(Lockout::new(bans));
    let app = Router::new()
        .route("/", get(async |ClientAddress(client)| format!("Hello, {client}\n")))
        .layer(layer.behind(proxies.clone()))
        // The lockout guards each account, and this stops one address from trying them all.
        .merge(logins.layer(RateLimitLayer::per_address("100/min".parse()?).behind(proxies)));
    Ok((app, limits))
}

#[derive(Deserialize)]
struct Login {
    user: String,
    password: String,
}

async fn login(State(lockout): State<Lockout<ClientKey>>, Form(login): Form<Login>) -> Response {
    let attempt = match lockout.attempt(&ClientKey::from(&login.user)) {
        Ok(attempt) => attempt,
        Err(denied) => {
            let seconds = denied.retry_after().unwrap_or_default().as_secs() + 1;
            return (
                StatusCode::TOO_MANY_REQUESTS,
                [(RETRY_AFTER, seconds)],
                "Too many failed logins\n",
            )
                .into_response();
        }
    };
    // Stands in for a slow password hash.
    tokio::time::sleep(Duration::from_millis(20)).await;
    if (login.user.as_str(), login.password.as_str()) != ("alice", "wonderland") {
        return (StatusCode::UNAUTHORIZED, "Wrong user or password\n").into_response();
    }
    attempt.succeed();
    "Welcome\n".into_response()
}
