INSERT OR REPLACE INTO secrets (tenant, secret_name, node, binding, sealed)
VALUES (?1, ?2, ?3, ?4, ?5);
