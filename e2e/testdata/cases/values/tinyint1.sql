-- TINYINT(1) is a number.
CREATE TABLE t (id INT PRIMARY KEY, flag TINYINT(1));
INSERT INTO t VALUES (1,0), (2,1), (3,-4);
-- SNAPSHOT
-- DAY 1
UPDATE t SET flag = 7 WHERE id = 2;
