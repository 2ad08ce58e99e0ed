-- Names, labels and values that would be SQL or HTML if they were ever taken for it.
CREATE TABLE `a"b'; DROP--<b>{open}` (`i"d;--` INT PRIMARY KEY, `{from} $1 \ %s` ENUM('x''); --','<script>'), `it's` VARCHAR(30), raw_values TEXT);
INSERT INTO `a"b'; DROP--<b>{open}` VALUES (1,'<script>','''); DROP TABLE x; --',CHAR(0));
-- SNAPSHOT
-- DAY 1
UPDATE `a"b'; DROP--<b>{open}` SET `{from} $1 \ %s` = 1;
-- DAY 2
ALTER TABLE `a"b'; DROP--<b>{open}` CHANGE `it's` `$$ {table} "` VARCHAR(40), ADD `n'` VARCHAR(9) DEFAULT '''\\{to}', DROP raw_values;
UPDATE `a"b'; DROP--<b>{open}` SET `$$ {table} "` = '\\';
