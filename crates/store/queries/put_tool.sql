INSERT OR REPLACE INTO tools (tenant, tool_name, node, declaration)
VALUES (?1, ?2, ?3, ?4);
