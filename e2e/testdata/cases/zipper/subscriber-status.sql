-- Three of five rows change.
CREATE TABLE subscriber (id INT PRIMARY KEY, status INT);
INSERT INTO subscriber VALUES (1,1), (2,2), (3,3), (4,4), (5,5);
-- SNAPSHOT
-- DAY 1
UPDATE subscriber SET status = status + 1 WHERE id IN (1,3,5);
