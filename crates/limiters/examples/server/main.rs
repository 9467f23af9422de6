//! A SaaS API: plans from a database, a limit for each organisation, three exports at a time, login bans
//! and a usage page. `--store` alone moves it between memory, a file and Redis.
//!
//! ```text
//! cargo run --all-features --example server -- --store sqlite:limits.db
//! curl -i 127.0.0.1:3000                                  # 5 a minute for each address
//! curl -i 127.0.0.1:3000 -H 'x-api-key: ann'              # free; bob and cy are on the pro plan
//! curl -i 127.0.0.1:3000/export -H 'x-api-key: bob'       # or /usage
//! curl -i 127.0.0.1:3000/login -d 'user=ann&password=wonderland'
//! ```

mod app;
mod database;

use std::error::Error;
use std::net::SocketAddr;
use std::process::ExitCode;

use clap::Parser;
use limiters::{OnOutage, Proxies, ProxyHeader, Store};

/// Serves a small API behind rate limits.
#[derive(Parser)]
struct Arguments {
    /// Where to listen
    #[arg(default_value = "127.0.0.1:3000")]
    address: SocketAddr,
    /// Where the limits are kept: memory, sqlite:FILE or a Redis URL
    #[arg(long, default_value = "memory")]
    store: String,
    /// A CIDR block of proxies whose X-Forwarded-For is believed
    #[arg(long, value_name = "BLOCK")]
    proxy: Vec<String>,
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = serve(Arguments::parse()).await.inspect_err(|error| eprintln!("{error}"));
    if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn serve(arguments: Arguments) -> Result<(), Box<dyn Error>> {
    let store = Store::open(&arguments.store, OnOutage::Local).await?;
    let app = app::build(&store, Proxies::trusted(ProxyHeader::XForwardedFor, &arguments.proxy)?)?;
    let listener = tokio::net::TcpListener::bind(arguments.address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}
