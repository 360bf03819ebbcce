package main

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"gorm.io/gorm"
)

func serveLookups(db *gorm.DB, clients int) {
	check(db.AutoMigrate(&Article{}))
	articles := make([]Article, clients)
	for n := range articles {
		articles[n] = Article{ID: uint(n + 1), Title: fmt.Sprint("№", n+1)}
	}
	check(db.Create(articles).Error)
	check(db.Delete(&articles[0]).Error)
	fillPool(db, clients)

	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		keys := strings.Fields(lines.Text())
		answers := make([]string, len(keys))
		var lookups sync.WaitGroup
		for i, key := range keys {
			lookups.Go(func() { answers[i] = lookUp(db, key) })
		}
		lookups.Wait()
		fmt.Println(strings.Join(answers, " "))
	}
	check(lines.Err())
}

// fillPool connects ahead of time, so that no lookup waits for a login.
func fillPool(db *gorm.DB, size int) {
	pool, err := db.DB()
	check(err)
	pool.SetMaxIdleConns(size)
	conns := make([]*sql.Conn, size)
	for i := range conns {
		conns[i], err = pool.Conn(context.Background())
		check(err)
	}
	for _, conn := range conns {
		check(conn.Close())
	}
}

func lookUp(db *gorm.DB, key string) string {
	id, err := strconv.Atoi(key)
	check(err)
	var article Article
	err = db.First(&article, id).Error
	if errors.Is(err, gorm.ErrRecordNotFound) {
		return "none"
	}
	check(err)
	return article.Title
}
