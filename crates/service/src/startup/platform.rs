//! Starts the components that sessions and runs share.

use std::sync::Arc;

use glovebox_api::Error;
use glovebox_platform::access::{Access, Keys, Tenants, Tokens};
use glovebox_platform::admission::Admission;
use glovebox_platform::approvals::Approvals;
use glovebox_platform::archive::Archive;
use glovebox_platform::audit::Audit;
use glovebox_platform::cluster::{Cluster, Fleet, NodeOffer};
use glovebox_platform::files::Files;
use glovebox_platform::lifecycle::LifecycleServices;
use glovebox_platform::media::MediaStore;
use glovebox_platform::metrics::Metrics;
use glovebox_platform::paused::PausedStore;
use glovebox_platform::secrets::SecretStore;
use glovebox_platform::shutdown::Shutdown;
use glovebox_platform::webhooks::Webhooks;

use super::Dependencies;
use crate::settings::Settings;

/// The shared components, while the rest are put together.
pub struct Platform {
    pub access: Access,
    pub approvals: Approvals,
    pub archive: Archive,
    pub audit: Audit,
    pub cluster: Cluster,
    pub files: Files,
    pub lifecycle: LifecycleServices,
    pub media: MediaStore,
    pub metrics: Metrics,
    pub secrets: SecretStore,
    pub tenants: Tenants,
    pub tokens: Tokens,
    pub webhooks: Webhooks,
}

impl Platform {
    /// In a fleet, this also takes the node's lease and starts renewing it.
    pub async fn start(
        settings: &Settings,
        dependencies: &Dependencies,
        tenants: Tenants,
        shutdown: Shutdown,
    ) -> Result<Self, Error> {
        let Dependencies { backend, store, keyring, blobs, admin_key, .. } = dependencies;
        let metrics = Metrics::default();
        let audit =
            Audit::start(settings.audit.clone(), store.clone(), keyring.clone(), metrics.clone());
        let keys =
            Keys::open(admin_key.clone(), tenants.clone(), store.clone(), audit.clone()).await?;
        let files = Files::new(settings.files.clone()).await.map_err(Error::internal)?;
        let media = MediaStore::open(settings.media.clone()).map_err(Error::internal)?;

        let (cluster, lease_task) = match settings.fleet.clone() {
            Some(fleet_settings) => {
                let offer = NodeOffer {
                    isolation: backend.describe().isolation,
                    slots: settings.admission.max_slots,
                    admin_key_hash: admin_key.to_string(),
                };
                let (fleet, lease_task) =
                    Fleet::join(fleet_settings, store, keyring, offer).await?;
                (Cluster::Fleet(fleet), Some(lease_task))
            }
            None => (Cluster::Single, None),
        };
        let backend = Arc::clone(backend);
        let spare_memory = move || backend.spare_memory();
        let admission = Admission::new(
            settings.admission,
            spare_memory,
            audit.clone(),
            cluster.clone(),
            metrics.clone(),
        );
        if let Some(lease_task) = lease_task {
            let admission = admission.clone();
            tokio::spawn(lease_task.run(shutdown.clone(), move || admission.used_slots()));
        }

        let fleet_key = cluster.fleet().map(|_| keyring.derive("tokens")).transpose()?;
        let tokens = Tokens::new(fleet_key.as_deref());
        let secrets = SecretStore::open(
            settings.secrets.clone(),
            store.clone(),
            keyring.clone(),
            cluster.clone(),
            metrics.clone(),
        );
        let webhooks = Webhooks::new(settings.webhooks.clone(), audit.clone(), shutdown.clone());
        Ok(Self {
            access: Access::new(keys, tokens.clone(), cluster.clone()),
            approvals: Approvals::new(cluster.clone(), webhooks.clone()),
            archive: Archive::new(files.clone(), media.clone(), blobs.clone()),
            lifecycle: LifecycleServices {
                admission,
                paused: PausedStore::new(store.clone(), keyring.clone()),
                shutdown,
            },
            secrets: secrets.await?,
            audit,
            cluster,
            files,
            media,
            metrics,
            tenants,
            tokens,
            webhooks,
        })
    }
}
