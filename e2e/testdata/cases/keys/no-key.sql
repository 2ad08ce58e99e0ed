-- No key, a nullable key, and a unique key that will do.
-- MAY-STOP: app.bare app.nullable_key
CREATE TABLE bare (a INT, b INT);
CREATE TABLE nullable_key (u INT UNIQUE, b INT);
CREATE TABLE usable_key (u INT NOT NULL UNIQUE, b INT);
INSERT INTO bare VALUES (1,1), (1,1);
INSERT INTO nullable_key VALUES (NULL,1), (NULL,2);
INSERT INTO usable_key VALUES (1,1);
-- SNAPSHOT
-- DAY 1
DELETE FROM bare LIMIT 1;
DELETE FROM nullable_key WHERE b = 1;
UPDATE usable_key SET b = 2;
