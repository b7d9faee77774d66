//! Durable records: sessions, events and keys
