//! Sandbox backends, the launcher and the warm pool
