UPDATE blobs
SET owner_id = NULL, stored_at = 0
WHERE
    kind = 'checkpoint' AND stored_at < $1 AND owner_id IS NOT NULL
    AND NOT EXISTS (
        SELECT checkpoints.id FROM checkpoints
        WHERE checkpoints.id = blobs.owner_id
    );
