//! The agent that runs as init inside every sandbox
