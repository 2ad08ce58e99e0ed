-- The parent is not tracked, lives in another database, and is renamed on the way.
-- TABLES: app.child
-- NO-REREAD
DROP DATABASE IF EXISTS elsewhere;
CREATE DATABASE elsewhere;
CREATE TABLE elsewhere.parent (id INT PRIMARY KEY, n INT);
CREATE TABLE child (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES elsewhere.parent (id) ON DELETE CASCADE);
INSERT INTO elsewhere.parent VALUES (1,0), (2,0), (3,0);
INSERT INTO child VALUES (1,1), (2,2), (3,3);
-- SNAPSHOT
-- DAY 1
DELETE FROM elsewhere.parent WHERE id = 1;
-- DAY 2
ALTER TABLE elsewhere.parent ADD COLUMN m INT FIRST;
RENAME TABLE elsewhere.parent TO elsewhere.renamed;
DELETE FROM elsewhere.renamed WHERE id = 2;
-- DAY 3
ALTER TABLE child DROP FOREIGN KEY child_ibfk_1;
DELETE FROM elsewhere.renamed;
