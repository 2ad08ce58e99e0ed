-- A statement on an untracked table reaches a tracked one through a trigger.
-- TABLES: app.t
CREATE TABLE t (id INT PRIMARY KEY, n INT);
CREATE TABLE inbox (id INT PRIMARY KEY);
CREATE TRIGGER count_inbox AFTER INSERT ON inbox FOR EACH ROW UPDATE t SET n = n + 1;
INSERT INTO t VALUES (1,0);
-- SNAPSHOT
-- DAY 1
SET SESSION binlog_format='STATEMENT';
INSERT INTO inbox VALUES (1);
SET SESSION binlog_format='ROW';
-- DAY 2
UPDATE t SET n = 10;
