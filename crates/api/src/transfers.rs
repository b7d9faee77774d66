//! Defines the carrying of files for a CDP client that is on another machine.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// The options of a file that goes straight to a browser.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UploadQuery {
    /// When the file was last changed, which pages see as its `lastModified`.
    #[param(value_type = Option<String>, format = DateTime)]
    pub modified: Option<Timestamp>,
}

/// A file that a browser has been given.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Uploaded {
    /// The file's path in the sandbox, which CDP commands such as `DOM.setFileInputFiles` take.
    pub path: String,
}
