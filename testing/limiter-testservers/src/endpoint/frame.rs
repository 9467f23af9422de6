//! RESP2 messages. The `redis` crate's values cannot be written back as they came.

use std::io::{self, BufRead, ErrorKind, Read};

#[derive(Debug)]
pub(super) enum Frame {
    Status(String),
    Error(String),
    Integer(i64),
    Bulk(Vec<u8>),
    Array(Vec<Frame>),
    Nil,
}

impl Frame {
    pub(super) fn command(words: &[impl AsRef<[u8]>]) -> Self {
        Self::Array(words.iter().map(Self::bulk).collect())
    }

    pub(super) fn bulk(bytes: impl AsRef<[u8]>) -> Self {
        Self::Bulk(bytes.as_ref().to_vec())
    }

    /// The words of a command, of which there is at least one.
    pub(super) fn into_words(self) -> io::Result<Vec<Vec<u8>>> {
        let word = |frame| if let Self::Bulk(word) = frame { Ok(word) } else { Err(invalid()) };
        match self {
            Self::Array(frames) if !frames.is_empty() => frames.into_iter().map(word).collect(),
            _ => Err(invalid()),
        }
    }

    pub(super) fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        from.read_until(b'\n', &mut line)?;
        let [kind, text @ .., b'\r', b'\n'] = &line[..] else { return Err(invalid()) };
        let text = String::from_utf8_lossy(text);
        let length = || text.parse::<u32>().map_err(|_| invalid());
        Ok(match kind {
            b'+' => Self::Status(text.into()),
            b'-' => Self::Error(text.into()),
            b':' => Self::Integer(text.parse().map_err(|_| invalid())?),
            b'$' | b'*' if text == "-1" => Self::Nil,
            b'$' => {
                let mut bytes = Vec::new();
                from.by_ref().take(length()?.into()).read_to_end(&mut bytes)?;
                from.read_exact(&mut [0; 2])?;
                Self::Bulk(bytes)
            }
            b'*' => {
                Self::Array((0..length()?).map(|_| Self::read(from)).collect::<Result<_, _>>()?)
            }
            _ => return Err(invalid()),
        })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        match self {
            Self::Status(text) => format!("+{text}\r\n").into(),
            // An error may quote a key, and must stay on one line.
            Self::Error(text) => format!("-{}\r\n", text.replace(['\r', '\n'], " ")).into(),
            Self::Integer(number) => format!(":{number}\r\n").into(),
            Self::Bulk(bytes) => {
                [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
            }
            Self::Array(frames) => {
                let header = format!("*{}\r\n", frames.len());
                header.bytes().chain(frames.iter().flat_map(Self::encode)).collect()
            }
            Self::Nil => b"$-1\r\n".into(),
        }
    }
}

fn invalid() -> io::Error {
    ErrorKind::InvalidData.into()
}
