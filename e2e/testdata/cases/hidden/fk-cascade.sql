-- Children and grandchildren follow a parent that is deleted or renumbered, but not with the checks off.
-- NO-REREAD
CREATE TABLE parent (id INT PRIMARY KEY);
CREATE TABLE child (id INT PRIMARY KEY, parent_id INT, FOREIGN KEY (parent_id) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE grandchild (id INT PRIMARY KEY, child_id INT, FOREIGN KEY (child_id) REFERENCES child (id) ON DELETE SET NULL);
INSERT INTO parent VALUES (1), (2), (3);
INSERT INTO child VALUES (10,1), (20,2), (30,3);
INSERT INTO grandchild VALUES (100,10), (200,20);
-- SNAPSHOT
-- DAY 1
DELETE FROM parent WHERE id = 1;
-- DAY 2
UPDATE parent SET id = 22 WHERE id = 2;
-- DAY 3
SET SESSION foreign_key_checks=0;
DELETE FROM parent WHERE id = 3;
SET SESSION foreign_key_checks=1;
