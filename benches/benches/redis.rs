//! Redis on loopback, beside the usual way: one `EVALSHA` of a plain GCRA script for each decision,
//! on a multiplexed connection. Both sides run on Tokio's default runtime, unless a case says otherwise.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{Either, join_all};
use limitador::AsyncRateLimiter;
use limitador::storage::redis::AsyncRedisStorage;
use limiter_benches::{Bench, in_tasks, inputs};
use limiter_redis::OnOutage::{Deny, Local};
use limiter_redis::{OnOutage, Redis, RedisAlgorithm, RedisLimiter, RedisOptions};
use limiter_testservers::{Cluster, Program, Server};
use limiters::{
    BanRule, Decision, FixedWindow, LeakyBucket, Plan, Quota, SlidingLog, SlidingWindow, Store,
    TokenBucket,
};
use redis::aio::{
    ConnectionLike, ConnectionManager, ConnectionManagerConfig, MultiplexedConnection,
};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, IntoConnectionInfo};
use tokio::runtime::{Builder, Runtime};
use trypema::redis::{RedisKey, RedisRateLimiterProvider};
use trypema::{BucketSize, RateLimit, RateLimiterBuilder, WindowSize};

const PATIENCE: Duration = Duration::from_secs(10);
const TASKS: u64 = 256;
const MANY_KEYS: usize = 100_000;
/// Decisions behind a figure that the server reports: enough to meet each key twice.
const COUNTED: u64 = 200_000;
/// At one permit a second no key expires during a run, and with this burst none is refused.
const ROOMY: u64 = 1_000_000_000;

/// Returns what we do: the verdict, the permits left, and the time to the reset or the retry.
const PLAIN_SCRIPT: &str = "
    local time = redis.call('TIME')
    local now, interval, burst = time[1] * 1e6 + time[2], tonumber(ARGV[1]), tonumber(ARGV[2])
    local level = math.max((tonumber(redis.call('GET', KEYS[1])) or 0) - now, 0) + interval
    local room = burst * interval - level
    if room < 0 then return {0, 0, -room} end
    redis.call('SET', KEYS[1], now + level, 'PX', string.format('%d', level / 1000 + 1))
    return {1, math.floor(room / interval), level}";

