//! Messages between the host and a guest
