-- The version of a session that still runs is neither counted nor deleted.
WITH finished AS (
    SELECT
        profiles.revision,
        row_number() OVER (
            ORDER BY profiles.revision DESC
        ) AS age
    FROM profiles
    LEFT JOIN sessions ON profiles.session_id = sessions.id
    WHERE
        profiles.tenant = $1
        AND profiles.profile_name = $2
        AND (sessions.id IS NULL OR sessions.ended_at IS NOT NULL OR sessions.id = $3)
)

DELETE FROM profiles
WHERE
    tenant = $1
    AND profile_name = $2
    AND revision IN (
        SELECT finished.revision FROM finished
        WHERE finished.age > $4
    );
