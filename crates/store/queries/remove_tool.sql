DELETE FROM tools
WHERE tenant = ?1 AND name = ?2;
