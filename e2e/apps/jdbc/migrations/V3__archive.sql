RENAME TABLE articles TO articles_old;
CREATE TABLE articles LIKE articles_old;
INSERT INTO articles SELECT id + 10, UPPER(title), author_id FROM articles_old WHERE author_id IS NOT NULL;
DROP TABLE articles_old;
