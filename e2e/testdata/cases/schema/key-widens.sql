-- A re-read cannot look back past a key that has since let two rows share the old one.
-- MAY-APPROXIMATE
CREATE TABLE t (id INT PRIMARY KEY, k INT NOT NULL, v INT);
INSERT INTO t VALUES (1,1,1);
-- SNAPSHOT
-- DAY 1
ALTER TABLE t MODIFY v SMALLINT;
-- DAY 2
ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (id,k);
INSERT INTO t VALUES (1,2,2);
