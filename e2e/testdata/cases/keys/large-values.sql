-- A 2 MB row, and a key too long to index.
-- SERVERS: 8.0 8.4 9.6 5.7
-- MAY-STOP: app.long_key
CREATE TABLE t (id INT PRIMARY KEY, body LONGBLOB, n INT);
CREATE TABLE long_key (id VARBINARY(3072) PRIMARY KEY, n INT);
INSERT INTO t VALUES (1,'',0);
-- SNAPSHOT
-- DAY 1
SET SESSION block_encryption_mode='aes-128-cbc';
UPDATE t SET body = AES_ENCRYPT(REPEAT('z',2000000),'k','0123456789abcdef');
SET SESSION block_encryption_mode=DEFAULT;
INSERT INTO long_key SELECT LEFT(body,3072), 0 FROM t;
-- DAY 2
UPDATE t SET n = 1;
