-- Prepared before the first load, committed after it.
-- NO-REREAD
CREATE TABLE t (id INT PRIMARY KEY, n INT);
INSERT INTO t VALUES (1,0);
XA START 'early';
INSERT INTO t VALUES (2,2);
XA END 'early';
XA PREPARE 'early';
-- SNAPSHOT
-- DAY 1
XA COMMIT 'early';
