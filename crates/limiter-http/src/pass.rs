use std::fmt;
use std::time::Duration;

use limiter_core::Admission;
use limiter_core::backend::{LimitStatus, Statuses, SteadyClock};

use crate::body_end::{BodyWatch, Settlement};
use crate::head::ResponseHead;
use crate::rule::Pricer;
use crate::stacking::{ChecksOnThread, InnerLayers, Stacking};
use crate::{ClientKey, CostMeter, HeaderStyle};

/// An admitted request: what is left to do once it has a response. Dropping it keeps the charge, and frees
/// any seat.
pub struct Pass {
    stacking: Stacking,
    /// It is moved with every request and response, so it is kept small.
    duties: Option<Box<Duties>>,
}

struct Duties {
    style: HeaderStyle,
    statuses: Statuses,
    extra: Option<Box<Extra>>,
}

/// What only a request with a receipt, or with its key's last permit, has.
pub(crate) struct Extra {
    pub(crate) admission: Admission,
    pub(crate) facts: RequestFacts,
    pub(crate) meter: Option<CostMeter>,
}

/// What is known of a request before its decision.
#[derive(Default)]
pub(crate) struct RequestFacts {
    /// `None` for a claim, which may have several.
    pub(crate) key: Option<ClientKey>,
    /// Where to note that an inner layer has found the key spent, and by which clock.
    pub(crate) note: Option<(u64, SteadyClock)>,
    pub(crate) cost: u64,
    pub(crate) pricer: Option<Pricer>,
    pub(crate) has_receipt: bool,
    pub(crate) has_seats: bool,
}

impl Pass {
    #[inline]
    pub(crate) fn new(
        stacking: &Stacking,
        style: HeaderStyle,
        statuses: Statuses,
        extra: Option<Box<Extra>>,
    ) -> Self {
        let has_duties = !statuses.is_empty() || extra.is_some();
        Self {
            stacking: stacking.clone(),
            duties: has_duties.then(|| Box::new(Duties { style, statuses, extra })),
        }
    }

    #[inline]
    pub(crate) fn without_duties(stacking: &Stacking) -> Self {
        Self { stacking: stacking.clone(), duties: None }
    }

    /// What the request is to have among its extensions, if anything.
    #[inline]
    pub fn meter(&self) -> Option<CostMeter> {
        self.duties.as_ref()?.extra.as_ref()?.meter.clone()
    }

    /// Notes whether another layer has decided since `before`, which was read just before the service was
    /// called or its response polled.
    #[inline]
    pub fn look_for_inner_layer(&self, before: ChecksOnThread) {
        if ChecksOnThread::now() != before {
            self.stacking.note_inner_layer();
        }
    }

    /// Writes the headers and settles what can be. Keep what it returns with the response's body.
    #[inline(always)]
    pub fn finish(&mut self, response: &mut impl ResponseHead) -> Option<Box<BodyWatch>> {
        if response.inner_layers().is_some() {
            self.stacking.note_inner_layer();
        }
        self.stacking.note_response();
        let mut duties = self.duties.take()?;
        self.carry_out(&mut duties, response)
    }

    #[inline(never)]
    fn carry_out(
        &self,
        Duties { style, statuses, extra }: &mut Duties,
        response: &mut impl ResponseHead,
    ) -> Option<Box<BodyWatch>> {
        let watch = extra.take().and_then(|extra| self.settle(*extra, statuses, response));
        style.write(response, statuses);
        watch
    }

    fn settle(
        &self,
        extra: Extra,
        statuses: &mut [LimitStatus],
        response: &mut impl ResponseHead,
    ) -> Option<Box<BodyWatch>> {
        let Extra {
            admission,
            facts: RequestFacts { key, note, cost, pricer, has_receipt, has_seats },
            meter,
        } = extra;
        let inner = response.inner_layers().unwrap_or_default();

        if let Some((id, clock)) = &note {
            let own = inner.spent.filter(|(spent, _)| Some(*spent) == key);
            self.stacking.set_spent(*id, clock.now(), own.map(|(_, time)| time));
        }
        if inner.has_refused && has_receipt {
            admission.settle(0);
            for status in statuses {
                let refund = status.claimed.unwrap_or(cost);
                status.remaining = status.remaining.saturating_add(refund).min(status.size);
            }
            return None;
        }
        let spent = [inner.spent, spent(key, statuses)].into_iter().flatten().max_by_key(|it| it.1);
        if spent.is_some() {
            response.set_inner_layers(InnerLayers { spent, ..inner });
        }
        let settlement = match (pricer, meter) {
            (Some(Pricer::Head(price)), _) => Settlement::Known(price(&response.parts())),
            (Some(Pricer::Body(price)), Some(meter)) => Settlement::AtEnd(price, meter),
            _ => Settlement::Estimate,
        };
        let lasts = has_seats || matches!(settlement, Settlement::AtEnd(..));
        let watch = BodyWatch::new(admission, settlement, response.status());
        lasts.then(|| Box::new(watch))
    }
}

/// `key`, and how long it admits nothing for, if it is spent. An empty key only stands in for one.
pub(crate) fn spent(
    key: Option<ClientKey>,
    statuses: &[LimitStatus],
) -> Option<(ClientKey, Duration)> {
    let empty =
        statuses.iter().filter(|status| status.remaining == 0 && !status.monitor.is_shadow());
    key.filter(|key| !key.is_empty()).zip(empty.filter_map(|status| status.more_after).max())
}

impl fmt::Debug for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pass").finish_non_exhaustive()
    }
}
