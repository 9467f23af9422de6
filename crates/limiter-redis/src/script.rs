//! The script, and the steps that it takes. `lua/steps.lua` is the other side of this module.

mod call;
pub(crate) mod joint;
mod reply;
mod source;
mod spec;
mod step;

pub(crate) use call::{Moment, ScriptCall, ScriptClock};
pub(crate) use reply::{Failure, ScriptReply};
pub(crate) use spec::ScriptSpec;

pub(crate) use step::{ScriptStep, ScriptSteps};
