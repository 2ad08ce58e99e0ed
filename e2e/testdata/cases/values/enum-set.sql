-- Awkward labels, the error value and a full SET.
SET SESSION sql_mode='';
CREATE TABLE t (id INT PRIMARY KEY, e ENUM('a,b','it''s','back\\slash','2','1','链'), s SET('m1','m2','m3','m4','m5','m6','m7','m8','m9','m10','m11','m12','m13','m14','m15','m16','m17','m18','m19','m20','m21','m22','m23','m24','m25','m26','m27','m28','m29','m30','m31','m32','m33','m34','m35','m36','m37','m38','m39','m40','m41','m42','m43','m44','m45','m46','m47','m48','m49','m50','m51','m52','m53','m54','m55','m56','m57','m58','m59','m60','m61','m62','m63','m64'), n INT);
INSERT INTO t VALUES (1,'a,b','m64,m1',0), (2,'it''s','',0), (3,'back\\slash','m2',0), (4,'1',NULL,0), (5,'链','m64',0), (6,'not a member','m3',0);
SET SESSION sql_mode=DEFAULT;
-- SNAPSHOT
-- DAY 1
UPDATE t SET n = 1;
-- DAY 2
SET SESSION sql_mode='';
UPDATE t SET e = 'not a member' WHERE id = 1;
SET SESSION sql_mode=DEFAULT;
