//! The hops in one line of a forwarding header, from the right. `None` is a hop that is malformed.
//!
//! A parser that starts on the left would let a client's unclosed quote swallow what the proxies
//! appended, which is why no library's is used.

use std::net::IpAddr;

/// The longest hop that is read. A longer one is malformed, and nothing to its left is looked at.
const LONGEST_HOP: usize = 1024;

/// `X-Forwarded-For` and its like: addresses between commas.
pub(crate) fn listed_hops(line: &[u8]) -> impl Iterator<Item = Option<IpAddr>> {
    split_from_right(line, b',').map(|hop| address(hop?))
}

/// `Forwarded`: elements between commas, each with one `for=` among its parameters.
pub(crate) fn forwarded_hops(line: &[u8]) -> impl Iterator<Item = Option<IpAddr>> {
    split_from_right(line, b',').map(|element| {
        let mut nodes = split_from_right(element?, b';').filter_map(|pair| {
            let (name, node) = pair?.trim_ascii().split_at_checked("for=".len())?;
            name.eq_ignore_ascii_case(b"for=").then_some(node)
        });
        nodes.next().filter(|_| nodes.next().is_none()).and_then(address)
    })
}

/// Splits at each `separator` outside quotes. Ends with `None` at a piece that is too long.
fn split_from_right(text: &[u8], separator: u8) -> impl Iterator<Item = Option<&[u8]>> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let skipped = text.len().saturating_sub(LONGEST_HOP);
        let mut is_quoted = false;
        for (at, &byte) in text.iter().enumerate().skip(skipped).rev() {
            // Seen from the right, a quote inside a string is its opening one unless it is escaped.
            if byte == b'"' && !(is_quoted && text[..at].ends_with(b"\\")) {
                is_quoted = !is_quoted;
            } else if byte == separator && !is_quoted {
                rest = Some(&text[..at]);
                return Some(Some(&text[at + 1..]));
            }
        }
        Some((skipped == 0 && !is_quoted).then_some(text))
    })
}

/// An address, with or without quotes, brackets and a port.
fn address(node: &[u8]) -> Option<IpAddr> {
    let node = str::from_utf8(node.trim_ascii()).ok()?;
    if let Ok(bare) = node.parse::<IpAddr>() {
        return Some(bare.to_canonical());
    }
    let node = node.strip_prefix('"').and_then(|node| node.strip_suffix('"')).unwrap_or(node);
    let (host, port) = match node.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?,
        // CloudFront puts a port after an IPv6 address with no brackets.
        None if node.parse::<IpAddr>().is_err() => node.split_at(node.rfind(':')?),
        None => (node, ""),
    };
    // RFC 7239 lets a proxy hide the port behind a name that starts with an underscore.
    let is_port = |port: &str| port.parse::<u16>().is_ok() || port.starts_with('_');
    let address = host.parse::<IpAddr>().ok()?.to_canonical();
    (port.is_empty() || port.strip_prefix(':').is_some_and(is_port)).then_some(address)
}
