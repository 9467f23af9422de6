//! The client: all that an application needs.

use std::error::Error;

use limiters::*;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use serde_json::{Value, json};

pub(crate) fn new(store: &Store) -> Result<ClientWithMiddleware, Box<dyn Error>> {
    let requests = store.limiter::<str>("requests", "600/min".parse::<Plan>()?)?;
    let tokens = store.limiter::<str>("tokens", "60_000/min".parse::<Plan>()?)?;
    let calls = store.in_flight::<str>("calls", 8)?;
    let upstream =
        Upstream::new(requests.key("llm")).tokens(tokens.key("llm")).seats(calls.key("llm"));
    let http = reqwest::Client::builder().no_proxy().build()?;
    Ok(ClientBuilder::new(http).with(PaceMiddleware::new(upstream)).build())
}

pub(crate) async fn complete(
    client: &ClientWithMiddleware,
    url: &str,
    priority: i32,
) -> reqwest_middleware::Result<Value> {
    let call = Call::new().cost(400).priority(priority);
    let request = client.post(url).json(&json!({ "prompt": "Hello", "max_tokens": 400 }));
    let response = request.with_extension(call.clone()).send().await?.error_for_status()?;
    let answer: Value = response.json().await?;
    call.settle(answer["usage"]["total_tokens"].as_u64().unwrap_or(400));
    Ok(answer)
}
