//! The usual request: one permit for its address, with no rule and no receipt.

use std::sync::Arc;

use limiter_core::{Ask, IpKey, Limit};

use super::Gate;
use super::check::{Asking, Check};
use crate::HeaderStyle;
use crate::head::RequestHead;
use crate::pass::{Pass, RequestFacts};
use crate::stacking::Stacking;

/// Every limit on addresses is one. The check is compiled for each limit, so that a decision in memory
/// is never copied out as an `Answer` and back.
pub(super) trait PerAddress: Limit<IpKey> {
    fn check(
        &self,
        gate: &Arc<Gate>,
        stacking: &Stacking,
        request: &dyn RequestHead,
        client: IpKey,
    ) -> Check;
}

impl<L: Limit<IpKey>> PerAddress for L {
    fn check(
        &self,
        gate: &Arc<Gate>,
        stacking: &Stacking,
        request: &dyn RequestHead,
        client: IpKey,
    ) -> Check {
        match self.ask(&client, Ask::new(1)).now() {
            Ok(Ok(admission)) if admission.allowed().remaining() > 0 => {
                Check::Done(Ok(match gate.style {
                    HeaderStyle::Silent => Pass::without_duties(stacking),
                    style => Pass::new(
                        stacking,
                        style,
                        gate.status(self, &client, Ok(admission.allowed())),
                        None,
                    ),
                }))
            }
            answer => {
                let facts = RequestFacts { key: Some(client.into()), ..RequestFacts::default() };
                let ask = Ask::new(1);
                Asking { gate, stacking, request, is_stacked: false, ask, facts }
                    .answered(self, &client, answer)
            }
        }
    }
}
