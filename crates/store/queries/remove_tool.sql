DELETE FROM tools
WHERE tenant = $1 AND tool_name = $2;
