-- The last process on the same data folder has ended, or the folder would be locked.
DELETE FROM nodes
WHERE node = $1 AND (folder = $2 OR expires_at < now());
