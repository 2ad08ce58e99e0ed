-- Column names that are given up and used again.
-- SERVERS: 8.0 8.4 9.6 mariadb
-- NO-REREAD
CREATE TABLE t (id INT PRIMARY KEY, cost INT, note VARCHAR(9));
INSERT INTO t VALUES (1,10,'one'), (2,20,'two');
-- SNAPSHOT
-- DAY 1
ALTER TABLE t RENAME COLUMN cost TO old_cost, ADD COLUMN cost INT;
UPDATE t SET cost = 11 WHERE id = 1;
-- DAY 2
ALTER TABLE t DROP COLUMN note;
ALTER TABLE t ADD COLUMN note VARCHAR(9);
