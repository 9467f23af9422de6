//! A job that may send 1,000 mails in any day, however often it is run: `cron sqlite:limits.db`.

use limiters::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).unwrap_or("sqlite:limits.db".into());
    let store = Store::open(&url, OnOutage::Deny).blocking()?;
    let mails = store.limiter::<str>("mails", SlidingLog::new("1000/day".parse()?))?;
    let allowed = mails.try_acquire("reports").blocking().map_err(|denied| denied.to_string())?;
    println!("Sent. {} more may follow today.", allowed.remaining());
    Ok(())
}
