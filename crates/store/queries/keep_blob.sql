UPDATE blobs
SET owner_id = $2, bytes = $3
WHERE object_key = $1;
