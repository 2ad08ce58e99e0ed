-- One transaction on both sides of midnight.
CREATE TABLE t (id INT PRIMARY KEY, n INT);
INSERT INTO t VALUES (1,100), (2,100);
-- SNAPSHOT
-- DAY 1
BEGIN;
UPDATE t SET n = n - 30 WHERE id = 1;
-- DAY 2
UPDATE t SET n = n + 30 WHERE id = 2;
COMMIT;
