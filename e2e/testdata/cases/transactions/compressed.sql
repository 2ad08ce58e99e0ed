-- A transaction inside a compressed payload.
-- SERVERS: 8.0 8.4 9.6
CREATE TABLE t (id INT PRIMARY KEY, body TEXT);
INSERT INTO t VALUES (1,'a');
-- SNAPSHOT
-- DAY 1
SET SESSION binlog_transaction_compression=ON;
BEGIN;
UPDATE t SET body = REPEAT('b',500);
INSERT INTO t VALUES (2,REPEAT('c',500));
COMMIT;
SET SESSION binlog_transaction_compression=OFF;
-- DAY 2
DELETE FROM t WHERE id = 1;
