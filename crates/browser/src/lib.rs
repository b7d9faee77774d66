//! The CDP relay and Chromium's launch settings
