//! Lets a browser context have its own proxy, although only Glovebox's can be reached.
//!
//! The context is pointed at another address of Glovebox's proxy instead. That address has a number,
//! by which the proxy finds what the client has asked for.

use std::sync::Arc;

use glovebox_api::ids::random_bytes;
use glovebox_api::network::ProxySettings;
use glovebox_protocol::layout::ProxyAddress;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The most different proxies that one browser's contexts may have had.
const MAX_PROXIES: usize = 16_384;

/// The most bytes that those proxies and their bypass lists may take together.
const MAX_BYTES: usize = 4 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct ContextProxies {
    /// Numbering starts anywhere, so that a context whose pause record has no proxies does not get a
    /// later context's.
    first_number: u16,
    proxies: Vec<Arc<ProxySettings>>,
    bytes: usize,
}

impl Default for ContextProxies {
    fn default() -> Self {
        let room = u16::MAX - MAX_PROXIES as u16;
        let first_number = 1 + u16::from_le_bytes(random_bytes()) % room;
        Self { first_number, proxies: Vec::new(), bytes: 0 }
    }
}

impl ContextProxies {
    pub fn get(&self, number: u16) -> Option<Arc<ProxySettings>> {
        self.proxies.get(usize::from(number.checked_sub(self.first_number)?)).cloned()
    }

    /// Returns new parameters for a `Target.createBrowserContext` that names a proxy. The error is for
    /// the client.
    pub fn redirect(&mut self, params: &str) -> Result<Option<String>, String> {
        let options = serde_json::from_str::<Map<String, Value>>(params);
        let mut options = options.map_err(|_| "A context's options must be valid Unicode")?;
        let Some(Value::String(server)) = options.remove("proxyServer") else { return Ok(None) };
        let bypass = options.remove("proxyBypassList").unwrap_or_default();
        let bypass = bypass.as_str().unwrap_or_default();
        if let Some(proxy) = ProxySettings::from_chromium(&server, bypass)? {
            let context_proxy = self.number(proxy, server.len() + bypass.len())?;
            let address = ProxyAddress { context_proxy, ..ProxyAddress::DEFAULT };
            options.insert("proxyServer".into(), address.proxy_server().into());
            options.insert("proxyBypassList".into(), "<-loopback>".into());
        }
        Ok(Some(Value::from(options).to_string()))
    }

    fn number(&mut self, proxy: ProxySettings, bytes: usize) -> Result<u16, &'static str> {
        let known = self.proxies.iter().position(|known| **known == proxy);
        let index = known.unwrap_or(self.proxies.len());
        if known.is_none() {
            if index == MAX_PROXIES || self.bytes + bytes > MAX_BYTES {
                return Err(
                    "A session's contexts can have 16,384 different proxies, of 4 MiB in all",
                );
            }
            self.bytes += bytes;
            self.proxies.push(proxy.into());
        }
        Ok(self.first_number + index as u16)
    }
}
