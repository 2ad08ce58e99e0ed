-- Three XA transactions: rolled back, committed a day late, and committed in one phase.
-- SERVERS: 8.0 8.4 9.6
-- NO-REREAD
CREATE TABLE t (id INT PRIMARY KEY, n INT);
INSERT INTO t VALUES (1,0), (2,0), (3,0);
-- SNAPSHOT
-- DAY 1
XA START 'undone';
UPDATE t SET n = 111 WHERE id = 1;
XA END 'undone';
XA PREPARE 'undone';
XA START 'late';
UPDATE t SET n = 2 WHERE id = 2;
XA END 'late';
XA PREPARE 'late';
XA START 'quick';
UPDATE t SET n = 3 WHERE id = 3;
XA END 'quick';
XA COMMIT 'quick' ONE PHASE;
-- DAY 2
XA ROLLBACK 'undone';
XA COMMIT 'late';
