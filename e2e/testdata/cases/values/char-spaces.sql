-- Trailing spaces in CHAR and VARCHAR.
CREATE TABLE t (id CHAR(6) PRIMARY KEY, v VARCHAR(6), wide CHAR(100), u CHAR(4) CHARACTER SET utf16, n INT);
INSERT INTO t VALUES ('ab  ','ab  ',' lead ','é ',0), ('',' ',REPEAT('語',100),'',0);
-- SNAPSHOT
-- DAY 1
SET SESSION sql_mode='PAD_CHAR_TO_FULL_LENGTH';
UPDATE t SET n = 1;
SET SESSION sql_mode=DEFAULT;
-- DAY 2
UPDATE t SET v = 'ab' WHERE id = 'ab';
