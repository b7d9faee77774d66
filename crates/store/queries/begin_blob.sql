INSERT INTO blobs (object_key, kind, file_path, bytes, stored_at)
VALUES ($1, $2, $3, 0, $4);
