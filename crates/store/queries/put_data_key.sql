INSERT OR REPLACE INTO data_keys (id, sealed)
VALUES (?1, ?2);
