//! What a table refuses so that its memory stays bounded, and whom it goes on serving.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use limiters::parts::*;
use limiters::*;

use crate::support::*;

const MEGABYTE: usize = 1 << 20;

fn options() -> Options {
    Options::with_clock(ManualClock::paused())
}

#[test]
fn a_key_over_4096_bytes_is_refused_by_every_call() {
    let too_long = (Reason::KeyTooLong, None);
    let (longest, longer) = ("k".repeat(4_096), "k".repeat(4_097));
    let table = Keyed::<String, _>::with_options(bucket("1/s"), options());
    assert!(table.try_acquire(&*longest).is_ok());
    let mut decisions =
        vec![table.try_acquire(&*longer), table.peek(&*longer, 0), table.acquire(&*longer)];
    table.try_acquire_batch([(&*longer, 1), ("short", 1)], &mut decisions);
    assert!(decisions.pop().unwrap().is_ok());
    assert_eq!(decisions.into_iter().map(refusal).collect::<Vec<_>>(), [too_long; 4]);
    table.reset(&*longer);
    assert_eq!((refusal(table.key(&*longer)), table.len()), (too_long, 2));

    let logins = Lockout::<String>::new(BanRule::new(quota("5/min"), secs(9)).unwrap());
    assert_eq!(refusal(logins.attempt(&"k".repeat(MEGABYTE))), too_long);
    assert_eq!(refusal(InFlight::<String>::new(1).unwrap().try_acquire(&*longer)), too_long);
}

#[test]
fn the_length_of_any_key_is_what_it_holds() {
    fn fits<K: Key + Clone>(key: K) -> bool {
        Keyed::<K, _>::with_options(bucket("1/s"), options().max_key_len(10))
            .try_acquire(&key)
            .is_ok()
    }
    assert_eq!([10, 11].map(|len| fits(vec![0xffu8; len])), [true, false]);
    assert_eq!([6, 7].map(|len| fits((7u32, "k".repeat(len)))), [true, false]);
    assert_eq!([5, 6].map(|len| fits(vec![(1u8, 2u8); len])), [true, false]);
    assert!(fits([0u8; 64]));
}

#[test]
fn a_table_that_is_full_in_bytes_keeps_its_keys_and_takes_more_once_they_go() {
    for_each_algorithm!(|new| {
        let clock = ManualClock::new();
        let options = Options::with_clock(clock.clone()).max_bytes(MEGABYTE);
        let table = Keyed::<String, _>::with_options(new("2/min"), options);
        let name = |n: u32| format!("{n:01000}");
        for round in [0, 1_000] {
            let admitted =
                (round..round + 1_000).take_while(|&n| table.try_acquire(&name(n)).is_ok());
            assert!((550..750).contains(&admitted.count()));
            assert_eq!(refusal(table.peek(&"k".repeat(4_000), 1)).0, Reason::TableFull);
            assert_eq!(table.key(&name(round)).unwrap().try_acquire().unwrap().remaining(), 0);
            assert_eq!(refusal(table.try_acquire(&name(round))).0, Reason::Limited);
            clock.advance(secs(120));
        }
    });
}

#[test]
fn eviction_makes_room_in_bytes() {
    let table = Keyed::<String, _>::with_options(
        bucket("1/min"),
        options().max_bytes(MEGABYTE).evict_when_full(),
    );
    assert!((0..3_000).all(|n| table.try_acquire(&format!("{n:01000}")).is_ok()));
    assert!((600..750).contains(&table.len()));
}

#[test]
fn a_log_with_no_room_to_grow_gives_its_quota_and_no_more() {
    let clock = ManualClock::new();
    let limiter = Limiter::with_options(
        log("1000/100s"),
        Options::with_clock(clock.clone()).max_bytes(4_096),
    );
    let mut admitted = Vec::new();
    for _ in 0..20_000 {
        admitted.extend(limiter.try_acquire().map(|_| clock.now()));
        clock.advance(ms(50));
    }
    assert!(admitted.windows(1_001).all(|run| run[1_000] - run[0] >= secs(100)));
    assert_eq!(admitted.len(), 10_000);
}

