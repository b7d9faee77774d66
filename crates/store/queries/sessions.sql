-- The conditions and the order are added to this.
SELECT
    seq,
    id,
    created_at,
    facts,
    is_paused,
    ended_at,
    end_reason,
    end_detail,
    EXISTS(
        SELECT blobs.object_key FROM blobs
        WHERE blobs.owner_id = sessions.id AND blobs.kind = 'recording'
    ) AS has_recording
FROM sessions
