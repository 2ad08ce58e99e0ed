-- MariaDB's own types, its hashed unique keys and its compressed events.
-- SERVERS: mariadb
CREATE TABLE t (id UUID PRIMARY KEY, a INET6, b INET4, body TEXT UNIQUE, n INT);
INSERT INTO t VALUES ('123e4567-e89b-12d3-a456-426655440000','2001:db8::','10.0.0.0','x',0), ('00000000-0000-4000-8000-000000000000','::','0.0.0.0','y',0);
-- SNAPSHOT
-- DAY 1
UPDATE t SET n = 1;
UPDATE t SET n = 0;
-- DAY 2
SET GLOBAL log_bin_compress = ON;
UPDATE t SET body = REPEAT('z',900) WHERE body = 'x';
SET STATEMENT max_statement_time = 60 FOR ALTER TABLE t ADD COLUMN m INT COMMENT 'a comment that is long enough for the server to think it worth compressing, which takes a good many bytes, and then some more of them, and then yet more, until at last there are well over two hundred and fifty-six of them in all';
SET GLOBAL log_bin_compress = OFF;
