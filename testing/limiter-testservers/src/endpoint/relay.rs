//! Refusing, answering or routing each command of one client.

use std::io;
use std::str::FromStr;
use std::time::UNIX_EPOCH;

use super::backend::Backend;
use super::frame::Frame;
use super::hashing::Hashing;
use super::service::Rules;
use crate::cluster::SLOTS;

/// The commands it relays by their first argument, which is their only key.
const ONE_KEY: &str = "DECR DECRBY EXPIRE GET GETDEL INCR INCRBY PERSIST PEXPIRE PEXPIREAT PSETEX \
    PTTL SET SETEX STRLEN TTL TYPE ZADD ZCARD ZCOUNT ZRANGE ZRANGEBYSCORE ZREM ZREMRANGEBYRANK \
    ZREMRANGEBYSCORE ZSCORE";

type Words = [Vec<u8>];

pub(super) struct Relay {
    rules: Rules,
    backends: Vec<Backend>,
    port: u16,
}

impl Relay {
    pub(super) fn new(rules: Rules, addresses: &[String], port: u16) -> Self {
        let used = if let Hashing::Nothing = rules.hashing { &addresses[..1] } else { addresses };
        let backends = used.iter().map(|address| Backend::new(address, rules.time_in_script_error));
        Self { rules, backends: backends.collect(), port }
    }

    pub(super) fn answer(&mut self, words: &Words) -> io::Result<Frame> {
        let on_failure = self.rules.backend_error.map(|text| error(text, words));
        self.route(words).or_else(|failure| on_failure.ok_or(failure))
    }

    fn route(&mut self, words: &Words) -> io::Result<Frame> {
        let rules = self.rules;
        let [name, argument] = [0, 1].map(|index| text(words, index).to_ascii_uppercase());
        let subcommand = format!("{name} {argument}");
        if rules.unsupported.iter().any(|&refused| refused == name || refused == subcommand) {
            return Ok(error(rules.unsupported_error, words));
        }
        let ok = || Frame::Status("OK".into());
        match &*name {
            "AUTH" => Ok(rules.auth_error.map_or_else(ok, |text| error(text, words))),
            // Redis 7.0 lacks it, so a backend cannot be asked.
            "CLIENT" if argument == "SETINFO" => Ok(ok()),
            "SELECT" if argument == "0" => Ok(ok()),
            "SELECT" => Ok(error(rules.select_error, words)),
            "PING" if words.len() == 1 => Ok(Frame::Status("PONG".into())),
            "TIME" => Ok(time()),
            "CLUSTER" if argument == "SLOTS" => Ok(self.one_virtual_node()),
            "CLIENT" | "ECHO" | "INFO" | "PING" => self.backends[0].call(words),
            "DBSIZE" | "FLUSHALL" | "FLUSHDB" => self.broadcast(words),
            "SCRIPT" if argument == "LOAD" || argument == "FLUSH" => self.broadcast(words),
            "SCAN" => self.scan(words),
            "EVAL" | "EVALSHA" | "EVAL_RO" | "EVALSHA_RO" => self.script(words),
            "DEL" | "EXISTS" | "MGET" | "TOUCH" | "UNLINK" => self.several_keys(words),
            _ if ONE_KEY.split(' ').any(|known| known == name) => {
                self.in_one_slot(words, words.get(1..2).unwrap_or_default())
            }
            _ => Ok(error("ERR the test endpoint does not relay '{0}'", words)),
        }
    }

    fn script(&mut self, words: &Words) -> io::Result<Frame> {
        let count = if self.rules.ignores_key_count { Some(1) } else { number(words, 2) };
        // With a wrong count, any backend gives the right error.
        let keys = count.and_then(|count| words.get(3..)?.get(..count)).unwrap_or_default();
        match self.rules.keyless_script_error {
            Some(text) if keys.is_empty() => Ok(error(text, words)),
            _ => self.in_one_slot(words, keys),
        }
    }

