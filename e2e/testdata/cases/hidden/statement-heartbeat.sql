-- A managed service's heartbeat is a statement in a system schema.
-- NO-REREAD
CREATE TABLE t (id INT PRIMARY KEY, n INT);
CREATE TABLE IF NOT EXISTS mysql.heartbeat (id INT PRIMARY KEY, value BIGINT);
-- SNAPSHOT
-- DAY 1
SET SESSION binlog_format='STATEMENT';
REPLACE INTO mysql.heartbeat VALUES (1,17);
SET SESSION binlog_format='ROW';
INSERT INTO t VALUES (1,1);
