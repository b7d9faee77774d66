SELECT
    profile_name,
    saved_at,
    session_id,
    bytes,
    revision
FROM profiles
WHERE
    tenant = $1
    AND (profile_name, revision) IN (
        SELECT
            profile_name,
            max(revision) AS latest
        FROM profiles
        WHERE tenant = $1
        GROUP BY profile_name
    )
ORDER BY profile_name;
