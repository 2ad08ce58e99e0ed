-- A label that the catalog misspells.
CREATE TABLE t (id INT PRIMARY KEY, e ENUM('plain','🚀'), n INT);
INSERT INTO t VALUES (1,'🚀',0), (2,'plain',0);
-- SNAPSHOT
-- DAY 1
UPDATE t SET n = 1;
