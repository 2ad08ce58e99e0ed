-- Writes logged as SQL: to another table, directly, and through a view.
-- TABLES: app.t
-- MAY-APPROXIMATE
CREATE TABLE t (id INT PRIMARY KEY, n INT);
CREATE TABLE untracked (id INT PRIMARY KEY, total INT);
CREATE VIEW through_view AS SELECT * FROM t;
INSERT INTO t VALUES (1,0), (2,0);
-- SNAPSHOT
-- DAY 1
SET SESSION binlog_format='STATEMENT';
REPLACE INTO untracked SELECT 1, COUNT(*) FROM t;
SET SESSION binlog_format='ROW';
-- DAY 2
SET SESSION binlog_format='STATEMENT';
UPDATE t SET n = 1 WHERE id = 1;
SET SESSION binlog_format='ROW';
-- DAY 3
SET SESSION binlog_format='STATEMENT';
UPDATE through_view SET n = 2 WHERE id = 2;
SET SESSION binlog_format='ROW';
