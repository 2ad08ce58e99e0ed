-- Partial images that move a key, return to an earlier value, and touch a row with raw values.
-- NO-REREAD
SET SESSION sql_mode='';
CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(9) DEFAULT 'none', d DATE);
INSERT INTO t VALUES (1,1,'x','0000-00-00'), (2,2,'y',NULL);
-- SNAPSHOT
-- DAY 1
SET SESSION binlog_row_image='MINIMAL';
UPDATE t SET id = 3 WHERE id = 1;
UPDATE t SET a = 5 WHERE id = 3;
UPDATE t SET a = 9 WHERE id = 2;
UPDATE t SET a = 2 WHERE id = 2;
-- DAY 2
INSERT INTO t (id) VALUES (4);
UPDATE t SET b = 'z' WHERE id = 4;
UPDATE t SET d = '2020-01-01' WHERE id = 3;
SET SESSION binlog_row_image='FULL';
