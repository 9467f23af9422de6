//! A web service behind rate limits that come from a TOML policy.
//!
//! ```text
//! cargo run -p limiters --all-features --example server -- 127.0.0.1:3000
//! curl -i 127.0.0.1:3000                                  # 5 a minute per address
//! curl -i 127.0.0.1:3000 -H 'x-api-key: demo-pro'         # or demo-free
//! curl -i 127.0.0.1:3000/login -d 'user=alice&password=wonderland'
//! ```

mod app;

use std::error::Error;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

/// Serves a small API behind rate limits.
#[derive(Parser)]
struct Arguments {
    /// Where to listen
    #[arg(default_value = "127.0.0.1:3000")]
    address: SocketAddr,
    /// A TOML file to use in place of the built-in policy.toml; changes to it apply live
    #[arg(long)]
    policy: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = serve(Arguments::parse()).await.inspect_err(|error| eprintln!("{error}"));
    if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn serve(arguments: Arguments) -> Result<(), Box<dyn Error>> {
    let text = arguments.policy.as_deref().map_or(Ok(app::DEFAULT_POLICY.into()), read)?;
    let (app, limits) = app::build(&toml::from_str(&text)?).await?;
    if let Some(file) = arguments.policy {
        tokio::spawn(follow(file, text, limits));
    }
    let listener = tokio::net::TcpListener::bind(arguments.address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

fn read(file: &Path) -> Result<String, String> {
    std::fs::read_to_string(file).map_err(|error| format!("{}: {error}", file.display()))
}

/// Applies each change to the file. One that cannot be used is reported, and changes nothing.
async fn follow(file: PathBuf, text: String, limits: app::Limits) {
    let mut seen = Ok(text);
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let latest = read(&file);
        if latest == seen {
            continue;
        }
        seen = latest.clone();
        let applied = async {
            let config = toml::from_str(&latest?).map_err(|error| error.to_string())?;
            limits.apply(&config).await.map_err(|error| error.to_string())
        };
        match applied.await {
            Ok(()) => println!("applied {}", file.display()),
            Err(error) => eprintln!("{error}"),
        }
    }
}
