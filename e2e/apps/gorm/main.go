// Gorm is a blog on GORM and go-sql-driver. See ../README.md for how it is driven.
package main

import (
	"fmt"
	"log"
	"net/url"
	"os"
	"strconv"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

type Author struct {
	ID    uint
	Email string `gorm:"size:100;uniqueIndex"`
	Name  string `gorm:"size:100"`
}

type Article struct {
	ID        uint
	AuthorID  uint
	Author    *Author
	Title     string     `gorm:"size:100;index"`
	Price     string     `gorm:"type:decimal(10,4);default:0.0000"`
	Published *time.Time `gorm:"precision:6"`
	Meta      Meta       `gorm:"type:json;serializer:json"`
	DeletedAt gorm.DeletedAt
}

type Meta struct {
	N    int      `json:"n"`
	Tags []string `json:"tags"`
}

func main() {
	log.SetFlags(log.Lshortfile)
	address, err := url.Parse(os.Getenv("DATABASE_URL"))
	check(err)
	dsn := fmt.Sprintf("%s@tcp(%s)%s?charset=utf8mb4&parseTime=true", address.User, address.Host, address.Path)
	db, err := gorm.Open(mysql.Open(dsn), &gorm.Config{
		Logger:                                   logger.Discard,
		DisableForeignKeyConstraintWhenMigrating: true,
	})
	check(err)

	if len(os.Args) == 3 && os.Args[1] == "lookups" {
		clients, err := strconv.Atoi(os.Args[2])
		check(err)
		serveLookups(db, clients)
	} else {
		tour(db)
	}
}

// check ends the program at an error, naming its caller's line.
func check(err error) {
	if err != nil {
		_ = log.Output(2, err.Error())
		os.Exit(1)
	}
}

// expect prints got, and ends the program unless its printed form is want.
func expect(label string, got any, want string) {
	fmt.Printf("%s: %v\n", label, got)
	if fmt.Sprint(got) != want {
		log.Fatalf("%s: want %s", label, want)
	}
}
