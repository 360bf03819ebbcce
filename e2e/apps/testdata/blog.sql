-- A database with the things that a dump finds hard.
CREATE TABLE authors (
  id INT AUTO_INCREMENT PRIMARY KEY,
  name VARCHAR(100) CHARACTER SET latin1 UNIQUE
);
CREATE TABLE addresses (
  author_id INT PRIMARY KEY,
  city VARCHAR(100),
  CONSTRAINT lives FOREIGN KEY (author_id) REFERENCES authors (id)
);
CREATE TABLE articles (
  id INT AUTO_INCREMENT PRIMARY KEY,
  author_id INT,
  title VARCHAR(100),
  price DECIMAL(10, 4),
  published TIMESTAMP(6) NULL,
  cover BLOB,
  meta JSON,
  KEY by_title (title)
);
CREATE VIEW names AS SELECT name FROM authors;
CREATE TRIGGER shout BEFORE INSERT ON addresses FOR EACH ROW SET NEW.city = CONCAT(NEW.city, '!');
CREATE PROCEDURE count_authors() SELECT COUNT(*) FROM authors;

-- Only a restore whose sql_mode and time zone stay set brings back the zero ids and the times.
SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO', time_zone = '+05:30';
INSERT INTO authors VALUES (0, 'Nobody'), (1, 'Zoë');
INSERT INTO addresses VALUES (1, 'Köln');
INSERT INTO articles VALUES
  (0, 0, NULL, NULL, NULL, NULL, NULL),
  (1, 1, 'Café 🚗', 9.5, '2024-02-29 12:30:45.123456', x'00ff275c0a1a80bf27', '{"n": 1}'),
  (2, 1, 'it''s; -- /* not */ a \\ comment', -0.0001, NULL, '', '["é"]'),
  (3, 1, 'two\nlines', 0, '2001-01-01 00:00:00', x'e9', 'null');
