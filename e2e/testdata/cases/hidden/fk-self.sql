-- A tree that deletes its own branches, and one that orphans them.
-- NO-REREAD
CREATE TABLE tree (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE);
CREATE TABLE staff (id INT PRIMARY KEY, boss INT, FOREIGN KEY (boss) REFERENCES staff (id) ON DELETE SET NULL);
CREATE TABLE leaf (id INT PRIMARY KEY, branch INT, FOREIGN KEY (branch) REFERENCES tree (id) ON DELETE CASCADE);
INSERT INTO tree VALUES (1,NULL), (2,1), (3,2), (4,3), (5,NULL), (6,5);
INSERT INTO staff VALUES (1,NULL), (2,1), (3,2), (4,2);
INSERT INTO leaf VALUES (1,4), (2,6), (3,1);
-- SNAPSHOT
-- DAY 1
DELETE FROM tree WHERE id = 2;
DELETE FROM staff WHERE id IN (1,2);
-- DAY 2
BEGIN;
DELETE FROM tree WHERE id = 5;
INSERT INTO tree VALUES (5,NULL), (6,5);
INSERT INTO leaf VALUES (4,6);
COMMIT;
