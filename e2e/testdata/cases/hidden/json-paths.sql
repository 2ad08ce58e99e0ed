-- JSON diffs in arrays, under quoted keys and at depth.
-- SERVERS: 8.0 8.4 9.6
-- NO-REREAD
CREATE TABLE t (id INT PRIMARY KEY, j JSON);
INSERT INTO t VALUES (1, JSON_OBJECT('a b',JSON_ARRAY(1,2,3,JSON_OBJECT('k','long enough')),'q"',1,'链',JSON_OBJECT('x',1,'y',2),'pad',REPEAT('x',300)));
-- SNAPSHOT
-- DAY 1
SET SESSION binlog_row_value_options='PARTIAL_JSON';
UPDATE t SET j = JSON_REMOVE(JSON_SET(j,'$."a b"[last].k','short','$."q\\""',2),'$."a b"[0]','$."链".x');
-- DAY 2
UPDATE t SET j = JSON_SET(j,'$."链".x',7,'$."a b"[9]',8);
UPDATE t SET j = JSON_REPLACE(j,'$."a b"[last-1]',1.0e0,'$.pad[0]','y');
SET SESSION binlog_row_value_options='';
