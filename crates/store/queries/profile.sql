SELECT
    revision,
    sealed
FROM profiles
WHERE tenant = $1 AND profile_name = $2 AND revision = coalesce($3, revision)
ORDER BY revision DESC
LIMIT 1;
