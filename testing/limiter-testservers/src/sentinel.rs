use crate::server::group_url;
use crate::{Certificates, Program, Server, wait_until};

const SERVICE: &str = "limits";

/// A primary, its replica, and three sentinels that give a silent primary up after a second.
#[derive(Debug)]
pub struct Sentinels {
    /// The first primary, then its replica.
    pub servers: [Server; 2],
    /// The sentinels.
    pub sentinels: [Server; 3],
    certificates: Option<Certificates>,
}

impl Sentinels {
    /// Starts them all, and waits until a failover could succeed.
    pub fn start(program: &Program) -> Self {
        Self::form(program, None)
    }

    /// Like [`start`](Self::start), with TLS ports that ask clients for a certificate. The
    /// sentinels announce 127.0.0.1, though the certificate is only for `localhost`. Each process
    /// keeps a plain port, which is the one that [`Server`]'s methods use.
    pub fn start_tls(program: &Program) -> Self {
        Self::form(program, Some(Certificates::issue("localhost")))
    }

    fn form(program: &Program, certificates: Option<Certificates>) -> Self {
        let tls = certificates.as_ref();
        let primary = Server::start_member(program, "repl-diskless-sync-delay 0", tls);
        let port = primary.announced_port();
        let follow = format!("repl-diskless-sync-delay 0\nreplicaof 127.0.0.1 {port}");
        let replica = Server::start_member(program, &follow, tls);
        replica.wait_until_in_step();
        let config = format!(
            "sentinel monitor {SERVICE} 127.0.0.1 {port} 2\n\
             sentinel down-after-milliseconds {SERVICE} 1000\n\
             sentinel failover-timeout {SERVICE} 3000"
        );
        let sentinels = [(); 3].map(|()| Server::launch(program, &["--sentinel"], &config, tls));
        for sentinel in &sentinels {
            let knows_all = |status: String| status.ends_with("slaves=1,sentinels=3");
            wait_until("the sentinels meet", || sentinel.info("master0").is_some_and(knows_all));
        }
        Self { servers: [primary, replica], sentinels, certificates }
    }

    /// Their `redis+sentinel://` or `rediss+sentinel://` URL.
    pub fn url(&self) -> String {
        format!("{}/{SERVICE}", group_url("sentinel", &self.sentinels))
    }

    /// What a client needs to connect with TLS.
    ///
    /// # Panics
    ///
    /// Unless they came from [`start_tls`](Self::start_tls).
    pub fn certificates(&self) -> &Certificates {
        self.certificates.as_ref().expect("the sentinels were started with TLS")
    }

    /// Has the sentinels promote the replica, though the primary is well.
    pub fn fail_over(&self) {
        let order = || self.sentinels[0].try_run::<()>(&["SENTINEL", "FAILOVER", SERVICE]).is_ok();
        wait_until("a sentinel accepts the failover", order);
    }

    /// Waits until every sentinel names the replica as the primary.
    pub fn wait_for_promotion(&self) {
        let promoted = format!("address=127.0.0.1:{},", self.servers[1].announced_port());
        for sentinel in &self.sentinels {
            let agrees = || sentinel.info("master0").is_some_and(|line| line.contains(&promoted));
            wait_until("the replica is promoted", agrees);
        }
    }
}
