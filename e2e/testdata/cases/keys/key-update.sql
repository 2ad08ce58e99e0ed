-- Keys that shift, swap and are replaced.
CREATE TABLE t (id INT PRIMARY KEY, code CHAR(1) UNIQUE, n INT);
INSERT INTO t VALUES (1,'a',0), (2,'b',0), (3,'c',0);
-- SNAPSHOT
-- DAY 1
UPDATE t SET id = id + 1 ORDER BY id DESC;
-- DAY 2
BEGIN;
UPDATE t SET id = 99 WHERE id = 2;
UPDATE t SET id = 2 WHERE id = 3;
UPDATE t SET id = 3 WHERE id = 99;
COMMIT;
-- DAY 3
REPLACE INTO t VALUES (50,'c',1);
