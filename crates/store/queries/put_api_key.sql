INSERT OR REPLACE INTO api_keys (id, tenant, node, key_sha256, description)
VALUES (?1, ?2, ?3, ?4, ?5);
