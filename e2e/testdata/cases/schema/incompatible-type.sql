-- Types that no one PostgreSQL column holds both of, and one that narrows.
-- MAY-APPROXIMATE
CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9), b INT, c BIGINT, d INT);
INSERT INTO t VALUES (1,'text',1,5000000000,5), (2,NULL,NULL,2,6);
-- SNAPSHOT
-- DAY 1
UPDATE t SET c = 1;
ALTER TABLE t MODIFY a VARBINARY(9), MODIFY b DOUBLE, MODIFY c TINYINT, MODIFY d VARCHAR(9);
-- DAY 2
UPDATE t SET a = x'00FF', b = 0.5, d = 'five' WHERE id = 1;
