package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"
	"gorm.io/gorm"
)

var errAbandon = errors.New("abandoned")

func tour(db *gorm.DB) {
	migrate(db)
	authors := []Author{{Email: "ada@example.com", Name: "Ada"}, {Email: "bo@example.com", Name: "Bo"}}
	check(db.Create(&authors).Error)
	crud(db, authors[0])
	transactions(db, authors[0])
	bulkInsert(db, authors)
	queries(db)
}

func titles(db *gorm.DB) []string {
	var titles []string
	check(db.Model(&Article{}).Order("title").Pluck("title", &titles).Error)
	return titles
}

func affected(result *gorm.DB) int64 {
	check(result.Error)
	return result.RowsAffected
}

func migrate(db *gorm.DB) {
	for range 2 {
		check(db.AutoMigrate(&Author{}, &Article{}))
		tables, err := db.Migrator().GetTables()
		check(err)
		slices.Sort(tables)
		expect("tables", tables, "[articles authors]")
	}

	columns, err := db.Migrator().ColumnTypes(&Article{})
	check(err)
	var names []string
	for _, column := range columns {
		definition, _ := column.ColumnType()
		fmt.Println(column.Name(), definition, column.ScanType())
		names = append(names, column.Name())
	}
	expect("columns", names, "[id author_id title price published meta deleted_at]")
	expect("title is indexed", db.Migrator().HasIndex(&Article{}, "Title"), "true")
}

func crud(db *gorm.DB, author Author) {
	published := time.Date(2024, 2, 29, 12, 30, 45, 123456000, time.UTC)
	created := Article{AuthorID: author.ID, Title: "Café 🚗", Price: "9.5", Published: &published}
	check(db.Create(&created).Error)
	var article Article
	check(db.Preload("Author").First(&article, created.ID).Error)
	expect("read back", []any{article.Title, article.Price, article.Published},
		"[Café 🚗 9.5000 2024-02-29 12:30:45.123456 +0000 UTC]")
	expect("its author", article.Author.Name, "Ada")

	// The UPDATE counts no row, so GORM follows it with an upsert.
	article.Author = nil
	fmt.Println("rows saved:", affected(db.Save(&article)))
	expect("saved unchanged", titles(db), "[Café 🚗]")

	expect("updated", affected(db.Model(&article).Update("price", gorm.Expr("price * ?", 2))), "1")
	check(db.Take(&article).Error)
	expect("new price", article.Price, "19.0000")
	expect("deleted", affected(db.Delete(&article)), "1")
	expect("after deleting", db.First(&Article{}, created.ID).Error, "record not found")
	expect("kept as deleted", titles(db.Unscoped()), "[Café 🚗]")
	check(db.Unscoped().Delete(&article).Error)
}

func transactions(db *gorm.DB, author Author) {
	check(db.Transaction(func(tx *gorm.DB) error {
		check(tx.Create(&Article{Title: "tx outer"}).Error)
		expect("savepoint", tx.Transaction(func(tx *gorm.DB) error {
			check(tx.Create(&Article{Title: "tx undone"}).Error)
			expect("inside the savepoint", titles(tx), "[tx outer tx undone]")
			expect("on another connection", titles(db), "[]")
			return errAbandon
		}), "abandoned")

		err := tx.Transaction(func(tx *gorm.DB) error { return tx.Create(&Author{Email: author.Email}).Error })
		expect("duplicate", errors.Is(err, &mysql.MySQLError{Number: 1062}), "true")
		return tx.Transaction(func(tx *gorm.DB) error { return tx.Create(&Article{Title: "tx inner"}).Error })
	}))
	expect("committed", titles(db), "[tx inner tx outer]")

	tx := db.Begin()
	check(tx.Delete(&Article{}, "title LIKE ?", "tx %").Error)
	check(tx.Rollback().Error)
	expect("rolled back", titles(db), "[tx inner tx outer]")
	expect("cleared", affected(db.Unscoped().Delete(&Article{}, "title LIKE ?", "tx %")), "2")
}

func bulkInsert(db *gorm.DB, authors []Author) {
	articles := make([]Article, 25)
	for n := range articles {
		articles[n] = Article{
			AuthorID: authors[n%2].ID,
			Title:    fmt.Sprintf("part %02d", n),
			Price:    fmt.Sprint(n),
			Meta:     Meta{N: n, Tags: []string{"é", fmt.Sprint("t", n%10)}},
		}
	}
	expect("inserted", affected(db.CreateInBatches(articles, 10)), "25")

	var stored []Article
	check(db.Order("title").Find(&stored).Error)
	expect("ids match", slices.EqualFunc(stored, articles, func(a, b Article) bool { return a.ID == b.ID }), "true")
}

func queries(db *gorm.DB) {
	var article Article
	check(db.First(&article, "title = ?", "part 03").Error)
	expect("json value", article.Meta, "{3 [é t3]}")
	expect("json path", titles(db.Where("JSON_EXTRACT(meta, ?) >= ?", "$.n", 23)), "[part 23 part 24]")
	expect("page 2", titles(db.Offset(3).Limit(3)), "[part 03 part 04 part 05]")

	var joined Article
	check(db.Joins("Author").First(&joined, article.ID).Error)
	expect("join", joined.Title+" by "+joined.Author.Name, "part 03 by Bo")
	var totals []struct {
		Name  string
		N     int
		Total string
	}
	check(db.Model(&Article{}).Select("name, COUNT(*) AS n, SUM(price) AS total").
		Joins("JOIN authors ON authors.id = author_id").Group("name").Order("name").Scan(&totals).Error)
	expect("totals", totals, "[{Ada 13 156.0000} {Bo 12 144.0000}]")
}
