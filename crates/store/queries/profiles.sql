-- SQLite takes the other columns from the row that has the maximum.
SELECT
    profile_name,
    saved_at,
    session_id,
    bytes,
    max(revision) AS revision
FROM profiles
WHERE tenant = ?1
GROUP BY profile_name
ORDER BY profile_name;
