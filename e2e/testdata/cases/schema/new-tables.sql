-- Tables that a pattern meets later: created, copied, renamed in, dropped with their database, and unparseable.
-- MAY-APPROXIMATE
CREATE TABLE t (id INT PRIMARY KEY);
INSERT INTO t VALUES (1);
-- SNAPSHOT
-- DAY 1
CREATE TABLE fresh (id SERIAL, name NATIONAL VARCHAR(5), flag BOOL DEFAULT TRUE, l VARCHAR(3) CHARACTER SET big5, j JSON, r REAL, f FLOAT(30), tt TINYTEXT) DEFAULT CHARSET latin1;
INSERT INTO fresh (name,l,j,r,f,tt) VALUES ('链','功','[1]',0.1,0.1,'é');
CREATE TABLE twin LIKE fresh;
INSERT INTO twin SELECT * FROM fresh;
CREATE TABLE shapes (id INT PRIMARY KEY, g GEOMETRY);
INSERT INTO shapes VALUES (1, POINT(1,2));
-- DAY 2
RENAME TABLE t TO moved;
INSERT INTO moved VALUES (2);
-- DAY 3
DROP DATABASE app;
CREATE DATABASE app CHARACTER SET gbk;
USE app;
CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(3));
INSERT INTO t VALUES (1,'链');
