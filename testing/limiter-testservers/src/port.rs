use std::net::{Ipv4Addr, TcpListener, UdpSocket};

/// A loopback TCP port that stays ours while its server is down.
#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) number: u16,
    /// Holding the UDP port of the same number keeps other test processes off it.
    _reservation: UdpSocket,
}

impl Port {
    pub(crate) fn free() -> Self {
        // Below the ranges from which systems give out ports for outgoing connections.
        let mut candidates = std::iter::repeat_with(|| fastrand::u16(20_000..32_000)).take(1_000);
        let reserve = |number| {
            let reservation = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _reservation: reservation })
        };
        candidates.find_map(reserve).expect("no loopback port is free")
    }
}
