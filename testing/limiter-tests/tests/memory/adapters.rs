use std::io::{Read, Write};

use futures::executor::block_on;
use futures::{SinkExt, StreamExt, stream};
use limiters::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

fn limiter<A: Algorithm>(algorithm: A) -> (Limiter<A>, ManualClock) {
    let clock = ManualClock::new();
    (Limiter::with_clock(algorithm, clock.clone()), clock)
}

fn data() -> Vec<u8> {
    (0..3_500u32).map(|n| (n % 251) as u8).collect()
}

#[test]
fn items_are_paced_and_the_end_is_free() {
    let (limiter, clock) = limiter(log("2/s"));
    let stamp = |item: u8| (item, clock.now().as_secs());
    assert_eq!(
        limiter.pace_iter(0..4).map(stamp).collect::<Vec<_>>(),
        [(0, 0), (1, 0), (2, 1), (3, 1)]
    );
    assert_eq!(
        block_on(limiter.pace_stream(stream::iter(0..4)).map(stamp).collect::<Vec<_>>()),
        [(0, 2), (1, 2), (2, 3), (3, 3)]
    );
    assert_eq!(clock.now(), secs(3));

    let (sender, received) = futures::channel::mpsc::unbounded();
    let mut sink = limiter.pace_sink(sender);
    assert_eq!(
        [0, 1, 2].map(|item| block_on(sink.send(item)).map(|()| stamp(item)).unwrap()),
        [(0, 4), (1, 4), (2, 5)]
    );
    block_on(sink.close()).unwrap();
    assert_eq!((block_on(received.collect::<Vec<_>>()), left(&limiter)), (vec![0, 1, 2], 1));
}

#[test]
fn a_buffer_larger_than_the_burst_is_split() {
    let (bytes, clock) = limiter(bucket("1000/s"));
    let mut writer = bytes.throttle(Vec::new());
    writer.write_all(&data()).and_then(|()| writer.flush()).unwrap();
    assert_eq!((writer.into_inner(), clock.now()), (data(), ms(2_500)));

    let (mut reader, mut buffer) = (bytes.throttle(std::io::Cursor::new(data())), [0; 8_192]);
    assert_eq!([(); 5].map(|()| reader.read(&mut buffer).unwrap()), [1_000, 1_000, 1_000, 500, 0]);
    assert_eq!((reader.get_ref().position(), clock.now()), (3_500, ms(6_000)));
}

#[test]
fn a_short_write_is_not_paid_for_twice() {
    struct Trickle;
    impl Write for Trickle {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            Ok(bytes.len().min(7))
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Err(std::io::ErrorKind::BrokenPipe.into())
        }
    }
    let (bytes, clock) = limiter(bucket("1000/s"));
    let mut writer = bytes.throttle(Trickle);
    writer.write_all(&data()).unwrap();
    assert_eq!((clock.now(), writer.flush().is_err()), (ms(2_500), true));
}

#[tokio::test(start_paused = true)]
async fn tokio_io_passes_every_byte_at_the_rate() {
    for limits_reader in [true, false] {
        let limiter = |is_tight| {
            Limiter::with_clock(
                bucket(if is_tight { "1000/s" } else { "9999/ms" }),
                TokioClock::new(),
            )
        };
        let ((near, far), start) = (tokio::io::duplex(300), tokio::time::Instant::now());
        let (mut writer, mut reader) = (
            limiter(!limits_reader).throttle_async(near),
            limiter(limits_reader).throttle_async(far),
        );
        let mut received = Vec::new();
        let write = async {
            writer.write_all(&data()).await?;
            writer.flush().await?;
            writer.shutdown().await
        };
        tokio::try_join!(write, reader.read_to_end(&mut received)).unwrap();
        assert_eq!((received, start.elapsed()), (data(), ms(2_500)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_read_loses_no_bytes() {
    let limiter = Limiter::with_clock(bucket("4/s").starting_level(0).unwrap(), TokioClock::new());
    let (mut reader, mut buffer) = (limiter.throttle_async(&b"abcdef"[..]), [0; 9]);
    assert!(tokio::time::timeout(ms(10), reader.read(&mut buffer)).await.is_err());
    assert_eq!(
        (AsyncReadExt::read(&mut reader, &mut buffer[..1]).await.unwrap(), buffer[0]),
        (1, b'a')
    );
    assert_eq!(reader.into_parts(), (&b"ef"[..], b"bcd".to_vec()));
}

#[test]
fn an_adapter_outlasts_a_full_queue_and_a_smaller_burst() {
    let clock = ManualClock::paused();
    let bytes =
        Limiter::with_options(bucket("10/s"), Options::with_clock(clock.clone()).max_waiters(1));
    bytes.try_acquire_n(10).unwrap();
    let mut writers = [(); 2].map(|()| bytes.throttle_async(Vec::new())).map(|mut writer| {
        Task::start(async move {
            writer.write_all(&[0; 10]).await.map(|()| writer.get_ref().len()).unwrap()
        })
    });
    bytes.reconfigure(bucket("10/s").burst(5).unwrap());
    while finished(&mut writers).len() < 2 {
        clock.advance(ms(500));
        assert!(clock.now() < secs(9));
    }
    assert_eq!((writers.map(|mut writer| writer.take()), clock.now()), ([Some(10); 2], secs(2)));
}

#[tokio::test]
async fn a_flush_reaches_what_is_inside() {
    let (limiter, _) = limiter(bucket("1000/s"));
    let mut writer = limiter.throttle_async(tokio::io::BufWriter::new(Vec::new()));
    writer.write_all(b"held").await.unwrap();
    writer.flush().await.unwrap();
    assert_eq!(writer.get_ref().get_ref(), b"held");

    let mut items = Vec::new();
    limiter.pace_sink((&mut items).buffer(9)).send(7).await.unwrap();
    assert_eq!(items, [7]);
}
