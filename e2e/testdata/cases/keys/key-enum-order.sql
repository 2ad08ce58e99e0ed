-- An ENUM as the first part of the key.
CREATE TABLE t (size ENUM('small','medium','large'), id INT, n INT, PRIMARY KEY (size,id));
INSERT INTO t VALUES ('small',1,0), ('small',2,0), ('medium',1,0), ('large',1,0);
-- SNAPSHOT
-- DAY 1
UPDATE t SET n = 1 WHERE size = 'large';