    fn several_keys(&mut self, words: &Words) -> io::Result<Frame> {
        let keys = &words[1..];
        if keys.is_empty() || !self.rules.splits_commands {
            return self.in_one_slot(words, keys);
        }
        merge(keys.iter().map(|key| self.backend_of(key).call(&[&words[0], key])))
    }

    fn in_one_slot(&mut self, words: &Words, keys: &Words) -> io::Result<Frame> {
        let Some(first) = keys.first() else { return self.backends[0].call(words) };
        let slot = |key| self.rules.hashing.slot(key);
        let other = keys.iter().position(|key| slot(key) != slot(first));
        if let (Some(other), Some(template)) = (other, self.rules.cross_slot_error) {
            let template = template.replace("{0}", &text(words, 0));
            let text =
                template.replace("{first}", &text(keys, 0)).replace("{other}", &text(keys, other));
            return Ok(Frame::Error(text));
        }
        self.backend_of(first).call(words)
    }

    fn backend_of(&mut self, key: &[u8]) -> &mut Backend {
        let index = self.rules.hashing.slot(key) * self.backends.len() / SLOTS;
        &mut self.backends[index]
    }

    fn broadcast(&mut self, words: &Words) -> io::Result<Frame> {
        merge(self.backends.iter_mut().map(|backend| backend.call(words)))
    }

    /// The cursor is a backend's own, times the number of backends, plus that backend's index.
    fn scan(&mut self, words: &Words) -> io::Result<Frame> {
        let Some(cursor) = number::<usize>(words, 1) else {
            return Ok(Frame::Error("ERR invalid cursor".into()));
        };
        let (count, mut words) = (self.backends.len(), words.to_vec());
        let index = cursor % count;
        words[1] = (cursor / count).to_string().into();
        let mut reply = self.backends[index].call(&words)?;
        if let Frame::Array(parts) = &mut reply
            && let [Frame::Bulk(cursor), _] = &mut parts[..]
        {
            let own: usize = String::from_utf8_lossy(cursor).parse().map_err(io::Error::other)?;
            let next = if own == 0 { (index + 1) % count } else { own * count + index };
            *cursor = next.to_string().into();
        }
        Ok(reply)
    }

    fn one_virtual_node(&self) -> Frame {
        let (port, id) = (Frame::Integer(self.port.into()), Frame::bulk("0".repeat(40)));
        let node = Frame::Array(vec![Frame::bulk("127.0.0.1"), port, id]);
        let range = vec![Frame::Integer(0), Frame::Integer(SLOTS as i64 - 1), node];
        Frame::Array(vec![Frame::Array(range)])
    }
}

/// Adds counts and joins lists. Other replies are all alike, unless one is an error.
fn merge(replies: impl Iterator<Item = io::Result<Frame>>) -> io::Result<Frame> {
    let mut merged = Frame::Nil;
    for reply in replies {
        merged = match (merged, reply?) {
            (Frame::Integer(sum), Frame::Integer(count)) => Frame::Integer(sum + count),
            (Frame::Array(mut all), Frame::Array(more)) => {
                all.extend(more);
                Frame::Array(all)
            }
            (error @ Frame::Error(_), _) => error,
            (_, reply) => reply,
        };
    }
    Ok(merged)
}

fn time() -> Frame {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    let parts = [now.as_secs(), now.subsec_micros().into()];
    Frame::Array(parts.map(|part| Frame::bulk(part.to_string())).into())
}

fn error(template: &str, words: &Words) -> Frame {
    Frame::Error(template.replace("{0}", &text(words, 0)).replace("{1}", &text(words, 1)))
}

fn text(words: &Words, index: usize) -> String {
    words.get(index).map(|word| String::from_utf8_lossy(word).into()).unwrap_or_default()
}

fn number<T: FromStr>(words: &Words, index: usize) -> Option<T> {
    text(words, index).parse().ok()
}
