-- Invisible columns, one of them the key.
-- SERVERS: 8.0 8.4 9.6
SET SESSION sql_generate_invisible_primary_key=ON;
CREATE TABLE t (a INT, hidden INT INVISIBLE DEFAULT 5);
SET SESSION sql_generate_invisible_primary_key=OFF;
INSERT INTO t (a) VALUES (1), (1);
-- SNAPSHOT
-- DAY 1
UPDATE t SET hidden = 6 WHERE my_row_id = 2;
-- DAY 2
DELETE FROM t WHERE my_row_id = 1;