#[test]
fn waiters_count_towards_the_ceiling_until_they_leave() {
    let table = Keyed::<u8, _>::with_options(log("1/min"), options().max_bytes(MEGABYTE));
    (0..20).for_each(|key| assert!(table.try_acquire(&key).is_ok()));
    for _ in 0..2 {
        let mut tasks = Vec::from_iter(
            (0..4_000).map(|n| waiter(table.key(&((n % 20) as u8)).unwrap().claim(1))),
        );
        let refused =
            Vec::from_iter(tasks.iter_mut().filter_map(Task::take).map(|it| refusal(it).0));
        assert!((1_150..1_300).contains(&refused.len()), "{}", refused.len());
        assert!(refused.iter().all(|&reason| reason == Reason::QueueFull));
    }
}

/// `admits` is a table of 20,000 keys. An attacker calls from each /64 of one block.
fn outlasts_a_flood(admits: impl Fn(IpAddr) -> bool, block_bits: u32) {
    let (block, mut random) = (0x2001_0db8_0007u128 << 80, fastrand::Rng::with_seed(1));
    let mut inside = |bits: u32| {
        let host = random.u128(..) >> bits;
        IpAddr::from(Ipv6Addr::from_bits(block & !(u128::MAX >> bits) | host))
    };
    let held = (0..60_000).filter(|_| admits(inside(block_bits))).count();
    assert_eq!(held.div_ceil(100), if block_bits == 48 { 150 } else { 167 });
    // Its neighbours, the rest of IPv6, and IPv4.
    assert!((0..300).all(|_| admits(inside(block_bits - 8)) || admits(inside(block_bits - 8))));
    assert!((0..500).all(|_| admits(inside(3))));
    assert!((0..500u32).all(|n| admits(Ipv4Addr::from_bits(n.wrapping_mul(0x9e37_79b1)).into())));
}

#[test]
fn one_network_cannot_fill_a_table_against_everyone_else() {
    let options = || options().max_keys(20_000);
    fn by<K: Key + Clone>(options: Options, key: fn(IpAddr) -> K) -> impl Fn(IpAddr) -> bool {
        let table = Keyed::<K, _>::with_options(bucket("1/day"), options);
        move |address| table.try_acquire(&key(address)).is_ok()
    }
    for block_bits in [32, 48] {
        for v6_prefix in [64, 128] {
            let ips = IpCooldown::with_options(secs(86_400), options())
                .unwrap()
                .prefixes(32, v6_prefix)
                .unwrap();
            outlasts_a_flood(|address| ips.try_visit(address).is_ok(), block_bits);
        }
        outlasts_a_flood(by(options(), IpKey::from), block_bits);
        outlasts_a_flood(by(options(), ClientKey::from), block_bits);
        outlasts_a_flood(
            by(options(), |address| (String::from("ann"), IpKey::from(address))),
            block_bits,
        );
        let logins = Lockout::<IpKey>::with_options(
            BanRule::new(quota("1/day"), secs(900)).unwrap(),
            options(),
        );
        outlasts_a_flood(|address| logins.attempt(&address.into()).is_ok(), block_bits);
    }
}

#[test]
fn one_network_cannot_fill_a_ceiling_in_bytes_and_many_can_fill_one_in_keys() {
    let table = Keyed::<IpKey, _>::with_options(bucket("1/day"), options().max_bytes(MEGABYTE));
    let admits = |bits: u32| table.try_acquire(&Ipv4Addr::from_bits(bits).into()).is_ok();
    assert!((0..65_536).filter(|&host| admits(10 << 24 | host)).count() < 40_000);
    assert!((1..500u32).all(|n| admits(n.wrapping_mul(0x9e37_79b1) | 1 << 31)));

    let table = Keyed::<IpKey, _>::with_options(bucket("1/day"), options().max_keys(5_000));
    for n in 0..6_000u32 {
        let _ = table.try_acquire(&Ipv4Addr::from_bits(n.wrapping_mul(0x9e37_79b1)).into());
    }
    assert_eq!(table.len(), 5_000);
}
