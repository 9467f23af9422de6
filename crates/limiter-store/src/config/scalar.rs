//! A field's value as its source gave it. Environment variables make text of everything.

use std::fmt;

use limiter_core::ConfigError;
use serde::de::{Deserialize, Deserializer, Error, Visitor};

/// The value as text, or `None` if it is null or blank.
pub(super) struct Scalar(pub(super) Option<String>);

pub(super) fn parse_count(field: &'static str, text: &str) -> Result<u64, ConfigError> {
    let count = text.replace('_', "").parse();
    count.map_err(|_| ConfigError::new(field, text, "a whole number, like 20"))
}

pub(super) fn parse_switch(field: &'static str, text: &str) -> Result<bool, ConfigError> {
    match &*text.to_lowercase() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(ConfigError::new(field, text, "true or false")),
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AsText)
    }
}

struct AsText;

macro_rules! visit_as_text {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: Error>(self, value: $type) -> Result<Scalar, E> {
            Ok(Scalar(Some(value.to_string().trim().to_owned()).filter(|text| !text.is_empty())))
        }
    )*};
}

impl<'de> Visitor<'de> for AsText {
    type Value = Scalar;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number or a boolean")
    }

    visit_as_text!(visit_str: &str, visit_bool: bool, visit_u64: u64, visit_i64: i64, visit_f64: f64);

    fn visit_unit<E: Error>(self) -> Result<Scalar, E> {
        Ok(Scalar(None))
    }

    fn visit_none<E: Error>(self) -> Result<Scalar, E> {
        Ok(Scalar(None))
    }

    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<Scalar, D::Error> {
        value.deserialize_any(self)
    }
}

/// A list of texts, or one text that has commas of its own, as one text.
pub(super) struct List(pub(super) Option<String>);

impl<'de> Deserialize<'de> for List {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        #[serde(untagged, expecting = "a list, or text with commas")]
        enum Either {
            One(Scalar),
            Many(Vec<String>),
        }

        Ok(Self(match Either::deserialize(deserializer)? {
            Either::One(Scalar(text)) => text,
            Either::Many(items) => Some(items.join(",")),
        }))
    }
}
