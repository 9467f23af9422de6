use crate::{Program, Server, wait_until};

const SERVICE: &str = "limits";

/// A primary, its replica, and three sentinels that give a silent primary up after a second.
#[derive(Debug)]
pub struct Sentinels {
    /// The first primary, then its replica.
    pub servers: [Server; 2],
    /// The sentinels.
    pub sentinels: [Server; 3],
}

impl Sentinels {
    /// Starts them all, and waits until a failover could succeed.
    pub fn start(program: &Program) -> Self {
        let primary = Server::start_with(program, "repl-diskless-sync-delay 0");
        let follow = format!("repl-diskless-sync-delay 0\nreplicaof 127.0.0.1 {}", primary.port());
        let replica = Server::start_with(program, &follow);
        replica.wait_until_in_step();
        let config = format!(
            "sentinel monitor {SERVICE} 127.0.0.1 {} 2\n\
             sentinel down-after-milliseconds {SERVICE} 1000\n\
             sentinel failover-timeout {SERVICE} 3000",
            primary.port()
        );
        let sentinels = [(); 3].map(|()| Server::launch(program, &["--sentinel"], &config));
        for sentinel in &sentinels {
            let knows_all = |status: String| status.ends_with("slaves=1,sentinels=3");
            wait_until("the sentinels meet", || sentinel.info("master0").is_some_and(knows_all));
        }
        Self { servers: [primary, replica], sentinels }
    }

    /// Their `redis+sentinel://` URL.
    pub fn url(&self) -> String {
        let hosts = self.sentinels.each_ref().map(Server::address).join(",");
        format!("redis+sentinel://{hosts}/{SERVICE}")
    }

    /// Has the sentinels promote the replica, though the primary is well.
    pub fn fail_over(&self) {
        let order = || self.sentinels[0].try_run::<()>(&["SENTINEL", "FAILOVER", SERVICE]).is_ok();
        wait_until("a sentinel accepts the failover", order);
    }

    /// Waits until every sentinel names the replica as the primary.
    pub fn wait_for_promotion(&self) {
        let promoted = format!("address={},", self.servers[1].address());
        for sentinel in &self.sentinels {
            let agrees = || sentinel.info("master0").is_some_and(|line| line.contains(&promoted));
            wait_until("the replica is promoted", agrees);
        }
    }
}
