SELECT route FROM used_routes
WHERE session_id = $1;
