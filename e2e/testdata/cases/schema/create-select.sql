-- A table that arrives with its rows.
-- NO-REREAD
CREATE TABLE t (id INT PRIMARY KEY, n INT);
INSERT INTO t VALUES (1,1), (2,2);
-- SNAPSHOT
-- DAY 1
CREATE TABLE copy_of_t (PRIMARY KEY (id)) SELECT * FROM t;
UPDATE t SET n = 10 WHERE id = 1;
-- DAY 2
DELETE FROM copy_of_t WHERE id = 2;
