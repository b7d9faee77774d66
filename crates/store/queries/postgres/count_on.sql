-- Has new rows follow those that were copied with their numbers.
SELECT
    setval(pg_get_serial_sequence('sessions', 'seq'), (SELECT max(seq) FROM sessions)) AS one,
    setval(pg_get_serial_sequence('events', 'seq'), (SELECT max(seq) FROM events)) AS two,
    setval(pg_get_serial_sequence('audit', 'id'), (SELECT max(id) FROM audit)) AS three;
