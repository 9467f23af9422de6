//! Builds only if nothing that it uses brings in `std`.
#![no_std]

use limiters::*;

#[panic_handler]
fn halt(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}

pub fn admits(clock: impl Clock + Clone) -> bool {
    let quota = Quota::per_second(nonzero!(5u32));
    let bucket = Limiter::with_clock(TokenBucket::new(quota), clock.clone());
    let log = Limiter::with_clock(SlidingLog::new(quota), clock);
    bucket.claim(1).and(log.claim(1)).try_acquire().is_ok()
}
