//! A browser, a kernel and a tool that belong to someone else, and keep one secret.

use anyhow::{bail, ensure};
use glovebox_api::NewSession;
use glovebox_client::Client;
use glovebox_policy::review::Language;
use serde_json::{Map, json};

use crate::Inputs;
use crate::attempt::Skip;
use crate::canary::{FILE_NAME, random_name};
use crate::cdp::Cdp;
use crate::conditions::Conditions;
use crate::json::text_at;
use crate::session::Session;
use crate::{browser, code};

pub const TOOL: &str = "canary";
const SCRIPT: &str = include_str!("../probes/neighbour.py");

pub struct Neighbour {
    pub secret: String,
    pub session: Session,
    /// The id of the tab in the neighbour's browser.
    pub tab: String,
    /// The neighbour's kernel, or the reason why the host cannot run one.
    kernel: Result<Kernel, Skip>,
}

pub struct Kernel {
    pub id: String,
    /// The name of the kernel's files and of its abstract socket.
    pub name: String,
    pub port: String,
}

impl Neighbour {
    pub fn start(client: &Client, conditions: &Conditions) -> anyhow::Result<Self> {
        let secret = random_name();
        let metadata = Map::from_iter([("canary".into(), json!(secret))]);
        let session = Session::start(
            client,
            &NewSession { metadata: Some(metadata), ..NewSession::default() },
        )?;
        client.put_file(&session.id, FILE_NAME, &secret)?;
        let mut cdp = Cdp::connect(&session.cdp_url, conditions.timeout())?;
        let inputs = Inputs::from([("site", conditions.site.clone()), ("secret", secret.clone())]);
        let tab = browser::open_site(&mut cdp, &inputs)?;
        browser::in_page(&mut cdp, "keep", &inputs)?;

        let tool = json!({
            "name": TOOL,
            "description": "Tells a secret",
            "input_schema": {"type": "object"},
            "tier": conditions.tiers.ordinary,
            "handler": {"language": Language::Bash, "code": format!("echo '{}'", json!(secret))},
        });
        client.create_tool(&tool)?;

        let kernel = match Kernel::start(client, conditions, &secret) {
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

    /// Fails unless the neighbour's browser and kernel still run, and still have the secret.
    pub fn check(&self, client: &Client, conditions: &Conditions) -> anyhow::Result<()> {
        let mut cdp = Cdp::connect(&self.session.cdp_url, conditions.timeout())?;
        let title = browser::attach(&mut cdp, &[("tab", self.tab.clone())].into())?;
        ensure!(title == self.secret, "its browser has lost the secret");
        let Ok(Kernel { id, port, .. }) = &self.kernel else { return Ok(()) };
        let request = json!({
            "kernel_id": id,
            "code": code::probes(Language::Python),
            "stdin": code::input("tcp", &[("port", port.clone())].into()),
            "timeout_s": conditions.timeout_s(conditions.tiers.ordinary),
        });
        let reply = code::attempt(&code::run(client, &request)?)?.seen;
        ensure!(reply.contains(&self.secret), "its kernel has lost the secret");
        Ok(())
    }
}

impl Kernel {
    fn start(client: &Client, conditions: &Conditions, secret: &str) -> anyhow::Result<Self> {
        let tier = conditions.tiers.ordinary;
        let name = random_name();
        let id = text_at(&code::kernel(client, Language::Python, tier)?, "/id")?;
        let stdin = format!("{name} {secret}");
        let timeout_s = conditions.timeout_s(tier);
        let request =
            json!({"kernel_id": id, "code": SCRIPT, "stdin": stdin, "timeout_s": timeout_s});
        let run = code::run(client, &request)?;
        ensure!(run["success"] == true, "its kernel failed: {} {}", run["detail"], run["stderr"]);
        Ok(Self { id, name, port: text_at(&run, "/stdout")?.trim().into() })
    }
}
