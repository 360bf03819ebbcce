CREATE TABLE authors (id INT PRIMARY KEY) SELECT MIN(id) AS id, author AS name FROM articles WHERE author IS NOT NULL GROUP BY author;

-- A migration that may be run twice asks the catalog, and computes its statement.
SET @has = (SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'articles' AND column_name = 'author_id');
SET @change = IF(@has, 'DO 0', 'ALTER TABLE articles ADD author_id INT');
PREPARE step FROM @change;
EXECUTE step;
DEALLOCATE PREPARE step;

UPDATE articles JOIN authors ON authors.name = articles.author SET articles.author_id = authors.id;
ALTER TABLE articles DROP author;
CREATE INDEX by_author ON articles (author_id);
