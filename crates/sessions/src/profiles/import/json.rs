//! Reads Playwright's `storageState`, and the lists of cookies that Playwright, Puppeteer, Selenium
//! and browser extensions export.

use std::collections::HashSet;

use glovebox_browser::storage_state::{
    Cookie, MAX_ORIGINS, OriginStorage, SameSite, Storage, origin_of,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use super::field::Field;
use super::{FORMATS, MAX_COOKIES, expiry, scoped};

/// The most localStorage items of an origin, databases of an origin, and stores of a database.
const MAX_ENTRIES: usize = 1_000_000;

const WEB_ADDRESS: &str = "an http or https address, such as https://example.com";

#[derive(Deserialize)]
struct StateFields<'a> {
    #[serde(borrow)]
    cookies: Option<&'a RawValue>,
    origins: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CookieFields<'a> {
    #[serde(borrow)]
    name: Option<&'a RawValue>,
    value: Option<&'a RawValue>,
    url: Option<&'a RawValue>,
    domain: Option<&'a RawValue>,
    path: Option<&'a RawValue>,
    expires: Option<&'a RawValue>,
    expiration_date: Option<&'a RawValue>,
    expiry: Option<&'a RawValue>,
    session: Option<&'a RawValue>,
    host_only: Option<&'a RawValue>,
    http_only: Option<&'a RawValue>,
    secure: Option<&'a RawValue>,
    same_site: Option<&'a RawValue>,
    partition_key: Option<&'a RawValue>,
    #[serde(rename = "_crHasCrossSiteAncestor")]
    has_cross_site_ancestor: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Partition {
    #[serde(alias = "sourceOrigin")]
    top_level_site: Option<String>,
    has_cross_site_ancestor: Option<bool>,
}

#[derive(Deserialize)]
struct OriginFields<'a> {
    #[serde(borrow)]
    origin: Option<&'a RawValue>,
    #[serde(rename = "localStorage")]
    local: Option<&'a RawValue>,
    #[serde(rename = "indexedDB")]
    databases: Option<&'a RawValue>,
}

/// The fields that are checked of a localStorage item, a database or one of its stores.
#[derive(Deserialize)]
struct EntryFields<'a> {
    #[serde(borrow)]
    name: Option<&'a RawValue>,
    value: Option<&'a RawValue>,
    version: Option<&'a RawValue>,
    stores: Option<&'a RawValue>,
    indexes: Option<&'a RawValue>,
    records: Option<&'a RawValue>,
}

pub fn read(text: &str) -> Result<Storage, String> {
    // An error of syntax says what was expected and where, and quotes nothing.
    let json: &RawValue = serde_json::from_str(text).map_err(|error| {
        let problem = error.to_string().replace(" column ", ", column ");
        format!("it is not valid JSON: {problem}")
    })?;
    if json.get().starts_with('[') {
        let cookies = read_cookies(&Field { path: "cookies".into(), json: Some(json) })?;
        return Ok(Storage { cookies, origins: Vec::new() });
    }
    let state: StateFields = Field { path: "the file".into(), json: Some(json) }.object()?;
    if state.cookies.is_none() && state.origins.is_none() {
        return Err(format!("{FORMATS}: missing field `cookies`"));
    }
    let mut storage = Storage::default();
    if state.cookies.is_some() {
        storage.cookies = read_cookies(&Field { path: "cookies".into(), json: state.cookies })?;
    }
    if state.origins.is_some() {
        storage.origins = read_origins(&Field { path: "origins".into(), json: state.origins })?;
    }
    Ok(storage)
}

fn read_cookies(list: &Field) -> Result<Vec<Cookie>, String> {
    list.entries(MAX_COOKIES)?.map(|entry| read_cookie(&entry)).collect()
}

fn read_cookie(entry: &Field) -> Result<Cookie, String> {
    let given: CookieFields = entry.object()?;
    let name = entry.child("name", given.name).string()?;
    let value = entry.child("value", given.value).string()?;
    let url = read_url(&entry.child("url", given.url))?;
    let domain_field = entry.child("domain", given.domain);
    let domain = domain_field
        .optional::<String>("a string")?
        .filter(|domain| !domain.is_empty())
        .or_else(|| url.as_ref()?.host_str().map(Into::into))
        .filter(|domain| !domain.trim_start_matches('.').is_empty())
        .ok_or_else(|| domain_field.must_be("a host name, unless the cookie has a url"))?;
    let is_host_only = entry.child("hostOnly", given.host_only).flag()?;
    // As in Playwright, a url stands for its folder, and https makes the cookie secure.
    let folder = url.as_ref().and_then(|url| Some(&url.path()[..=url.path().rfind('/')?]));
    let path = entry.child("path", given.path).optional::<String>("a string")?;
    let is_https = url.as_ref().is_some_and(|url| url.scheme() == "https");
    let partition = read_partition(&entry.child("partitionKey", given.partition_key))?;
    let ancestor = entry.child("_crHasCrossSiteAncestor", given.has_cross_site_ancestor).flag()?;
    let mut cookie = Cookie {
        name,
        value,
        domain: scoped(&domain, is_host_only.unwrap_or(!domain.starts_with('.'))),
        path: path.unwrap_or_else(|| folder.unwrap_or("/").into()),
        expires: read_expiry(entry, &given)?,
        http_only: entry.child("httpOnly", given.http_only).flag()?.unwrap_or(false),
        secure: entry.child("secure", given.secure).flag()?.unwrap_or(false) || is_https,
        same_site: read_same_site(&entry.child("sameSite", given.same_site))?,
        partition_key: partition.top_level_site.filter(|site| !site.is_empty()),
        has_cross_site_ancestor: partition.has_cross_site_ancestor.or(ancestor),
    };
    cookie.repair_same_site();
    Ok(cookie)
}

