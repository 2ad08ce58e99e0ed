-- Several JSON diffs in one update, then an update that leaves the document alone.
-- SERVERS: 8.0 8.4 9.6
-- NO-REREAD
CREATE TABLE t (id INT PRIMARY KEY, j JSON, n INT);
INSERT INTO t VALUES (1, JSON_OBJECT('a',1,'b',2,'c',3,'pad',REPEAT('x',200)), 0);
-- SNAPSHOT
-- DAY 1
SET SESSION binlog_row_value_options='PARTIAL_JSON';
UPDATE t SET j = JSON_REMOVE(JSON_SET(j,'$.a',10,'$.b',20),'$.c'), n = 1;
SET SESSION binlog_row_value_options='';
-- DAY 2
SET SESSION binlog_row_value_options='PARTIAL_JSON';
UPDATE t SET n = 2;
SET SESSION binlog_row_value_options='';
