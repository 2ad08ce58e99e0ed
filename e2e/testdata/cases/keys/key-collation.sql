-- Keys that change only in case, accent or padding.
CREATE TABLE t (id VARCHAR(20) COLLATE utf8mb4_general_ci PRIMARY KEY, n INT);
INSERT INTO t VALUES ('apple',0), ('Zebra',0), ('cafe',0), ('pad',0);
-- SNAPSHOT
-- DAY 1
UPDATE t SET id = 'APPLE' WHERE id = 'apple';
REPLACE INTO t VALUES ('café',1);
INSERT INTO t VALUES ('ZEBRA',1) ON DUPLICATE KEY UPDATE n = 1;
-- DAY 2
UPDATE t SET id = 'pad ' WHERE id = 'pad';
