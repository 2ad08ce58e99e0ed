-- Column names that PostgreSQL reserves, truncates or shares with the history.
CREATE TABLE t (id INT PRIMARY KEY, xmin INT, ctid INT, valid_from INT, `Quo"te` INT, ccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc1 INT, ccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc2 INT, 列列列列列列列列列列列列列列列列列列列列列甲 INT, 列列列列列列列列列列列列列列列列列列列列列乙 INT);
INSERT INTO t VALUES (1,2,3,4,5,6,7,8,9);
-- SNAPSHOT
-- DAY 1
UPDATE t SET xmin = 20, ccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc2 = 70;