fn read_url(field: &Field) -> Result<Option<Url>, String> {
    let Some(text) = field.optional::<String>(WEB_ADDRESS)? else { return Ok(None) };
    let url = Url::parse(&text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.map(Some).ok_or_else(|| field.must_be(WEB_ADDRESS))
}

fn read_expiry(entry: &Field, given: &CookieFields) -> Result<f64, String> {
    let mut seconds = None;
    for field in [
        entry.child("expires", given.expires),
        entry.child("expirationDate", given.expiration_date),
        entry.child("expiry", given.expiry),
    ] {
        seconds = seconds.or(field.optional("a number of seconds since 1970, or -1")?);
    }
    let is_for_session = entry.child("session", given.session).flag()? == Some(true);
    Ok(expiry(seconds.filter(|_| !is_for_session).unwrap_or(0.0)))
}

fn read_same_site(field: &Field) -> Result<Option<SameSite>, String> {
    const WORDS: &str = "Strict, Lax or None";
    let word = field.optional::<String>(WORDS)?.unwrap_or_default();
    match word.to_ascii_lowercase().as_str() {
        "strict" => Ok(Some(SameSite::Strict)),
        "lax" => Ok(Some(SameSite::Lax)),
        "none" | "no_restriction" => Ok(Some(SameSite::None)),
        "" | "default" | "null" | "unset" | "unspecified" => Ok(None),
        _ => Err(field.must_be(WORDS)),
    }
}

fn read_partition(field: &Field) -> Result<Partition, String> {
    const FORMS: &str = "a top-level site, or an object with a topLevelSite";
    if field.check_starts_with('{', FORMS).is_ok() {
        return Ok(field.optional(FORMS)?.unwrap_or_default());
    }
    Ok(Partition { top_level_site: field.optional(FORMS)?, has_cross_site_ancestor: None })
}

fn read_origins(list: &Field) -> Result<Vec<OriginStorage>, String> {
    let mut seen = HashSet::new();
    let mut origins = Vec::new();
    for entry in list.entries(MAX_ORIGINS)? {
        let given: OriginFields = entry.object()?;
        let field = entry.child("origin", given.origin);
        let origin = origin_of(&field.string()?).ok_or_else(|| field.must_be(WEB_ADDRESS))?;
        if !seen.insert(origin.clone()) {
            return Err(format!("{} repeats an earlier origin; join the two", field.path));
        }
        if given.local.is_some() {
            check_items(&entry.child("localStorage", given.local))?;
        }
        if given.databases.is_some() {
            check_databases(&entry.child("indexedDB", given.databases))?;
        }
        let local = given.local.map(Into::into).unwrap_or_default();
        origins.push(OriginStorage::new(
            origin,
            local,
            given.databases.map(Into::into).unwrap_or_default(),
        ));
    }
    Ok(origins)
}

/// These strings are not parsed, because they may hold halves of characters.
fn check_items(list: &Field) -> Result<(), String> {
    for item in list.entries(MAX_ENTRIES)? {
        let given: EntryFields = item.object()?;
        item.child("name", given.name).check_starts_with('"', "a string")?;
        item.child("value", given.value).check_starts_with('"', "a string")?;
    }
    Ok(())
}

/// Only a browser can check the records. A database that it refuses is named when it is loaded.
fn check_databases(list: &Field) -> Result<(), String> {
    for database in list.entries(MAX_ENTRIES)? {
        let given: EntryFields = database.object()?;
        database.child("name", given.name).check_starts_with('"', "a string")?;
        database.child("version", given.version).optional::<f64>("a number")?;
        let stores = database.child("stores", given.stores);
        for store in stores.entries(MAX_ENTRIES)? {
            let given: EntryFields = store.object()?;
            store.child("name", given.name).check_starts_with('"', "a string")?;
            store.child("indexes", given.indexes).check_starts_with('[', "a list")?;
            store.child("records", given.records).check_starts_with('[', "a list")?;
        }
    }
    Ok(())
}
