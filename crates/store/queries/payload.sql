SELECT sealed FROM payloads
WHERE id = $1;
