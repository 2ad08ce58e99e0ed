-- A re-read looks back through later renames and harmless DDL.
-- TABLES: app.t
CREATE TABLE t (id INT PRIMARY KEY, n INT);
CREATE TABLE other LIKE t;
INSERT INTO t VALUES (1,1), (2,2);
INSERT INTO other VALUES (1,1), (3,3);
-- SNAPSHOT
-- DAY 1
RENAME TABLE t TO tmp, other TO t, tmp TO other;
-- DAY 2
ALTER TABLE t ADD COLUMN m INT FIRST, CHANGE n amount INT;
UPDATE t SET amount = 30, m = 1 WHERE id = 3;
-- DAY 3
RENAME TABLE t TO tmp, other TO t, tmp TO other;
DELETE FROM other;
