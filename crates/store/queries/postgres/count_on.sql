-- Has new rows follow those that were copied with their numbers.
SELECT
    setval(pg_get_serial_sequence('sessions', 'seq'), (SELECT max(seq) FROM sessions)) AS sessions,
    setval(pg_get_serial_sequence('events', 'seq'), (SELECT max(seq) FROM events)) AS events,
    setval(pg_get_serial_sequence('audit', 'id'), (SELECT max(id) FROM audit)) AS audit;
