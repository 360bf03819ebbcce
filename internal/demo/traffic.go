package demo

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"time"
)

const (
	shoppers = 32
	tick     = 100 * time.Millisecond
)

// repeat calls visit at each tick until ctx ends, with how busy the made-up shop is, from 0 to 1.
func repeat(ctx context.Context, visit func(busy float64)) {
	for ticks := time.Tick(tick); ; {
		select {
		case now := <-ticks:
			seconds := float64(now.UnixMilli()) / 1000
			visit(0.6 + 0.25*math.Sin(seconds/7) + 0.15*math.Sin(seconds/2.3))
		case <-ctx.Done():
			return
		}
	}
}

// shop sends bursts of lookups, which merge, and now and then something heavier. It changes none of the tour's rows.
func shop(ctx context.Context, db *sql.DB) {
	db.SetMaxIdleConns(shoppers + 2)
	if pinned, err := db.Conn(ctx); err == nil {
		defer pinned.Close()
		_, _ = pinned.ExecContext(ctx, "SET @shift = 'early'")
	}
	ask := func(statement string) { _, _ = db.ExecContext(ctx, statement) } // the dashboard counts any error
	repeat(ctx, func(busy float64) {
		var burst sync.WaitGroup
		for range int(busy * shoppers) {
			burst.Go(func() {
				ask(fmt.Sprintf("SELECT continent FROM cities WHERE name = '%s'", cities[rand.IntN(len(cities))].name))
				ask(fmt.Sprint("SELECT name, city FROM customers WHERE id = ", 1+rand.IntN(len(names))))
			})
		}
		burst.Wait()
		customer := 1 + rand.IntN(len(names))
		ask(fmt.Sprintf("INSERT INTO visits VALUES (%d, 1) ON DUPLICATE KEY UPDATE times = times + 1", customer))
		if ask(fmt.Sprintf("SELECT id, item, total FROM orders WHERE customer_id = %d ORDER BY id", customer)); rand.IntN(50) == 0 {
			ask(shownStatements[len(shownStatements)-1-rand.IntN(2)])
		}
	})
}

// cache uses the kv door for baskets that expire.
func cache(ctx context.Context, address string) {
	const baskets, most = 500, 10
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	defer conn.Close()
	replies := bufio.NewScanner(conn)
	repeat(ctx, func(busy float64) {
		for range int(busy * most) {
			fmt.Fprintf(conn, "GET basket:%d\r\nSET basket:%d %d EX 60\r\n", rand.IntN(baskets), rand.IntN(baskets), 1+rand.IntN(len(items)))
			for replies.Scan() && !strings.ContainsAny(replies.Text(), "+E") { // up to the reply of SET
			}
		}
	})
}
