SELECT
    profile_name,
    revision,
    saved_at,
    session_id,
    bytes
FROM profiles
WHERE tenant = $1 AND profile_name = $2
ORDER BY revision DESC;
