INSERT OR REPLACE INTO tools (tenant, name, node, declaration)
VALUES (?1, ?2, ?3, ?4);
