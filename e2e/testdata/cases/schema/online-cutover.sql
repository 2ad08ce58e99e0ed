-- The steps of an online schema change, by hand.
-- TABLES: app.t
CREATE TABLE t (id INT PRIMARY KEY, n INT);
INSERT INTO t VALUES (1,1), (2,2);
-- SNAPSHOT
-- DAY 1
CREATE TABLE _t_gho LIKE t;
ALTER TABLE _t_gho ADD COLUMN tier INT NOT NULL DEFAULT 3 AFTER id;
INSERT IGNORE INTO _t_gho (id,n) SELECT id,n FROM t;
UPDATE t SET n = 10 WHERE id = 1;
REPLACE INTO _t_gho (id,n) VALUES (1,10);
-- DAY 2
RENAME /* cut-over */ TABLE t TO _t_del, _t_gho TO t;
INSERT INTO t VALUES (3,4,30);
DROP TABLE _t_del;
