-- Codes on which common conversion tables disagree with the server.
-- SERVERS: 8.0 8.4 9.6 5.7
CREATE TABLE t (id INT PRIMARY KEY, l1 VARCHAR(9) CHARACTER SET latin1, gk VARCHAR(9) CHARACTER SET gbk, gb TEXT CHARACTER SET gb18030, b5 VARCHAR(9) CHARACTER SET big5, sj VARCHAR(9) CHARACTER SET sjis, u16 VARCHAR(9) CHARACTER SET utf16, u32 CHAR(4) CHARACTER SET utf32, e ENUM('春','秋') CHARACTER SET gbk, n INT);
INSERT INTO t VALUES (1,'é€™','拉链表','𠀀链','許功蓋','表ソ','a🚀','ß','秋',0);
INSERT INTO t VALUES (2,_latin1 x'818D9D',_gbk x'8140',_gb18030 x'A6D9AAA1',_big5 x'A145C6A1',_sjis x'8160817C','','', '春',0);
-- SNAPSHOT
-- DAY 1
UPDATE t SET n = 1;
