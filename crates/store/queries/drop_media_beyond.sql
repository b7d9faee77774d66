UPDATE blobs
SET owner_id = NULL, stored_at = 0
WHERE object_key IN (
    SELECT object_key FROM (
        SELECT
            object_key,
            sum(bytes) OVER (ORDER BY stored_at DESC, object_key ASC) AS total
        FROM blobs
        WHERE kind IN ('recording', 'thumbnail') AND owner_id IS NOT NULL
    ) AS newest_first
    WHERE total > $1
);