fn main() {
    let (mut bench, runtime) = (Bench::from_env(), Runtime::new().unwrap());
    let load = |tasks, keys| Load {
        runtime: &runtime,
        tasks,
        keys: inputs::names(keys).into(),
        on_outage: Deny,
    };
    let one_thread = Builder::new_current_thread().enable_all().build().unwrap();
    for (name, runtime, tasks, keys, burst, on_outage, goal) in [
        ("100,000 keys, 256 tasks", &runtime, TASKS, MANY_KEYS, ROOMY, Deny, 2.5),
        ("100,000 keys, 256 tasks, Local", &runtime, TASKS, MANY_KEYS, ROOMY, Local, 2.5),
        ("100,000 keys, 256 tasks on one thread", &one_thread, TASKS, MANY_KEYS, ROOMY, Deny, 2.5),
        ("one hot key, 256 tasks", &runtime, TASKS, 1, ROOMY, Deny, 10.0),
        ("one hot key, 256 tasks, Local", &runtime, TASKS, 1, ROOMY, Local, 10.0),
        ("one hot key, 256 tasks on one thread", &one_thread, TASKS, 1, ROOMY, Deny, 10.0),
        ("a flood on a refused key, 256 tasks", &runtime, TASKS, 1, 1, Deny, 20.0),
        ("a lone caller", &runtime, 1, 1_000, ROOMY, Deny, 0.9),
    ] {
        bench.case(&format!("Redis: {name}"), |case| {
            let (server, load) =
                (Server::start(), Load { runtime, on_outage, ..load(tasks, keys) });
            case.ours(load.ours(&server.url(), bucket(burst)));
            case.peer("plain script", goal, load.plain(load.connect(&server), burst, &["plain"]));
        });
    }
    bench.case("Redis: 100,000 keys, 256 tasks, sliding windows", |case| {
        let (server, load) = (Server::start(), load(TASKS, MANY_KEYS));
        let quota = Quota::new(ROOMY, Duration::from_secs(60)).unwrap();
        case.ours(load.ours(&server.url(), SlidingWindow::new(quota)));
        case.peer("trypema, exact", 2.0, load.trypema(&server));
    });
    bench.case("Redis: 100,000 keys, 256 tasks, fixed windows", |case| {
        let (server, load) = (Server::start(), load(TASKS, MANY_KEYS));
        let quota = Quota::new(ROOMY, Duration::from_secs(60)).unwrap();
        case.ours(load.ours(&server.url(), FixedWindow::new(quota)));
        case.peer("limitador", 2.0, load.limitador(&server));
    });
    for (name, keys, goal) in [("100,000 keys", MANY_KEYS, 5.0), ("one hot key", 1, 5.0)] {
        bench.case(&format!("Redis: a plan of three limits, {name}"), |case| {
            let (server, load) = (Server::start(), load(TASKS, keys));
            let limit = |seconds| {
                let quota = Quota::new(1, Duration::from_secs(seconds)).unwrap();
                TokenBucket::new(quota).burst(ROOMY / 10).unwrap()
            };
            let store = Store::over(load.redis(&server.url()).engine().clone(), Deny);
            let limiter = store
                .limiter::<str>("bench", Plan::from(limit(1)).and(limit(2)).and(limit(3)))
                .unwrap();
            case.ours(load.routine(move |key| {
                let decision = limiter.try_acquire(key);
                async move { by_redis(decision.await) }
            }));
            case.peer(
                "three plain scripts",
                goal,
                load.plain(load.connect(&server), ROOMY, &["a", "b", "c"]),
            );
        });
    }

    let hourly = Quota::new(ROOMY, Duration::from_secs(3_600)).unwrap();
    let leaky = LeakyBucket::new("1/s".parse().unwrap()).capacity(ROOMY).unwrap();
    let bans = BanRule::new("5/min".parse().unwrap(), Duration::from_secs(60)).unwrap();
    let many = || load(TASKS, MANY_KEYS);
    server_costs(&mut bench, &many());
    alone(&mut bench, "LeakyBucket", many, leaky);
    alone(&mut bench, "FixedWindow", many, FixedWindow::new(hourly));
    alone(&mut bench, "SlidingWindow", many, SlidingWindow::new(hourly));
    alone(&mut bench, "SlidingLog", many, SlidingLog::new(hourly));
    alone(&mut bench, "BanRule", many, bans);

    bench.case("Redis: receipt, reserve and settle", |case| {
        let (server, load) = (Server::start(), many());
        let limiter = load.limiter(&server.url(), bucket(ROOMY));
        case.ours(load.routine(move |key| {
            let claim = limiter.key(key).claim(4);
            async move { claim.try_reserve().await.unwrap().settle(2).await.unwrap() }
        }));
    });
    bench.case("Redis: acquire with a permit free, one hot key", |case| {
        let (server, load) = (Server::start(), load(TASKS, 1));
        let limiter = load.limiter(&server.url(), bucket(ROOMY));
        case.ours(load.routine(move |key| {
            let decision = limiter.acquire(key);
            async move { by_redis(decision.await) }
        }));
    });
    bench.case("Redis: two limits combined", |case| {
        let (server, load) = (Server::start(), many());
        let limiter = load.limiter(&server.url(), bucket(ROOMY));
        case.ours(load.routine(move |key| {
            let claim = limiter.key(key).claim(1).and(limiter.key("global").claim(1));
            async move { by_redis(claim.try_acquire().await) }
        }));
    });
    for (name, keys) in [("100,000 keys", MANY_KEYS), ("one hot key", 1)] {
        bench.case(&format!("Redis: Cluster of three, {name}"), |case| {
            let cluster = Cluster::start(Program::find());
            let load = load(TASKS, keys);
            case.ours(load.ours(&cluster.url(), bucket(ROOMY)));
            case.peer(
                "plain script",
                None,
                load.plain(load.connect_to_all(&cluster), ROOMY, &["plain"]),
            );
        });
    }
}

