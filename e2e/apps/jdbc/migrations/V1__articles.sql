CREATE TABLE articles (id BIGINT AUTO_INCREMENT PRIMARY KEY, title VARCHAR(40) NOT NULL, author VARCHAR(20));
INSERT INTO articles VALUES (1, 'Rivers', 'ann'), (2, 'Gardens', 'bob'), (3, 'Bridges', 'ann'), (4, 'Islands', NULL), (5, 'Letters', 'bob');
