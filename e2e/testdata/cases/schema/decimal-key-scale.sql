-- More decimals spell a key differently, and it is still the same key.
-- NO-REREAD
-- VERSIONS: 3
CREATE TABLE t (k DECIMAL(6,2) PRIMARY KEY, n INT);
INSERT INTO t VALUES (1.25, 0);
-- SNAPSHOT
-- DAY 1
INSERT INTO t VALUES (1.5, 0), (2.5, 0);
UPDATE t SET n = 1 WHERE k = 1.25;
ALTER TABLE t MODIFY k DECIMAL(7,3);
DELETE FROM t WHERE k = 1.5;
UPDATE t SET n = n + 1;
-- DAY 2
