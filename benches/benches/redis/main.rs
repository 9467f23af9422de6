//! Redis on loopback, beside the usual way: one `EVALSHA` of a plain GCRA script for each decision,
//! on a multiplexed connection. Both sides run on Tokio's default runtime, unless a case says otherwise.

mod load;

use std::time::Duration;

use limiter_benches::{Bench, inputs};
use limiter_redis::OnOutage::{Deny, Local};
use limiter_redis::RedisAlgorithm;
use limiter_testservers::{Cluster, Program, Server};
use limiters::{
    BanRule, FixedWindow, LeakyBucket, Plan, Quota, SlidingLog, SlidingWindow, Store, TokenBucket,
};
use tokio::runtime::{Builder, Runtime};

use load::{Load, ROOMY, by_redis};

const TASKS: u64 = 256;
const MANY_KEYS: usize = 100_000;
/// Decisions behind a figure that the server reports: enough to meet each key twice.
const COUNTED: u64 = 200_000;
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
            case.in_turns(load.ours(&server.url(), bucket(burst)))
                .peer("plain script", goal, load.plain(load.connect(&server), burst, &["plain"]))
                .long_if(true)
                .time();
        });
    }
    bench.case("Redis: 100,000 keys, 256 tasks, sliding windows", |case| {
        let (server, load) = (Server::start(), load(TASKS, MANY_KEYS));
        let quota = Quota::new(ROOMY, Duration::from_secs(60)).unwrap();
        case.in_turns(load.ours(&server.url(), SlidingWindow::new(quota)))
            .peer("trypema, exact", 2.0, load.trypema(&server))
            .long_if(true)
            .time();
    });
    bench.case("Redis: 100,000 keys, 256 tasks, fixed windows", |case| {
        let (server, load) = (Server::start(), load(TASKS, MANY_KEYS));
        let quota = Quota::new(ROOMY, Duration::from_secs(60)).unwrap();
        case.in_turns(load.ours(&server.url(), FixedWindow::new(quota)))
            .peer("limitador", 2.0, load.limitador(&server))
            .long_if(true)
            .time();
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
            case.in_turns(load.routine(move |key| {
                let decision = limiter.try_acquire(key);
                async move { by_redis(decision.await) }
            }))
            .peer(
                "three plain scripts",
                goal,
                load.plain(load.connect(&server), ROOMY, &["a", "b", "c"]),
            )
            .long_if(true)
            .time();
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
            case.in_turns(load.ours(&cluster.url(), bucket(ROOMY)))
                .peer(
                    "plain script",
                    None,
                    load.plain(load.connect_to_all(&cluster), ROOMY, &["plain"]),
                )
                .long_if(true)
                .time();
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
