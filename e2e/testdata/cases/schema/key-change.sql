-- The key is dropped, another takes its place, and then a column of that is dropped.
CREATE TABLE t (id INT PRIMARY KEY, a INT NOT NULL, b INT NOT NULL, n INT);
INSERT INTO t VALUES (1,1,1,0), (2,2,1,0), (3,3,2,0);
-- SNAPSHOT
-- DAY 1
ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (a,b);
UPDATE t SET id = 1, n = 1 WHERE a = 2;
-- DAY 2
UPDATE t SET n = 2 WHERE a = 3;
