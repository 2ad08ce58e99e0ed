-- Many changes in one transaction, with little net effect.
CREATE TABLE t (id INT PRIMARY KEY, n INT);
INSERT INTO t VALUES (1,0), (2,0), (3,0), (4,0), (5,NULL);
-- SNAPSHOT
-- DAY 1
BEGIN;
UPDATE t SET n = 9 WHERE id = 1;
UPDATE t SET n = 0 WHERE id = 1;
DELETE FROM t WHERE id IN (2,3,4);
INSERT INTO t VALUES (2,0), (3,7), (6,1);
DELETE FROM t WHERE id = 6;
UPDATE t SET n = 0 WHERE id = 5;
COMMIT;
-- DAY 2
UPDATE t SET n = NULL WHERE id = 5;
-- DAY 3
INSERT INTO t VALUES (4,0);
