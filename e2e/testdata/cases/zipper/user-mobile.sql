-- Users register and change their numbers over three days.
CREATE TABLE user (user_num CHAR(3) PRIMARY KEY, mobile VARCHAR(11), reg_date DATE);
INSERT INTO user VALUES ('001','111111','2017-01-01'), ('002','222222','2017-01-01'), ('003','333333','2017-01-01'), ('004','444444','2017-01-01');
-- SNAPSHOT
-- DAY 1
UPDATE user SET mobile = '233333' WHERE user_num = '002';
UPDATE user SET mobile = '432432' WHERE user_num = '004';
INSERT INTO user VALUES ('005','555555','2017-01-02');
-- DAY 2
UPDATE user SET mobile = '654321' WHERE user_num = '004';
UPDATE user SET mobile = '115115' WHERE user_num = '005';
INSERT INTO user VALUES ('006','666666','2017-01-03');
