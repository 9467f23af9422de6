//! Decisions serialize as their accessors read.

use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::{Allowed, Denied};

impl Serialize for Allowed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Allowed", 5)?;
        fields.serialize_field("remaining", &self.remaining())?;
        fields.serialize_field("reset_after_secs", &self.reset_after().as_secs_f64())?;
        fields.serialize_field("delay_secs", &self.delay().as_secs_f64())?;
        fields.serialize_field("degraded", &self.degraded())?;
        fields.serialize_field("shadowed", &self.shadowed())?;
        fields.end()
    }
}

impl Serialize for Denied {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Denied", 4)?;
        fields.serialize_field("reason", &self.reason())?;
        fields.serialize_field("retry_after_secs", &self.retry_after().map(|d| d.as_secs_f64()))?;
        fields.serialize_field("limit", &self.limit())?;
        fields.serialize_field("degraded", &self.degraded())?;
        fields.end()
    }
}
