//! Safe wrappers for the Linux calls that need unsafe
