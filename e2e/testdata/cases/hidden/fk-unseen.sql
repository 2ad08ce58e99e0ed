-- Children that the stream cannot tell: behind an untracked table, and equal only by collation.
-- TABLES: app.grandchild app.tagged
-- MAY-APPROXIMATE
CREATE TABLE parent (id INT PRIMARY KEY, code VARCHAR(9) NOT NULL UNIQUE);
CREATE TABLE child (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE);
CREATE TABLE grandchild (id INT PRIMARY KEY, c INT, FOREIGN KEY (c) REFERENCES child (id) ON DELETE CASCADE);
CREATE TABLE tagged (id INT PRIMARY KEY, code VARCHAR(9), FOREIGN KEY (code) REFERENCES parent (code) ON DELETE SET NULL);
INSERT INTO parent VALUES (1,'abc'), (2,'def');
INSERT INTO child VALUES (1,1), (2,2);
INSERT INTO grandchild VALUES (1,1), (2,2);
INSERT INTO tagged VALUES (1,'ABC'), (2,'def');
-- SNAPSHOT
-- DAY 1
DELETE FROM parent WHERE id = 1;
-- DAY 2
INSERT INTO grandchild VALUES (3,2);
