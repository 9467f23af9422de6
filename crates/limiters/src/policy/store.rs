use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use limiter_core::backend::parse_duration;
use limiter_core::{ConfigError, Options};
use limiter_store::config::{Fields, Secret, choose};
use limiter_store::{Engine, Names, OnOutage, StoreError};

use crate::store::Location;
use crate::{Store, StoreOptions};

/// Where a policy keeps its state.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StoreSettings {
    Memory,
    Shared(Box<SharedStore>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SharedStore {
    url: Secret,
    on_outage: OnOutage,
    prefix: Option<String>,
    deadline: Option<Duration>,
    /// These are the names of files.
    root_certificates: Option<String>,
    client_certificate: Option<(String, String)>,
}

impl StoreSettings {
    /// What memory has no use for is checked and then ignored, so that `store` alone switches.
    pub(super) fn new(fields: &Fields) -> Result<Self, ConfigError> {
        let choices =
            [("local", OnOutage::Local), ("allow", OnOutage::Allow), ("deny", OnOutage::Deny)];
        let on_outage = |text: &str| choose("on_outage", text, &choices);
        let chosen = fields.on_outage.as_deref().map(on_outage).transpose()?;
        let deadline =
            fields.deadline.as_deref().map(|text| parse_duration("deadline", text)).transpose()?;
        let client_certificate = fields.client_certificate.clone().zip(fields.client_key.clone());
        if let (None, Some(half)) =
            (&client_certificate, fields.client_certificate.as_ref().or(fields.client_key.as_ref()))
        {
            return Err(ConfigError::new(
                "client_certificate",
                half,
                "both it and `client_key`, or neither",
            ));
        }
        match &fields.store {
            Some(url) if Location::of(&url.0)? != Location::Memory => {
                Ok(Self::Shared(Box::new(SharedStore {
                    url: Secret(url.0.trim().into()),
                    on_outage: chosen.map_or_else(|| on_outage(""), Ok)?,
                    prefix: fields.prefix.clone(),
                    deadline,
                    root_certificates: fields.root_certificates.clone(),
                    client_certificate,
                })))
            }
            _ => Ok(Self::Memory),
        }
    }

    /// `options` give memory its clock.
    pub(super) async fn open(&self, options: &Options) -> Result<Store, StoreError> {
        let Self::Shared(shared) = self else {
            return Ok(Store::over(Engine::in_memory(options.clone()), OnOutage::Local));
        };
        let read = |field, file: &String| {
            std::fs::read(file).map_err(|error| {
                ConfigError::new(field, file, format_args!("a file that can be read: {error}"))
            })
        };
        let mut options = shared.prefix.iter().fold(StoreOptions::new(), StoreOptions::prefix);
        options = shared.deadline.into_iter().fold(options, StoreOptions::deadline);
        if let Some(file) = &shared.root_certificates {
            options = options.root_certificates(read("root_certificates", file)?);
        }
        if let Some((certificate, key)) = &shared.client_certificate {
            options = options.client_certificate(
                read("client_certificate", certificate)?,
                read("client_key", key)?,
            );
        }
        Store::open_with(&shared.url.0, shared.on_outage, options).await
    }

    /// The limiters that policies have built in this place. Each has a connection of its own, so no
    /// store knows of them all.
    pub(super) fn names(&self) -> Option<Arc<Names>> {
        type Place = (String, Option<String>);
        static BY_PLACE: LazyLock<Mutex<HashMap<Place, Arc<Names>>>> =
            LazyLock::new(Mutex::default);
        let Self::Shared(shared) = self else { return None };
        let mut by_place = BY_PLACE.lock().unwrap_or_else(PoisonError::into_inner);
        Some(Arc::clone(by_place.entry((shared.url.0.clone(), shared.prefix.clone())).or_default()))
    }
}
