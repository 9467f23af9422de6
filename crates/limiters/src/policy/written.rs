//! Reading a policy's fields from whatever people write: a file in any format, or variables.

use std::collections::BTreeMap;
use std::fmt;

use limiter_core::ConfigError;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};

use super::fields::{Fields, NAMES, Secret, is_same_name};
use super::scalar::{Scalar, parse_count, parse_switch};

/// [`Fields`], with their names in any case and their values as text or as what they are.
pub(super) struct Written(pub(super) Fields);

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A binary format does not say what a value is, and nobody types one.
        if deserializer.is_human_readable() {
            deserializer.deserialize_map(Table).map(Self)
        } else {
            Fields::deserialize(deserializer).map(Self)
        }
    }
}

struct Table;

impl<'de> Visitor<'de> for Table {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a policy: a table with a `quota`")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Fields, M::Error> {
        let mut values = BTreeMap::new();
        while let Some(key) = map.next_key::<String>()? {
            let name = NAMES.iter().find(|name| is_same_name(name, &key));
            let name = *name.ok_or_else(|| Error::unknown_field(&key, NAMES))?;
            if let Scalar(Some(value)) = map.next_value()?
                && values.insert(name, value).is_some()
            {
                return Err(Error::duplicate_field(name));
            }
        }
        let quota = values.get("quota").ok_or_else(|| Error::missing_field("quota"))?;
        convert(quota, &values).map_err(Error::custom)
    }
}

fn convert(quota: &str, values: &BTreeMap<&str, String>) -> Result<Fields, ConfigError> {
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
        shadow: switch("shadow")?.unwrap_or(false),
    })
}
