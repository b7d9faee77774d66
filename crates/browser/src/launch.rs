//! Builds Chromium's command line.

use glovebox_api::Viewport;
use glovebox_api::switches::EXTENSION_DEBUGGING;
use glovebox_protocol::layout;

/// The build of Chromium to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// The headless shell: small and quick.
    Headless,
    /// The whole browser, without a window.
    Full,
}

const SWITCHES: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--screen-info={1920x1080}",
    // The headless shell has no site isolation without this.
    "--site-per-process",
    // Loopback would otherwise skip the proxy and reach nothing.
    "--proxy-bypass-list=<-loopback>",
    // An idle browser sends nothing.
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-extensions",
    "--disable-field-trial-config",
    "--disable-sync",
    "--disable-updater-scheduler",
    "--metrics-recording-only",
    // No switch turns these services off. Chromium refuses port 1 without opening a connection.
    "--component-updater=url-source=https://localhost:1/",
    "--gaia-url=https://localhost:1/",
    "--gcm-checkin-url=https://localhost:1/",
    // Automation clients count on these switches when they launch a browser themselves.
    "--allow-pre-commit-input",
    "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",
    "--disable-back-forward-cache",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-hang-monitor",
    "--disable-infobars",
    "--disable-ipc-flooding-protection",
    "--disable-popup-blocking",
    "--disable-prompt-on-repost",
    "--disable-renderer-backgrounding",
    "--disable-search-engine-choice-screen",
    "--enable-features=CDPScreenshotNewSurface,SkipListAccountsWithoutGaiaCookies",
    "--enable-unsafe-swiftshader",
    "--force-color-profile=srgb",
    "--hide-scrollbars",
    "--mute-audio",
    "--no-default-browser-check",
    "--no-first-run",
    "--password-store=basic",
];

const DISABLED_FEATURES: &[&str] = &[
    // These features call Google.
    "AimEnabled",
    "AutofillServerCommunication",
    "LensOverlay",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PreconnectToSearch",
    "Translate",
    // Nobody sees the toolbar, and these parts of it each cost a process.
    "InitialWebUI",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxPopup",
    "WebUIReloadButton",
    // These features change navigation or input in ways that automation clients do not expect.
    "AvoidCorsURLLoaderRestartOnRedirect",
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "HttpsFirstBalancedModeAutoEnable",
    "HttpsUpgrades",
    "PaintHolding",
    "SuppressFullscreenFromUnfocusedView",
    "ThirdPartyStoragePartitioning",
];

/// Returns the arguments for a Chromium, with the operator's `extra` switches.
pub fn arguments(flavor: Flavor, extra: &[String]) -> Vec<String> {
    let Viewport { width, height } = Viewport::DEFAULT;
    let mut arguments: Vec<String> = SWITCHES.iter().map(ToString::to_string).collect();
    arguments.extend([
        format!("--disable-features={}", DISABLED_FEATURES.join(",")),
        format!("--proxy-server={}", layout::ProxyAddress::DEFAULT.proxy_server()),
        format!("--user-data-dir={}/profile", layout::HOME),
        format!("--window-size={width},{height}"),
    ]);
    for switch in extra {
        merge(&mut arguments, switch);
    }
    arguments.push(match flavor {
        // The relay opens the shell's first tab, once something needs it.
        Flavor::Headless => "--no-startup-window".into(),
        Flavor::Full => "about:blank".into(),
    });
    arguments
}

/// Chromium keeps only the last of a repeated switch, which would discard our feature lists.
fn merge(arguments: &mut Vec<String>, switch: &str) {
    for prefix in ["--enable-features=", "--disable-features=", "--blink-settings="] {
        if let Some(more) = switch.strip_prefix(prefix)
            && let Some(ours) = arguments.iter_mut().find(|ours| ours.starts_with(prefix))
        {
            return ours.extend([",", more]);
        }
    }
    if switch.starts_with("--load-extension=") || switch == EXTENSION_DEBUGGING {
        arguments.retain(|ours| ours != "--disable-extensions");
    }
    arguments.push(switch.into());
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_operators_features_are_added_to_ours() {
        let arguments = super::arguments(
            super::Flavor::Full,
            &["--disable-features=Mine".into(), "--lang=de".into()],
        );
        let lists: Vec<_> = arguments.iter().filter(|a| a.starts_with("--disable-feat")).collect();
        assert!(matches!(lists[..], [one] if one.contains("Translate") && one.ends_with(",Mine")));
        assert!(arguments.contains(&"--lang=de".into()));
    }
}
