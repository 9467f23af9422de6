//! Reading a policy's fields from whatever people write: a file in any format, or variables.

use std::collections::BTreeMap;
use std::fmt;

use limiter_core::ConfigError;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

use super::fields::{Fields, NAMES, Secret, is_same_name};
use super::scalar::{List, Scalar, parse_count, parse_switch};
use crate::Plan;
use crate::plan::PlanText;

/// [`Fields`], with their names in any case and their values as text or as what they are.
struct Written(Fields);

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A binary format does not say what a value is, and nobody types one.
        if !deserializer.is_human_readable() {
            return Fields::deserialize(deserializer).map(Self);
        }
        let values = deserializer.deserialize_map(Table { names: NAMES, lists: &[] })?;
        convert(required(&values, "quota")?, &values).map(Self).map_err(Error::custom)
    }
}

/// Reads a plan's text, a table with a policy's fields for a plan, or a list of either.
impl<'de> Deserialize<'de> for Plan {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyPlan)
    }
}

struct AnyPlan;

impl<'de> Visitor<'de> for AnyPlan {
    type Value = Plan;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            r#"a plan: text like "10/s, 300/min", a table with a `quota`, or a list of those"#,
        )
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Plan, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Plan, M::Error> {
        Fields::read(MapAccessDeserializer::new(map))?.only_plan().map_err(Error::custom)
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut list: S) -> Result<Plan, S::Error> {
        let mut plan: Plan = list.next_element()?.ok_or_else(|| Error::invalid_length(0, &self))?;
        while let Some(more) = list.next_element::<Plan>()? {
            plan = plan.and(more);
            plan.check().map_err(Error::custom)?;
        }
        Ok(plan)
    }
}

impl Serialize for PlanText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for PlanText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(Error::custom)
    }
}

/// The fields that have a value, each as text.
pub(super) type Values = BTreeMap<&'static str, String>;

/// Reads a table that may have these fields. Those in `lists` become text with commas.
pub(super) struct Table {
    pub(super) names: &'static [&'static str],
    pub(super) lists: &'static [&'static str],
}

impl<'de> Visitor<'de> for Table {
    type Value = Values;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a table with fields among {}", self.names.join(", "))
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Values, M::Error> {
        let mut values = Values::new();
        while let Some(key) = map.next_key::<String>()? {
            let name = self.names.iter().find(|name| is_same_name(name, &key));
            let name = *name.ok_or_else(|| Error::unknown_field(&key, self.names))?;
            let value = match self.lists.contains(&name) {
                true => map.next_value::<List>()?.0,
                false => map.next_value::<Scalar>()?.0,
            };
            if value.is_some_and(|value| values.insert(name, value).is_some()) {
                return Err(Error::duplicate_field(name));
            }
        }
        Ok(values)
    }
}

pub(super) fn required<'a, E: Error>(values: &'a Values, name: &'static str) -> Result<&'a str, E> {
    values.get(name).map(String::as_str).ok_or_else(|| E::missing_field(name))
}

fn convert(quota: &str, values: &Values) -> Result<Fields, ConfigError> {
    let text = |name| values.get(name).cloned();
    let count = |name| values.get(name).map(|text| parse_count(name, text)).transpose();
    let switch = |name| values.get(name).map(|text| parse_switch(name, text)).transpose();
    Ok(Fields {
        algorithm: text("algorithm"),
        quota: quota.parse()?,
        burst: count("burst")?,
        starting_level: count("starting_level")?,
        capacity: count("capacity")?,
        aligned: switch("aligned")?,
        zone: text("zone"),
        starts_on: text("starts_on"),
        slots: count("slots")?,
        margin: text("margin"),
        store: text("store").map(Secret),
        on_outage: text("on_outage"),
        prefix: text("prefix"),
        deadline: text("deadline"),
        lease: text("lease"),
        root_certificates: text("root_certificates"),
        client_certificate: text("client_certificate"),
        client_key: text("client_key"),
        shadow: switch("shadow")?.unwrap_or(false),
    })
}

impl Fields {
    /// Reads fields whose names are in any case, and whose values may all be text.
    pub fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Not every format says which field a bad value was in.
        let Written(fields) =
            serde_path_to_error::deserialize(deserializer).map_err(D::Error::custom)?;
        Ok(fields)
    }
}
