use crate::port::Port;
use crate::server::group_url;
use crate::{Certificates, Program, Server, wait_until};

pub(crate) const SLOTS: usize = 16_384;
const PRIMARIES: usize = 3;

/// A Cluster of three primaries, which give a silent member up after a second.
#[derive(Debug)]
pub struct Cluster {
    /// The primaries in the order of their slots, then any members added since.
    pub members: Vec<Server>,
    program: Program,
    bus_ports: Vec<Port>,
    certificates: Option<Certificates>,
    requires_full_coverage: bool,
}

impl Cluster {
    /// Starts the primaries, and waits until each serves its slots. When one is lost, the others
    /// go on serving theirs.
    pub fn start(program: &Program) -> Self {
        Self::form(program, None, false)
    }

    /// Like [`start`](Self::start), but with Redis's default: the loss of a primary stops them all.
    pub fn start_with_full_coverage(program: &Program) -> Self {
        Self::form(program, None, true)
    }

    /// Like [`start`](Self::start), with TLS ports that ask clients for a certificate. The members
    /// announce 127.0.0.1, though their certificate is only for `localhost`. Each keeps a plain
    /// port, which is the one that [`Server`]'s methods use.
    pub fn start_tls(program: &Program) -> Self {
        Self::form(program, Some(Certificates::issue("localhost")), false)
    }

    fn form(
        program: &Program,
        certificates: Option<Certificates>,
        requires_full_coverage: bool,
    ) -> Self {
        let mut cluster = Self {
            members: Vec::new(),
            program: program.clone(),
            bus_ports: Vec::new(),
            certificates,
            requires_full_coverage,
        };
        for index in 0..PRIMARIES {
            let (first, next) = (index * SLOTS / PRIMARIES, (index + 1) * SLOTS / PRIMARIES);
            let member = cluster.launch();
            member.run::<()>(&format!("CLUSTER ADDSLOTSRANGE {first} {}", next - 1));
            member.run::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
        }
        cluster.introduce();
        cluster
    }

    /// Its `redis+cluster://` or `rediss+cluster://` URL, which names the first three members.
    pub fn url(&self) -> String {
        group_url("cluster", &self.members[..PRIMARIES])
    }

    /// What a client needs to connect with TLS.
    ///
    /// # Panics
    ///
    /// Unless it came from [`start_tls`](Self::start_tls).
    pub fn certificates(&self) -> &Certificates {
        self.certificates.as_ref().expect("the cluster was started with TLS")
    }

    /// Adds a primary with no slots, and returns its index.
    pub fn add_primary(&mut self) -> usize {
        self.launch();
        self.introduce();
        self.members.len() - 1
    }

    /// Adds a replica of the member `primary`, and returns its index.
    pub fn add_replica(&mut self, primary: usize) -> usize {
        let replica = self.add_primary();
        self.members[replica].run::<()>(&format!("CLUSTER REPLICATE {}", self.id(primary)));
        self.members[replica].wait_until_in_step();
        self.wait_until_all_say(|nodes| nodes.contains(&format!("slave {}", self.id(primary))));
        replica
    }

    /// The slot of the Redis key `key`, and the member that had it at the start.
    pub fn home_of(&self, key: &[u8]) -> (u16, usize) {
        let slot = self.members[0].try_run(("CLUSTER", "KEYSLOT", key)).expect("it is running");
        (slot, (0..PRIMARIES).filter(|n| n * SLOTS / PRIMARIES <= usize::from(slot)).count() - 1)
    }

    /// Moves `slot` between two members one key at a time, calling `pause` between the stages.
    pub fn migrate(&self, slot: u16, from: usize, to: usize, mut pause: impl FnMut()) {
        let (source, target) = (&self.members[from], &self.members[to]);
        target.run::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", self.id(from)));
        source.run::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", self.id(to)));
        pause();
        let next_key = format!("CLUSTER GETKEYSINSLOT {slot} 1");
        while let Some(key) = source.run::<Vec<Vec<u8>>>(&next_key).pop() {
            let command = ("MIGRATE", "127.0.0.1", target.announced_port(), key, 0, 20_000);
            source.try_run::<()>(command).expect("both are running");
            pause();
        }
        for member in [target, source] {
            member.run::<()>(&format!("CLUSTER SETSLOT {slot} NODE {}", self.id(to)));
        }
        pause();
    }

    fn id(&self, member: usize) -> String {
        self.members[member].run("CLUSTER MYID")
    }

    fn launch(&mut self) -> &Server {
        let bus = Port::free();
        let coverage = if self.requires_full_coverage { "yes" } else { "no" };
        let config = format!(
            "cluster-enabled yes\ncluster-port {}\ncluster-node-timeout 1000\n\
             cluster-require-full-coverage {coverage}\ncluster-allow-replica-migration no\n\
             repl-diskless-sync-delay 0\nrepl-ping-replica-period 1",
            bus.number
        );
        self.bus_ports.push(bus);
        self.members.push(Server::start_member(&self.program, &config, self.certificates.as_ref()));
        &self.members[self.members.len() - 1]
    }

    fn introduce(&self) {
        for (index, member) in self.members.iter().enumerate() {
            for (other, bus) in self.members[..index].iter().zip(&self.bus_ports) {
                member.run::<()>(&format!(
                    "CLUSTER MEET 127.0.0.1 {} {}",
                    other.announced_port(),
                    bus.number
                ));
            }
        }
        self.wait_until_all_say(|nodes| {
            nodes.lines().count() == self.members.len() && !nodes.contains("handshake")
        });
        for member in &self.members {
            wait_until("the cluster is up", || {
                let info: String = member.run("CLUSTER INFO");
                info.contains("cluster_state:ok") && info.contains("cluster_slots_ok:16384")
            });
        }
    }

    fn wait_until_all_say(&self, is_so: impl Fn(&str) -> bool) {
        for member in &self.members {
            wait_until("the members agree", || is_so(&member.run::<String>("CLUSTER NODES")));
        }
    }
}
