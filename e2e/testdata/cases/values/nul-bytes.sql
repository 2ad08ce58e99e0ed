-- NUL in text, in JSON and in a key.
-- MAY-STOP: app.nul_key
CREATE TABLE t (id INT PRIMARY KEY, body TEXT, j JSON, n INT);
CREATE TABLE nul_key (id VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY, n INT);
INSERT INTO t VALUES (1,CONCAT('x',CHAR(0 USING utf8mb4),'y'),'{"v":"x\\u0000y"}',0), (2,'\\N','{"v":"x\\\\u0000y"}',0), (3,'tab\tline\nreturn\r\\.','[]',0), (4,'',NULL,0);
INSERT INTO nul_key VALUES ('k',0), (CONCAT('k',CHAR(0 USING utf8mb4),'z'),0), ('kz',0);
-- SNAPSHOT
-- DAY 1
UPDATE t SET n = 1;
-- DAY 2
DELETE FROM nul_key WHERE id = 'kz';
