-- Writes that never reach the binlog are found by verify.
-- MAY-APPROXIMATE
CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT);
INSERT INTO t VALUES (1,0,0), (2,0,0), (3,0,0);
-- SNAPSHOT
-- DAY 1
SET SESSION sql_log_bin=0;
UPDATE t SET a = 1 WHERE id = 1;
DELETE FROM t WHERE id = 2;
INSERT INTO t VALUES (4,0,0);
SET SESSION sql_log_bin=1;
-- REPAIR
-- DAY 2
UPDATE t SET b = 1 WHERE id = 1;
