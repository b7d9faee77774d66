UPDATE blobs
SET owner_id = NULL, stored_at = 0
WHERE kind = $1 AND owner_id = $2 AND ($3 IS NULL OR file_path = $3);
