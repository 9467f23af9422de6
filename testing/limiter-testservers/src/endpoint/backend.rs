use std::io::{self, BufReader, Write};
use std::net::TcpStream;

use super::frame::Frame;

/// Rewriting a script to keep it from `TIME` would change its digest, so permissions do it.
const GIVE_UP_TIME: [&[&str]; 2] = [
    &["ACL", "SETUSER", "without-time", "on", "nopass", "~*", "+@all", "-time"],
    &["AUTH", "without-time", "unused"],
];

/// How Redis 7.0 and later servers report that a script lacks a permission.
const PERMISSION_ERRORS: [&str; 2] = ["can't run this command", "ACL failure in script"];

/// One client's connection to one backend, opened when needed and again after a failure.
pub(super) struct Backend {
    address: String,
    time_in_script_error: Option<&'static str>,
    connection: Option<BufReader<TcpStream>>,
}

impl Backend {
    pub(super) fn new(address: &str, time_in_script_error: Option<&'static str>) -> Self {
        Self { address: address.into(), time_in_script_error, connection: None }
    }

    pub(super) fn call(&mut self, words: &[impl AsRef<[u8]>]) -> io::Result<Frame> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        let reply = exchange(&mut connection, words)?;
        self.connection = Some(connection);
        Ok(match (reply, self.time_in_script_error) {
            (Frame::Error(text), Some(error))
                if PERMISSION_ERRORS.iter().any(|phrase| text.contains(phrase)) =>
            {
                let position = text.rfind(" script: ").map_or("", |start| &text[start..]);
                Frame::Error(format!("{error}{position}"))
            }
            (reply, _) => reply,
        })
    }

    fn connect(&self) -> io::Result<BufReader<TcpStream>> {
        let mut connection = BufReader::new(TcpStream::connect(&self.address)?);
        connection.get_ref().set_nodelay(true)?;
        if self.time_in_script_error.is_some() {
            for words in GIVE_UP_TIME {
                if let Frame::Error(text) = exchange(&mut connection, words)? {
                    return Err(io::Error::other(text));
                }
            }
        }
        Ok(connection)
    }
}

fn exchange(
    connection: &mut BufReader<TcpStream>,
    words: &[impl AsRef<[u8]>],
) -> io::Result<Frame> {
    connection.get_mut().write_all(&Frame::command(words).encode())?;
    Frame::read(connection)
}
