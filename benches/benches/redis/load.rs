//! The same load on our limiter and on each peer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{Either, join_all};
use limitador::AsyncRateLimiter;
use limitador::storage::redis::AsyncRedisStorage;
use limiter_benches::in_tasks;
use limiter_redis::{OnOutage, Redis, RedisAlgorithm, RedisLimiter, RedisOptions};
use limiter_testservers::{Cluster, Server};
use limiters::Decision;
use redis::aio::{
    ConnectionLike, ConnectionManager, ConnectionManagerConfig, MultiplexedConnection,
};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, IntoConnectionInfo};
use tokio::runtime::Runtime;
use trypema::redis::{RedisKey, RedisRateLimiterProvider};
use trypema::{BucketSize, RateLimit, RateLimiterBuilder, WindowSize};

const PATIENCE: Duration = Duration::from_secs(10);

/// At one permit a second no key expires during a run, and with this burst none is refused.
pub(crate) const ROOMY: u64 = 1_000_000_000;

/// Returns what we do: the verdict, the permits left, and the time to the reset or the retry.
const PLAIN_SCRIPT: &str = "
    local time = redis.call('TIME')
    local now, interval, burst = time[1] * 1e6 + time[2], tonumber(ARGV[1]), tonumber(ARGV[2])
    local level = math.max((tonumber(redis.call('GET', KEYS[1])) or 0) - now, 0) + interval
    local room = burst * interval - level
    if room < 0 then return {0, 0, -room} end
    redis.call('SET', KEYS[1], now + level, 'PX', string.format('%d', level / 1000 + 1))
    return {1, math.floor(room / interval), level}";

fn client(server: &Server) -> redis::Client {
    let no_delay = TcpSettings::default().set_nodelay(true);
    redis::Client::open(server.url().into_connection_info().unwrap().set_tcp_settings(no_delay))
        .unwrap()
}

/// A decision that an outage made would be fast for the wrong reason.
pub(crate) fn by_redis(decision: Decision) -> Decision {
    assert_eq!(decision.map_or_else(|denied| denied.degraded(), |ok| ok.degraded()), None);
    decision
}

/// Tasks that share out the decisions, and go round the keys.
pub(crate) struct Load<'a> {
    pub(crate) runtime: &'a Runtime,
    pub(crate) tasks: u64,
    pub(crate) keys: Arc<[String]>,
    pub(crate) on_outage: OnOutage,
}

impl Load<'_> {
    pub(crate) fn redis(&self, url: &str) -> Redis {
        let options = RedisOptions::new().deadline(PATIENCE);
        self.runtime.block_on(Redis::connect_with(url, options)).unwrap()
    }

    pub(crate) fn limiter<A: RedisAlgorithm>(&self, url: &str, rule: A) -> RedisLimiter<A> {
        RedisLimiter::new(&self.redis(url), "bench", rule, self.on_outage).unwrap()
    }

    pub(crate) fn ours(&self, url: &str, rule: impl RedisAlgorithm) -> impl FnMut(u64) -> Duration {
        let limiter = self.limiter(url, rule);
        self.routine(move |key| {
            let decision = limiter.try_acquire(key);
            async move { by_redis(decision.await) }
        })
    }

    pub(crate) fn connect(&self, server: &Server) -> MultiplexedConnection {
        let config = AsyncConnectionConfig::new().set_response_timeout(Some(PATIENCE));
        self.runtime
            .block_on(client(server).get_multiplexed_async_connection_with_config(&config))
            .unwrap()
    }

    pub(crate) fn connect_to_all(&self, cluster: &Cluster) -> ClusterConnection {
        let client = ClusterClient::builder(cluster.members.iter().map(Server::url));
        let client = client
            .tcp_settings(TcpSettings::default().set_nodelay(true))
            .response_timeout(PATIENCE);
        self.runtime.block_on(client.build().unwrap().get_async_connection()).unwrap()
    }

    /// A script for each of `limits`, all sent at once.
    pub(crate) fn plain(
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

    pub(crate) fn limitador(&self, server: &Server) -> impl FnMut(u64) -> Duration {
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

    pub(crate) fn trypema(&self, server: &Server) -> impl FnMut(u64) -> Duration {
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

    pub(crate) fn routine<F: Future + Send>(
        &self,
        decide: impl Fn(&str) -> F + Send + Sync + 'static,
    ) -> impl FnMut(u64) -> Duration {
        in_tasks(self.runtime, self.tasks, Arc::clone(&self.keys), decide)
    }
}
