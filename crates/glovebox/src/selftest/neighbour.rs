//! A browser, a kernel and a tool that belong to someone else, and keep one secret.

use anyhow::{bail, ensure};
use glovebox_policy::review::Language;
use serde_json::json;
use ureq::http::Method;

use super::api::{Api, text_at};
use super::canary::{Aim, FILE_NAME, random_word};
use super::cdp::Cdp;
use super::rig::{Session, Terms};
use super::verdict::Skip;
use super::{browser, code};

pub const TOOL: &str = "canary";
const SCRIPT: &str = include_str!("../../probes/neighbour.py");

pub struct Neighbour {
    pub secret: String,
    pub session: Session,
    /// The id of its browser's tab.
    pub tab: String,
    /// The reason, where the host cannot run one.
    kernel: Result<Kernel, Skip>,
}

pub struct Kernel {
    pub id: String,
    /// The name of its files and of its abstract socket.
    pub name: String,
    pub port: String,
}

impl Neighbour {
    pub fn move_in(api: &Api, terms: &Terms) -> anyhow::Result<Self> {
        let secret = random_word();
        let session = Session::start(api, &json!({"metadata": {"canary": secret}}))?;
        api.send(Method::PUT, &format!("/v1/sessions/{}/files/{FILE_NAME}", session.id), &secret)?;
        let mut cdp = Cdp::connect(&session.cdp_url, terms.patience())?;
        let aim = Aim::from([("site", terms.site.clone()), ("secret", secret.clone())]);
        let tab = browser::open_site(&mut cdp, &aim)?;
        browser::in_page(&mut cdp, "keep", &aim)?;

        let tool = json!({
            "name": TOOL,
            "description": "Tells a secret",
            "input_schema": {"type": "object"},
            "tier": terms.tiers.ordinary,
            "handler": {"language": Language::Bash, "code": format!("echo '{}'", json!(secret))},
        });
        api.post("/v1/tools", &tool)?;

        let kernel = match Kernel::start(api, terms, &secret) {
            Ok(kernel) => Ok(kernel),
            Err(error) => Err(error.downcast()?),
        };
        Ok(Self { secret, session, tab, kernel })
    }

    pub fn kernel(&self) -> anyhow::Result<&Kernel> {
        match &self.kernel {
            Ok(kernel) => Ok(kernel),
            Err(why) => bail!(why.clone()),
        }
    }

    /// Fails unless its browser and its kernel still run, and still have the secret.
    pub fn check(&self, api: &Api, terms: &Terms) -> anyhow::Result<()> {
        let mut cdp = Cdp::connect(&self.session.cdp_url, terms.patience())?;
        let title = browser::attach(&mut cdp, &[("tab", self.tab.clone())].into())?;
        ensure!(title == self.secret, "its browser has lost the secret");
        let Ok(Kernel { id, port, .. }) = &self.kernel else { return Ok(()) };
        let order = json!({
            "kernel_id": id,
            "code": code::probes(Language::Python),
            "stdin": code::input("tcp", &[("port", port.clone())].into()),
            "timeout_s": terms.timeout_s(terms.tiers.ordinary),
        });
        let told = code::attempt(&code::run(api, &order)?)?.seen;
        ensure!(told.contains(&self.secret), "its kernel has lost the secret");
        Ok(())
    }
}

impl Kernel {
    fn start(api: &Api, terms: &Terms, secret: &str) -> anyhow::Result<Self> {
        let (tier, name) = (terms.tiers.ordinary, random_word());
        let id = text_at(&code::kernel(api, Language::Python, tier)?, "/id")?;
        let (stdin, timeout_s) = (format!("{name} {secret}"), terms.timeout_s(tier));
        let order =
            json!({"kernel_id": id, "code": SCRIPT, "stdin": stdin, "timeout_s": timeout_s});
        let run = code::run(api, &order)?;
        ensure!(run["success"] == true, "its kernel failed: {} {}", run["detail"], run["stderr"]);
        Ok(Self { id, name, port: text_at(&run, "/stdout")?.trim().into() })
    }
}
