module github.com/carpooldb/carpool/e2e

go 1.26.0

require github.com/carpooldb/carpool v0.0.0

require (
	filippo.io/edwards25519 v1.2.0 // indirect
	github.com/go-sql-driver/mysql v1.11.0 // indirect
)

replace github.com/carpooldb/carpool => ../
