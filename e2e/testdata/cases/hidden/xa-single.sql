-- One XA transaction at a time, which every server can do on one connection, with an XID used twice.
-- NO-REREAD
CREATE TABLE t (id INT PRIMARY KEY, n INT);
INSERT INTO t VALUES (1,0), (2,0);
-- SNAPSHOT
-- DAY 1
XA START 'x','branch',7;
UPDATE t SET n = 111;
XA END 'x','branch',7;
XA PREPARE 'x','branch',7;
XA ROLLBACK 'x','branch',7;
XA START 'x','branch',7;
UPDATE t SET n = 1 WHERE id = 1;
XA END 'x','branch',7;
XA PREPARE 'x','branch',7;
-- DAY 2
XA COMMIT 'x','branch',7;
XA START 'y';
UPDATE t SET n = 2 WHERE id = 2;
XA END 'y';
XA COMMIT 'y' ONE PHASE;
