-- Columns and labels move while cdcd lags.
-- NO-REREAD
CREATE TABLE t (id INT PRIMARY KEY, lo INT, hi INT, e ENUM('red','blue'));
INSERT INTO t VALUES (1,1,100,'red');
-- SNAPSHOT
-- DAY 1
UPDATE t SET lo = 2;
-- DAY 2
ALTER TABLE t MODIFY hi INT AFTER id, MODIFY e ENUM('blue','green','red');
UPDATE t SET lo = 3;
-- DAY 3
ALTER TABLE t DROP COLUMN lo, ADD COLUMN other INT AFTER hi;
UPDATE t SET other = 4;
