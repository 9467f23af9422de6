//! Lockouts and cooldowns, from a store and from configuration.

use std::net::IpAddr;

use limiters::*;

use crate::support::*;

in_every_store!(
    a_lockout_from_configuration_bans_lists_and_changes_live,
    a_cooldown_from_configuration_follows_its_lists_and_changes_live,
);

async fn a_lockout_from_configuration_bans_lists_and_changes_live(fleet: Fleet) {
    let rule: LockoutRule = toml::from_str("failures = '2/10min'\nban = '15min'").unwrap();
    let logins = fleet.store.lockout::<str>("login", rule).unwrap();
    logins.attempt("ann").await.unwrap().succeed().await.unwrap();
    for remaining in [1, 0] {
        assert_eq!(logins.attempt("ann").await.unwrap().remaining(), remaining);
    }
    assert_eq!(refusal(logins.attempt("ann").await), (Reason::Blocked, Some(secs(900))));
    drop(logins.attempt("bob").await.unwrap());

    let (mut banned, mut from) = (Vec::new(), None);
    loop {
        let page = logins.banned_keys(from).await.unwrap();
        banned.extend(page.keys.into_iter().map(|it| (it.key, it.blocked_for)));
        let Some(next) = page.next else { break };
        from = Some(next);
    }
    assert_eq!(banned, [(b"ann".to_vec(), Some(secs(900)))]);

    logins.reconfigure(BanRule::new(quota("5/10min"), secs(60)).unwrap()).unwrap();
    assert_eq!(logins.attempt("bob").await.unwrap().remaining(), 3);
    assert_eq!(refusal(logins.peek("ann").await), (Reason::Blocked, Some(secs(900))));
    logins.unban("ann").await.unwrap();
    assert_eq!(logins.attempt("ann").await.unwrap().remaining(), 4);
}

async fn a_cooldown_from_configuration_follows_its_lists_and_changes_live(fleet: Fleet) {
    let text = "period = '10s'\nipv4_prefix = 24\nallow = ['10.0.0.0/8']\ndeny = '203.0.113.0/24'";
    let cooldown = fleet.store.cooldown("form", toml::from_str(text).unwrap()).unwrap();
    let visit = async |address: &str| cooldown.try_visit(address.parse::<IpAddr>().unwrap()).await;
    for address in ["192.0.2.1", "10.1.2.3", "10.1.2.3"] {
        visit(address).await.unwrap();
    }
    assert_eq!(refusal(visit("192.0.2.200").await), (Reason::Limited, Some(secs(10))));
    assert_eq!(refusal(visit("203.0.113.9").await).1, None);

    cooldown.reconfigure(CooldownRule::new(secs(60)).unwrap()).unwrap();
    visit("203.0.113.9").await.unwrap();
    assert_eq!(refusal(visit("203.0.113.9").await), (Reason::Limited, Some(secs(60))));
}

#[test]
fn a_bad_rule_is_an_error_that_names_the_field() {
    for (text, field) in
        [("failures = '5/min'", "ban"), ("failures = '5/min'\nban = '1h'\nbann = 1", "bann")]
    {
        let error = toml::from_str::<LockoutRule>(text).unwrap_err();
        assert!(error.message().contains(field), "{error}");
    }
    let error = toml::from_str::<CooldownRule>("period = '1s'\nipv4_prefix = 33").unwrap_err();
    assert!(error.message().contains("33"), "{error}");
}
