package main

import "fmt"

const (
	shopCustomers = 10_000
	shopOrders    = 100_000
	itemsPerOrder = 3
)

// shopTables are what shop.lua reads. Ids start at 1, and every key that the script can choose has a row.
var shopTables = []generatedTable{
	{
		name: "categories", rows: 20,
		columns: "id INT PRIMARY KEY, name VARCHAR(40) NOT NULL, position INT NOT NULL, visible BOOL NOT NULL",
		values:  "i + 1, CONCAT('Category ', i + 1), CRC32(i) % 1000, i % 4 > 0",
	},
	{
		name: "customers", rows: shopCustomers,
		columns: "id BIGINT PRIMARY KEY, first_name VARCHAR(40) NOT NULL, last_name VARCHAR(40) NOT NULL, " +
			"email VARCHAR(100) NOT NULL UNIQUE, country CHAR(2) NOT NULL, joined DATETIME(6) NOT NULL",
		values: "i + 1, ELT(1 + i % 4, 'Ann', 'Bo', 'Chloe', 'Dev'), CONCAT('Surname ', i + 1), CONCAT('customer', i + 1, '@example.com'), " +
			"ELT(1 + i % 5, 'DE', 'FR', 'GB', 'JP', 'US'), '2022-01-01' + INTERVAL i HOUR",
	},
	{
		// The first orders give each customer one. The rest fall at random, so a customer's orders are not stored together.
		name: "orders", rows: shopOrders,
		columns: "id BIGINT PRIMARY KEY, customer_id BIGINT NOT NULL, status VARCHAR(10) NOT NULL, total DECIMAL(10,2) NOT NULL, " +
			"placed DATETIME(6) NOT NULL, KEY (customer_id)",
		values: fmt.Sprintf("i + 1, 1 + IF(i < %d, i, CRC32(i) %% %[1]d), ", shopCustomers) +
			"ELT(1 + i % 4, 'new', 'paid', 'sent', 'sent'), 5 + CRC32(-i) % 50000 / 100, '2024-01-01' + INTERVAL i * 5 MINUTE",
	},
	{
		name: "order_items", rows: shopOrders * itemsPerOrder,
		columns: "order_id BIGINT NOT NULL, line INT NOT NULL, sku VARCHAR(12) NOT NULL, quantity INT NOT NULL, price DECIMAL(8,2) NOT NULL, " +
			"PRIMARY KEY (order_id, line)",
		values: fmt.Sprintf("1 + i DIV %d, 1 + i %% %[1]d, ", itemsPerOrder) +
			"CONCAT('SKU-', CRC32(i) % 5000), 1 + i % 4, 1 + CRC32(-i) % 9900 / 100",
	},
	{
		// Each customer has a session. The function session_key in shop.lua computes the same keys.
		name: "sessions", rows: shopCustomers,
		columns: "session_key VARCHAR(40) PRIMARY KEY, data TEXT NOT NULL, expires DATETIME(6) NOT NULL, KEY (expires)",
		values:  "REPEAT(LPAD(LOWER(HEX((i + 1) * 48271 % 2147483647)), 8, '0'), 4), REPEAT(SHA2(i, 256), 3), '2025-01-02' + INTERVAL i MINUTE",
	},
}
