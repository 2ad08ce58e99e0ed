-- Two tables trade names.
-- TABLES: app.t
CREATE TABLE t (id INT PRIMARY KEY, n INT);
CREATE TABLE t_next LIKE t;
INSERT INTO t VALUES (1,1), (2,2), (3,3);
INSERT INTO t_next VALUES (1,1), (2,20), (4,4);
-- SNAPSHOT
-- DAY 1
RENAME TABLE t TO t_tmp, t_next TO t, t_tmp TO t_next;
-- DAY 2
UPDATE t SET n = 40 WHERE id = 4;
DELETE FROM t_next;
