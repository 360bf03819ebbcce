CREATE OR REPLACE VIEW bylines AS SELECT a.id, CONCAT(a.title, ' by ', w.name) AS line FROM articles a JOIN authors w ON w.id = a.author_id;
