INSERT OR REPLACE INTO sleepers (id, tenant, node, sealed)
VALUES (?1, ?2, ?3, ?4);
