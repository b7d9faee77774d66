DELETE FROM blobs
WHERE object_key = $1;
