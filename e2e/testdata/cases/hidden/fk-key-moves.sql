-- A cascade that changes the keys of children and grandchildren, in a chain and in a swap.
-- MySQL 9.6 refuses the update itself, with a foreign key error.
-- SERVERS: 5.7 8.0 8.4 mariadb
-- NO-REREAD
CREATE TABLE orders (id INT PRIMARY KEY);
CREATE TABLE line (o INT, n INT, note VARCHAR(9), PRIMARY KEY (o,n), FOREIGN KEY (o) REFERENCES orders (id) ON UPDATE CASCADE ON DELETE CASCADE);
CREATE TABLE part (id INT PRIMARY KEY, o INT, n INT, FOREIGN KEY (o,n) REFERENCES line (o,n) ON UPDATE CASCADE ON DELETE SET NULL);
INSERT INTO orders VALUES (1), (2), (3);
INSERT INTO line VALUES (1,1,'a'), (1,2,'b'), (2,1,'c'), (3,1,'d');
INSERT INTO part VALUES (1,1,2), (2,2,1), (3,3,1);
-- SNAPSHOT
-- DAY 1
UPDATE orders SET id = id + 1 ORDER BY id DESC;
-- DAY 2
BEGIN;
UPDATE orders SET id = 99 WHERE id = 2;
UPDATE orders SET id = 2 WHERE id = 3;
UPDATE orders SET id = 3 WHERE id = 99;
COMMIT;
-- DAY 3
UPDATE orders SET id = 50 WHERE id = 4;
UPDATE orders SET id = 4 WHERE id = 50;
DELETE FROM orders WHERE id = 2;
