SELECT
    object_key,
    file_path,
    bytes
FROM blobs
WHERE kind = $1 AND owner_id = $2
ORDER BY file_path;
