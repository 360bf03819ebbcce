module github.com/carpooldb/carpool/e2e

go 1.26.0

require (
	github.com/carpooldb/carpool v0.0.0
	github.com/go-sql-driver/mysql v1.11.0
	gorm.io/driver/mysql v1.6.0
	gorm.io/gorm v1.31.2
)

require (
	filippo.io/edwards25519 v1.2.0 // indirect
	github.com/jinzhu/inflection v1.0.0 // indirect
	github.com/jinzhu/now v1.1.5 // indirect
	golang.org/x/text v0.20.0 // indirect
)

replace github.com/carpooldb/carpool => ../