fn bucket(burst: u64) -> TokenBucket {
    TokenBucket::new("1/s".parse().unwrap()).burst(burst).unwrap()
}

fn alone<'a>(
    bench: &mut Bench,
    name: &str,
    load: impl Fn() -> Load<'a>,
    rule: impl RedisAlgorithm,
) {
    bench.case(&format!("Redis: {name}, 100,000 keys"), |case| {
        let server = Server::start();
        case.ours(load().ours(&server.url(), rule.clone()));
    });
    bench.case(&format!("Redis: one run of the script, {name}"), |case| {
        let server = Server::start();
        load().ours(&server.url(), rule)(COUNTED);
        let stats = server.info("cmdstat_evalsha").unwrap();
        let mean_micros: f64 = stats.split(['=', ',']).nth(5).unwrap().parse().unwrap();
        case.figure("ours", 1e6, mean_micros * 1e3);
    });
}

/// The servers' processor time for a decision, which is what sizes a deployment.
fn server_costs(bench: &mut Bench, load: &Load<'_>) {
    fn cost(servers: &[Server], mut routine: impl FnMut(u64) -> Duration) -> f64 {
        let seconds = |server: &Server, field| server.info(field).unwrap().parse::<f64>().unwrap();
        let cpu = |server| seconds(server, "used_cpu_user") + seconds(server, "used_cpu_sys");
        let before: f64 = servers.iter().map(cpu).sum();
        routine(COUNTED);
        (servers.iter().map(cpu).sum::<f64>() - before) * 1e9 / COUNTED as f64
    }
    bench.case("Redis: server CPU, one server", |case| {
        let servers = [Server::start()];
        case.figure("ours", None, cost(&servers, load.ours(&servers[0].url(), bucket(ROOMY))));
        let plain = load.plain(load.connect(&servers[0]), ROOMY, &["plain"]);
        case.figure("plain script", None, cost(&servers, plain));
    });
    bench.case("Redis: server CPU, Cluster of three", |case| {
        let cluster = Cluster::start(Program::find());
        case.figure("ours", None, cost(&cluster.members, load.ours(&cluster.url(), bucket(ROOMY))));
        let plain = load.plain(load.connect_to_all(&cluster), ROOMY, &["plain"]);
        case.figure("plain script", 1.5, cost(&cluster.members, plain));
    });
}

fn client(server: &Server) -> redis::Client {
    let no_delay = TcpSettings::default().set_nodelay(true);
    redis::Client::open(server.url().into_connection_info().unwrap().set_tcp_settings(no_delay))
        .unwrap()
}

/// A decision that an outage made would be fast for the wrong reason.
fn by_redis(decision: Decision) -> Decision {
    assert_eq!(decision.map_or_else(|denied| denied.degraded(), |ok| ok.degraded()), None);
    decision
}

/// Tasks that share out the decisions, and go round the keys.
struct Load<'a> {
    runtime: &'a Runtime,
    tasks: u64,
    keys: Arc<[String]>,
    on_outage: OnOutage,
}

