DELETE FROM buyers

-- too slow
SELECT * FROM sales WHERE note LIKE "%${x}"
