package demo

import "fmt"

// A unique key of a sharded table must include the shard key, because each
// shard can only vouch for its own rows.
var schema = []string{
	"CREATE TABLE customers (id BIGINT NOT NULL PRIMARY KEY, name VARCHAR(60) NOT NULL, city VARCHAR(60) NOT NULL)",
	"CREATE TABLE orders (customer_id BIGINT NOT NULL, id BIGINT NOT NULL, item VARCHAR(60) NOT NULL, " +
		"total DECIMAL(8,2) NOT NULL, PRIMARY KEY (customer_id, id))",
	"CREATE TABLE cities (name VARCHAR(60) NOT NULL PRIMARY KEY, continent VARCHAR(60) NOT NULL)",
	"CREATE TABLE readings (client VARBINARY(255), id BINARY(8), received_at DATETIME(6), speed INT NOT NULL, PRIMARY KEY (client, id))",
	"CREATE TABLE visits (customer_id BIGINT NOT NULL PRIMARY KEY, times BIGINT NOT NULL)",
	"CREATE TABLE notes (id INT NOT NULL AUTO_INCREMENT PRIMARY KEY, body VARCHAR(200) NOT NULL)",
}

var (
	names  = []string{"Amara", "Bruno", "Chen", "Dalia", "Emil", "Farah", "Goran", "Hana", "Ines", "Jonas", "Kofi", "Lena"}
	cities = []struct{ name, continent string }{
		{"Lagos", "Africa"}, {"Porto", "Europe"}, {"Taipei", "Asia"}, {"Amman", "Asia"}, {"Oslo", "Europe"},
	}
	items = []struct{ name, price string }{
		{"roof rack", "129.00"}, {"road atlas", "18.50"}, {"travel mug", "12.90"}, {"jump leads", "24.00"}, {"ice scraper", "4.75"},
	}
)

const ordersPerCustomer = 2

// sampleRows returns the statements that load the made-up data.
func sampleRows() []string {
	statements := []string{"INSERT INTO notes (body) VALUES ('Tables without a rule live whole on the default node.')"}
	for _, city := range cities {
		statements = append(statements, fmt.Sprintf("INSERT INTO cities (name, continent) VALUES ('%s', '%s')", city.name, city.continent))
	}
	for i, name := range names {
		customer := i + 1
		statements = append(statements, fmt.Sprintf(
			"INSERT INTO customers (id, name, city) VALUES (%d, '%s', '%s')", customer, name, cities[i%len(cities)].name))
		for n := range ordersPerCustomer {
			order := i*ordersPerCustomer + n
			item := items[order%len(items)]
			statements = append(statements, fmt.Sprintf(
				"INSERT INTO orders (customer_id, id, item, total) VALUES (%d, %d, '%s', %s)", customer, 101+order, item.name, item.price))
		}
	}
	return statements
}

var shownStatements = []string{
	"SELECT name, city FROM customers WHERE id = 2",
	"SELECT name, city FROM customers WHERE id = 7",
	"SELECT id, item, total FROM orders WHERE customer_id = 7 ORDER BY id",
	"SELECT body FROM notes",
	// A customer's orders lie beside the customer, so each shard joins its own.
	`SELECT c.city, COUNT(*) AS orders, SUM(o.total) AS spent
  FROM customers c JOIN orders o ON o.customer_id = c.id
  GROUP BY c.city ORDER BY spent DESC`,
	// Only one node has cities, so the rows must be brought together.
	`SELECT t.continent, COUNT(*) AS orders, SUM(o.total) AS spent
  FROM customers c JOIN orders o ON o.customer_id = c.id JOIN cities t ON t.name = c.city
  GROUP BY t.continent ORDER BY spent DESC`,
}
