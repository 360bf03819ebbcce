-- What someone might type into the command-line client. Two statements fail on purpose.
SELECT DATABASE();
USE cli
SELECT DATABASE(), CURRENT_USER();

CREATE TABLE authors (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(100) UNIQUE);
CREATE TABLE articles (
  id INT AUTO_INCREMENT PRIMARY KEY,
  author_id INT,
  title VARCHAR(100) NOT NULL,
  price DECIMAL(10, 4),
  published TIMESTAMP NULL
);
SHOW TABLES;
DESCRIBE articles;

SET time_zone = '+00:00';
INSERT INTO authors (name) VALUES ('Ada');
INSERT INTO articles (author_id, title, price, published)
  VALUES (LAST_INSERT_ID(), 'Café 🚗', 9.5, '2024-02-29 12:00:00');
SELECT title FROM articles WHERE id = LAST_INSERT_ID();
INSERT INTO articles (title, price) VALUES ('second', 1), ('third', 2);
SELECT ROW_COUNT();
UPDATE articles SET price = 2 WHERE price < 5;
SET time_zone = '+05:30';
SELECT name, title, price, published FROM articles JOIN authors ON authors.id = author_id\G

SELECT CAST('12abc' AS SIGNED) AS truncated;
SELECT nothing FROM authors;
INSERT INTO authors (name) VALUES ('Ada');

BEGIN;
DELETE FROM articles;
ROLLBACK;
SELECT title, price FROM articles ORDER BY title;

DELIMITER //
CREATE PROCEDURE two_results() BEGIN SELECT name FROM authors; SELECT 'and another' AS result; END//
SELECT 'one' AS packet; SELECT 'two' AS statements//
DELIMITER ;
CALL two_results();

SET @greeting = 'hello';
CREATE TEMPORARY TABLE scratch SELECT name FROM authors;
SELECT CONCAT(@greeting, ' ', name) AS greeting FROM scratch;
DROP TEMPORARY TABLE scratch;
