-- A GTID with a tag.
-- SERVERS: 8.4 9.6
-- NOT-STOCK
CREATE TABLE t (id INT PRIMARY KEY, n INT);
INSERT INTO t VALUES (1,0);
-- SNAPSHOT
-- DAY 1
SET gtid_next='AUTOMATIC:repair';
UPDATE t SET n = 1;
SET gtid_next='AUTOMATIC';
-- DAY 2
UPDATE t SET n = 2;
