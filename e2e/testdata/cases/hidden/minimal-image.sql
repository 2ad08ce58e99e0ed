-- Row images that leave columns out.
-- NO-REREAD
CREATE TABLE t (id INT PRIMARY KEY, a INT DEFAULT 5, b INT, body TEXT);
INSERT INTO t VALUES (1,1,1,'keep me'), (2,2,2,'gone');
-- SNAPSHOT
-- DAY 1
SET SESSION binlog_row_image='MINIMAL';
UPDATE t SET b = 10 WHERE id = 1;
INSERT INTO t (id) VALUES (3);
DELETE FROM t WHERE id = 2;
SET SESSION binlog_row_image='FULL';
-- DAY 2
SET SESSION binlog_row_image='NOBLOB';
UPDATE t SET a = 7 WHERE id = 1;
SET SESSION binlog_row_image='FULL';
