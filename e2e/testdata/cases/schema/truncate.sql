-- A table is emptied, then dropped and made again.
-- NO-REREAD
CREATE TABLE t (id INT PRIMARY KEY, n INT);
INSERT INTO t VALUES (1,1), (2,2);
-- SNAPSHOT
-- DAY 1
INSERT INTO t VALUES (3,3);
/* nightly reload */ truncate `app`.t;
INSERT INTO t VALUES (1,1), (4,4);
-- DAY 2
DROP TABLE t;
CREATE TABLE t (id INT PRIMARY KEY, n INT);
INSERT INTO t VALUES (4,40);
