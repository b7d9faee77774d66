UPDATE blobs
SET owner_id = NULL, stored_at = 0
WHERE kind = $1 AND stored_at < $2 AND owner_id IS NOT NULL;
