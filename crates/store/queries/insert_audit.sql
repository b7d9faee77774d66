INSERT INTO audit (record)
VALUES (?1);
