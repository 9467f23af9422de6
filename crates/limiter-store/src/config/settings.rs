use std::time::Duration;

use limiter_bucket::{LeakyBucket, TokenBucket};
use limiter_core::backend::parse_duration;
use limiter_core::{ConfigError, Quota};
use limiter_window::{FixedWindow, SlidingLog, SlidingWindow, Weekday};

use super::fields::{Fields, choose};
use crate::Plan;
use crate::plan::PlanText;
use crate::settings::Settings;

/// Takes the fields that it uses out of the policy. Any that are left do not suit the algorithm.
type Builder = fn(Quota, &mut Fields) -> Result<Settings, ConfigError>;

const ALGORITHMS: [(&str, Builder); 5] = [
    ("token_bucket", |quota, fields| {
        let bucket = set(TokenBucket::new(quota), fields.burst.take(), TokenBucket::burst)?;
        set(bucket, fields.starting_level.take(), TokenBucket::starting_level)
            .map(Settings::TokenBucket)
    }),
    ("leaky_bucket", |quota, fields| {
        set(LeakyBucket::new(quota), fields.capacity.take(), LeakyBucket::capacity)
            .map(Settings::LeakyBucket)
    }),
    ("fixed_window", |quota, fields| fixed_window(quota, fields).map(Settings::FixedWindow)),
    ("sliding_window", |quota, fields| {
        let window = set(SlidingWindow::new(quota), fields.slots.take(), SlidingWindow::slots)?;
        set(window, take_margin(fields)?, SlidingWindow::margin).map(Settings::SlidingWindow)
    }),
    ("sliding_log", |quota, fields| {
        set(SlidingLog::new(quota), take_margin(fields)?, SlidingLog::margin)
            .map(Settings::SlidingLog)
    }),
];

fn limit(quota: Quota, fields: &Fields) -> Result<Settings, ConfigError> {
    let algorithm = fields.algorithm.as_deref().unwrap_or("token_bucket");
    let mut left = fields.clone();
    let settings = choose("algorithm", algorithm, &ALGORITHMS)?(quota, &mut left)?;
    let unused = [
        ("burst", left.burst.is_some()),
        ("starting_level", left.starting_level.is_some()),
        ("capacity", left.capacity.is_some()),
        ("aligned", left.aligned.is_some()),
        ("zone", left.zone.is_some()),
        ("starts_on", left.starts_on.is_some()),
        ("slots", left.slots.is_some()),
        ("margin", left.margin.is_some()),
    ];
    match unused.into_iter().find(|&(_, is_unused)| is_unused) {
        Some((field, _)) => Err(ConfigError::new(
            field,
            format_args!("for {algorithm}"),
            "an algorithm that has this setting",
        )),
        None => Ok(settings),
    }
}

fn fixed_window(quota: Quota, fields: &mut Fields) -> Result<FixedWindow, ConfigError> {
    let window = set(FixedWindow::new(quota), take_margin(fields)?, FixedWindow::margin)?;
    let (zone, first_day) = (fields.zone.take(), fields.starts_on.take());
    let window = match fields.aligned.take() {
        Some(false) if zone.is_some() || first_day.is_some() => {
            return Err(ConfigError::new("aligned", false, "true, with a `zone` or `starts_on`"));
        }
        Some(true) => window.aligned(),
        _ => window,
    };
    set(set(window, first_day.as_deref(), starting_on)?, zone.as_deref(), in_zone)
}

fn starting_on(window: FixedWindow, day: &str) -> Result<FixedWindow, ConfigError> {
    use Weekday::*;
    let weekdays = [
        ("monday", Monday),
        ("tuesday", Tuesday),
        ("wednesday", Wednesday),
        ("thursday", Thursday),
        ("friday", Friday),
        ("saturday", Saturday),
        ("sunday", Sunday),
    ];
    match (day.parse(), choose("starts_on", day, &weekdays)) {
        (Ok(day), _) => window.starting_on_day(day),
        (_, Ok(weekday)) => window.starting_on(weekday),
        _ => Err(ConfigError::new("starts_on", day, r#"1 to 31, or a weekday like "sunday""#)),
    }
}

#[cfg(feature = "zones")]
fn in_zone(window: FixedWindow, zone: &str) -> Result<FixedWindow, ConfigError> {
    window.zone(zone)
}

#[cfg(not(feature = "zones"))]
fn in_zone(_window: FixedWindow, zone: &str) -> Result<FixedWindow, ConfigError> {
    Err(ConfigError::new("zone", zone, "none, or a build with the `zones` feature"))
}

fn set<A, T>(
    algorithm: A,
    value: Option<T>,
    setter: fn(A, T) -> Result<A, ConfigError>,
) -> Result<A, ConfigError> {
    match value {
        Some(value) => setter(algorithm, value),
        None => Ok(algorithm),
    }
}

fn take_margin(fields: &mut Fields) -> Result<Option<Duration>, ConfigError> {
    fields.margin.take().map(|text| parse_duration("margin", &text)).transpose()
}

impl Fields {
    /// The plan: a limit for each quota, all with the same algorithm and settings.
    pub fn plan(&self) -> Result<Plan, ConfigError> {
        let sizes = [
            ("burst", self.burst),
            ("starting_level", self.starting_level),
            ("capacity", self.capacity),
        ];
        if let (PlanText::Quotas(quotas), Some((field, _))) =
            (&self.quota, sizes.into_iter().find(|(_, size)| size.is_some()))
            && quotas.len() > 1
        {
            return Err(ConfigError::new(
                field,
                self.quota.to_string(),
                "one quota for it to apply to",
            ));
        }
        self.quota.plan(|quota| limit(quota, self))
    }

    /// The plan of fields that may describe nothing else.
    pub(super) fn only_plan(&self) -> Result<Plan, ConfigError> {
        let of_store = [
            &self.on_outage,
            &self.prefix,
            &self.deadline,
            &self.lease,
            &self.root_certificates,
            &self.client_certificate,
            &self.client_key,
        ];
        if self.store.is_some() || self.shadow || of_store.iter().any(|field| field.is_some()) {
            return Err(ConfigError::new(
                "plan",
                self.quota.to_string(),
                "no store and no shadow mode, which are a `Policy`'s",
            ));
        }
        self.plan()
    }
}
