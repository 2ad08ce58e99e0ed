-- Changes taken back by later transactions of the same day.
CREATE TABLE t (id INT PRIMARY KEY, n INT);
INSERT INTO t VALUES (1,0), (2,0), (3,0), (4,0), (5,NULL);
-- SNAPSHOT
UPDATE t SET n = 5 WHERE id = 4;
-- DAY 1
UPDATE t SET n = 9 WHERE id IN (1,5);
DELETE FROM t WHERE id IN (2,3);
INSERT INTO t VALUES (6,0);
UPDATE t SET n = 0 WHERE id = 1;
UPDATE t SET n = NULL WHERE id = 5;
INSERT INTO t VALUES (2,0), (3,7);
DELETE FROM t WHERE id = 6;
-- DAY 2
UPDATE t SET n = 1 WHERE id = 1;
DELETE FROM t WHERE id IN (1,2);
-- DAY 3
-- DAY 4
INSERT INTO t VALUES (1,0), (2,0);
