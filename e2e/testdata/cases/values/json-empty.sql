-- The empty document beside JSON null and SQL NULL.
-- SERVERS: 8.0 8.4 9.6 5.7
CREATE TABLE t (id INT PRIMARY KEY, must JSON NOT NULL, may JSON, n INT);
INSERT IGNORE INTO t VALUES (1,NULL,NULL,0), (2,'null','null',0);
-- SNAPSHOT
-- DAY 1
UPDATE t SET n = 1;
INSERT IGNORE INTO t VALUES (3,NULL,'""',0);
-- DAY 2
UPDATE t SET may = 'null' WHERE id = 1;