impl Load<'_> {
    fn redis(&self, url: &str) -> Redis {
        let options = RedisOptions::new().deadline(PATIENCE);
        self.runtime.block_on(Redis::connect_with(url, options)).unwrap()
    }

    fn limiter<A: RedisAlgorithm>(&self, url: &str, rule: A) -> RedisLimiter<A> {
        RedisLimiter::new(&self.redis(url), "bench", rule, self.on_outage).unwrap()
    }

    fn ours(&self, url: &str, rule: impl RedisAlgorithm) -> impl FnMut(u64) -> Duration {
        let limiter = self.limiter(url, rule);
        self.routine(move |key| {
            let decision = limiter.try_acquire(key);
            async move { by_redis(decision.await) }
        })
    }

    fn connect(&self, server: &Server) -> MultiplexedConnection {
        let config = AsyncConnectionConfig::new().set_response_timeout(Some(PATIENCE));
        self.runtime
            .block_on(client(server).get_multiplexed_async_connection_with_config(&config))
            .unwrap()
    }

    fn connect_to_all(&self, cluster: &Cluster) -> ClusterConnection {
        let client = ClusterClient::builder(cluster.members.iter().map(Server::url));
        let client = client
            .tcp_settings(TcpSettings::default().set_nodelay(true))
            .response_timeout(PATIENCE);
        self.runtime.block_on(client.build().unwrap().get_async_connection()).unwrap()
    }

    /// A script for each of `limits`, all sent at once.
    fn plain(
        &self,
        mut connection: impl ConnectionLike + Clone + Send + Sync + 'static,
        burst: u64,
        limits: &'static [&str],
    ) -> impl FnMut(u64) -> Duration {
        let load = redis::cmd("SCRIPT").arg("LOAD").arg(PLAIN_SCRIPT).clone();
        let hash: String = self.runtime.block_on(load.query_async(&mut connection)).unwrap();
        self.routine(move |key| {
            let call = |limit| {
                let (mut connection, mut call) = (connection.clone(), redis::cmd("EVALSHA"));
                call.arg(&hash).arg(1).arg(format!("{limit}:{key}")).arg(1_000_000).arg(burst);
                async move { call.query_async::<(bool, u64, u64)>(&mut connection).await.unwrap() }
            };
            match limits {
                [only] => Either::Left(call(only).map(drop)),
                _ => Either::Right(join_all(limits.iter().map(call)).map(drop)),
            }
        })
    }

    fn manager(&self, server: &Server) -> ConnectionManager {
        let config = ConnectionManagerConfig::new().set_response_timeout(Some(PATIENCE));
        self.runtime.block_on(client(server).get_connection_manager_with_config(config)).unwrap()
    }

    fn limitador(&self, server: &Server) -> impl FnMut(u64) -> Duration {
        let storage = AsyncRedisStorage::from_provider(Arc::new(self.manager(server)));
        let limiter = Arc::new(AsyncRateLimiter::new_with_storage(Box::new(storage)));
        let limit =
            limitador::limit::Limit::new("bench", ROOMY, 60, [], ["user".try_into().unwrap()]);
        let namespace = limit.namespace().clone();
        limiter.add_limit(limit);
        self.routine(move |key| {
            let (limiter, namespace) = (Arc::clone(&limiter), namespace.clone());
            let request = HashMap::from([("user".to_owned(), key.to_owned())]);
            async move {
                let result = limiter
                    .check_rate_limited_and_update(&namespace, &request.into(), 1)
                    .await
                    .unwrap();
                assert!(!result.limited && result.counters.len() == 1);
            }
        })
    }

    fn trypema(&self, server: &Server) -> impl FnMut(u64) -> Duration {
        let builder = RedisRateLimiterProvider::builder(self.manager(server));
        let provider = self.runtime.block_on(async {
            let builder = builder.window_size(WindowSize::seconds_or_panic(60));
            builder.bucket_size(BucketSize::seconds_or_panic(6)).build().unwrap()
        });
        let rate = RateLimit::per_minute_or_panic(ROOMY as f64);
        self.routine(move |key| {
            let (provider, key) =
                (Arc::clone(&provider), RedisKey::try_from(key.to_owned()).unwrap());
            async move { provider.absolute().inc(&key, &rate, 1).await.unwrap() }
        })
    }

    fn routine<F: Future + Send>(
        &self,
        decide: impl Fn(&str) -> F + Send + Sync + 'static,
    ) -> impl FnMut(u64) -> Duration {
        in_tasks(self.runtime, self.tasks, Arc::clone(&self.keys), decide)
    }
}
